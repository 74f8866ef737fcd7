// What temporal_interlace's two kernels share.
#pragma once

#include "cuda/launch.cuh"

namespace tensormove {

static_assert(3 * TM_MAX_AXES <= TM_FEW_CELLS, "the map holds the forms of three operands");
using TapArguments = Arguments<tm_taps, TM_FEW_CELLS>;

__device__ __forceinline__ int next_digit(int *number, const tm_divider &radix) {
  const int whole = *number;
  *number = tm_divide_small(whole, radix.small);
  return whole - *number * static_cast<int>(radix.size);
}

// Adds up the values of `team` neighbouring lanes, a power of two. The whole warp takes part.
template <class Real>
__device__ __forceinline__ Real team_sum(Real value, int team) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    if (distance < team) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

} // namespace tensormove
