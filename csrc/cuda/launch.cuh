// Passes a plan and a map to a kernel. Arguments up to 3 KB cost nothing to launch and a whole map
// costs 1 us more, so the map is cut off after CELLS cells.
#pragma once

#include <cuda_runtime.h>

#include <cstring>

#include "core/launch.h"

namespace tensormove {

constexpr int WARP = 32;

template <class Plan, int CELLS>
struct Arguments {
  Plan plan;
  alignas(tm_map) char bytes[offsetof(tm_map, cell) + CELLS * sizeof(tm_cell)];

  __device__ const tm_map *map() const { return reinterpret_cast<const tm_map *>(bytes); }
};

inline tm_status check(tm_context *context, cudaError_t error) {
  if (error == cudaSuccess) return TM_OK;
  cudaGetLastError(); // reported here, so later calls must not find it
  return tm_fail(context, TM_DEVICE_ERROR, "CUDA error: %s", cudaGetErrorString(error));
}

struct Grid {
  int64_t blocks;
  int64_t threads;
  int64_t shared_bytes;
  uint32_t sides = 1;    // sets of so many threads
  bool together = false; // all blocks must be resident at once
  bool early = false;    // may start before the last launch ends: it calls wait_for_last_launch
};

template <class Argument>
tm_status launch(tm_context *context, void (*kernel)(Argument), Grid grid,
                 const Argument &argument) {
  if (grid.blocks > INT32_MAX)
    return tm_fail(context, TM_BAD_VALUE, "the tensor is too large for one CUDA launch");
  void *pointer = const_cast<Argument *>(&argument);
  const void *function = reinterpret_cast<const void *>(kernel);
  cudaFuncAttributes built = {};
  if (grid.early) TM_TRY(check(context, cudaFuncGetAttributes(&built, function)));
  cudaLaunchAttribute attribute = {};
  if (grid.together) {
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
  } else if (built.ptxVersion >= 90) { // older code cannot wait
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config = {dim3(grid.blocks),
                                     dim3(grid.threads, grid.sides),
                                     static_cast<size_t>(grid.shared_bytes),
                                     static_cast<cudaStream_t>(context->stream),
                                     &attribute,
                                     attribute.id != cudaLaunchAttributeIgnore};
  return check(context, cudaLaunchKernelExC(&config, function, &pointer));
}

// Also lets the next launch start, if it is an early one.
__device__ __forceinline__ void wait_for_last_launch() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
}

template <class Plan, int CELLS>
tm_status launch(tm_context *context, void (*kernel)(Arguments<Plan, CELLS>), Grid grid,
                 const tm_map *map, const Plan *plan) {
  static_assert(CELLS == 0 || CELLS >= TM_FEW_CELLS, "callers count on room for so many");
  Arguments<Plan, CELLS> arguments;
  arguments.plan = *plan;
  std::memcpy(arguments.bytes, map, offsetof(tm_map, cell) + map->cells * sizeof(tm_cell));
  return launch(context, kernel, grid, arguments);
}

// Calls `use` with a value of a type that has `unit` bytes.
template <class Use>
tm_status with_unit(int unit, Use use) {
  switch (unit) {
  case 1:
    return use(uint8_t{});
  case 2:
    return use(uint16_t{});
  case 4:
    return use(uint32_t{});
  case 8:
    return use(uint64_t{});
  default:
    return use(uint4{});
  }
}

// tm_evaluate for a number below 2^31.
template <class Sum>
__device__ __forceinline__ Sum evaluate_small(const tm_map *map, tm_form form, int n) {
  if (form.begin == form.end) return 0;
  Sum sum = 0;
  const tm_cell *cell = &map->cell[form.begin];
#pragma unroll 1
  for (int i = form.begin; i < form.end - 1; i++, cell++) {
    const int above = tm_divide_small(n, cell->digit.radix.small);
    sum += (n - above * static_cast<int>(cell->digit.radix.size)) *
           static_cast<Sum>(cell->digit.weight);
    n = above;
  }
  return sum + n * static_cast<Sum>(cell->digit.weight);
}

// The block's dynamic shared memory.
__device__ __forceinline__ char *shared_memory() {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<char *>(memory);
}

} // namespace tensormove
