cmake_minimum_required(VERSION 3.24)
project(tensormove_checks LANGUAGES C)

set(BUILD_SHARED_LIBS OFF)
add_compile_options(-g1 -Wall -Wextra -Werror)
add_subdirectory(../../csrc library)
target_sources(tensormove PRIVATE gpu.c)
target_compile_definitions(tensormove PRIVATE TM_WITH_CUDA)

find_package(Threads REQUIRED)
add_library(trials OBJECT blocks.c draw.c judge.c ranges.c shifts.c tensors.c video.c windows.c)
target_link_libraries(trials PUBLIC tensormove::tensormove Threads::Threads m)

add_executable(seeded seeded.c)
target_link_libraries(seeded PRIVATE trials)

add_executable(casts casts.c)
target_link_libraries(casts PRIVATE tensormove::tensormove)

add_executable(dividers dividers.c)
target_include_directories(dividers PRIVATE ../../csrc)
target_link_libraries(dividers PRIVATE tensormove::tensormove)

add_executable(untuned untuned.c ranges.c)
target_link_libraries(untuned PRIVATE tensormove::tensormove Threads::Threads)

if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  # Coverage of the oracle's inner loops would only slow the search down.
  set_source_files_properties(tensors.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE trials)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
