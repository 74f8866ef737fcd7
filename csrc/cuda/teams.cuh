// What temporal_interlace's two kernels share.
#pragma once

#include "cuda/launch.cuh"

namespace tensormove {

// Adds up the values of `team` neighbouring lanes, a power of two. The whole warp takes part.
template <class Real>
__device__ __forceinline__ Real team_sum(Real value, int team) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    if (distance < team) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

} // namespace tensormove
