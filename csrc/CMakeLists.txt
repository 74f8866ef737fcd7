# The C library by itself, without PyTorch:
#   cmake -S csrc -B build/c && cmake --build build/c -j --target install
cmake_minimum_required(VERSION 3.24)
set(CMAKE_BUILD_TYPE Release CACHE STRING "The kernels need -O3")
project(tensormove LANGUAGES C)

include(GNUInstallDirs)
option(TENSORMOVE_CUDA "Build the CUDA kernels" OFF)
option(BUILD_SHARED_LIBS "Build a shared library" ON)

file(GLOB sources CONFIGURE_DEPENDS ops/*.c core/*.c cpu/*.c)
add_library(tensormove ${sources})
add_library(tensormove::tensormove ALIAS tensormove)
target_include_directories(
  tensormove
  PRIVATE .
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(
  tensormove PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden
                        POSITION_INDEPENDENT_CODE ON PUBLIC_HEADER include/tensormove.h)
# A fused multiply-add would round differently from one instruction set to the next.
target_compile_options(tensormove PRIVATE $<$<COMPILE_LANGUAGE:C>:-ffp-contract=off>)
target_link_libraries(tensormove PRIVATE m)

if(TENSORMOVE_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU generations to compile for")
  enable_language(CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
  target_sources(tensormove PRIVATE ${cuda_sources})
  target_compile_definitions(tensormove PRIVATE TM_WITH_CUDA)
  set_target_properties(
    tensormove PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden
                          CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
endif()

install(TARGETS tensormove EXPORT tensormove)
install(EXPORT tensormove NAMESPACE tensormove:: FILE tensormove-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tensormove)
