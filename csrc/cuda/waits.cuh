// How blocks that move in place wait for those that read what they will overwrite.
//
// Each wait takes a bit that is computed from the values that the block loaded, and the block's
// stores depend on what the wait read. Those dependencies order a reader's loads before the stores
// that overwrite them; fences would too, and cost a quarter of the speed.
#pragma once

#include "cuda/launch.cuh"

namespace tensormove {

constexpr unsigned POLL_NANOSECONDS = 100;
constexpr int COUNTER_STRIDE = 8; // a sector for each team

// A ticket is taken by a running block, which loads without waiting for anything. So the wait ends
// however few blocks are resident, and whatever else is on the GPU.
__device__ __forceinline__ void wait_for_readers(const tm_runs *plan, int64_t ticket,
                                                 uint32_t loaded_bit) {
  volatile uint32_t *loaded = plan->flags + 1;
  if (threadIdx.x == 0) loaded[ticket] = 1 + loaded_bit;
  for (int64_t reader = ticket - plan->near - threadIdx.x; reader >= tm_max(0, ticket - plan->far);
       reader -= blockDim.x)
    while (!loaded[reader]) __nanosleep(POLL_NANOSECONDS);
  __syncthreads();
}

// A cooperative launch has all of a team running. Its count of arrivals only grows.
__device__ __forceinline__ void wait_for_team(const tm_runs *plan, uint32_t turn,
                                              uint32_t loaded_bit) {
  if (threadIdx.x == 0) {
    uint32_t *counter =
        plan->flags + tm_divide_small(static_cast<int>(blockIdx.x), &plan->team) * COUNTER_STRIDE;
    const uint32_t goal = (turn + 1) * static_cast<uint32_t>(plan->team.size);
    atomicAdd(counter + (loaded_bit & plan->first), 1); // `first` is 0, unknown to the compiler
    while (*static_cast<volatile uint32_t *>(counter) < goal) __nanosleep(POLL_NANOSECONDS);
  }
  __syncthreads();
}

} // namespace tensormove
