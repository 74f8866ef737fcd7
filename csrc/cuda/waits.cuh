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

inline tm_status clear_flags(tm_context *context, const tm_waits *waits, int64_t count) {
  return check(context, cudaMemsetAsync(waits->flags, 0, count * sizeof(uint32_t),
                                        static_cast<cudaStream_t>(context->stream)));
}

// Depends on every bit of the values.
template <class Values>
__device__ __forceinline__ uint32_t digest(const Values &values) {
  uint32_t parts[sizeof(Values) / 4];
  memcpy(parts, &values, sizeof parts);
  uint32_t sum = 0;
#pragma unroll
  for (const uint32_t part : parts) sum ^= part;
  return sum;
}

// Waits for the block's loads, given each thread's digest of them.
__device__ __forceinline__ uint32_t loaded_bit(uint32_t digest) {
  return __syncthreads_or(digest == 1) != 0;
}

__device__ __forceinline__ void take_ticket(const tm_waits *waits, uint32_t *shared_ticket) {
  if (threadIdx.x == 0) *shared_ticket = atomicAdd(waits->flags, 1);
  __syncthreads();
}

// A ticket is taken by a running block, which loads without waiting for anything. So the wait ends
// however few blocks are resident, and whatever else is on the GPU.
__device__ __forceinline__ void wait_for_readers(const tm_waits *waits, int64_t ticket,
                                                 uint32_t loaded_bit) {
  volatile uint32_t *loaded = waits->flags + 1;
  if (threadIdx.x == 0) loaded[ticket] = 1 + loaded_bit;
  for (int64_t reader = ticket - waits->near - threadIdx.x;
       reader >= tm_max(0, ticket - waits->far); reader -= blockDim.x)
    while (!loaded[reader]) __nanosleep(POLL_NANOSECONDS);
  __syncthreads();
}

// A cooperative launch has all of a team running. Its count of arrivals only grows.
__device__ __forceinline__ void wait_for_team(const tm_runs *plan, uint32_t turn,
                                              uint32_t loaded_bit) {
  if (threadIdx.x == 0) {
    uint32_t *counter =
        plan->waits.flags +
        tm_divide_small(static_cast<int>(blockIdx.x), plan->team.small) * COUNTER_STRIDE;
    const uint32_t goal = (turn + 1) * static_cast<uint32_t>(plan->team.size);
    atomicAdd(counter + (loaded_bit & plan->first), 1); // `first` is 0, unknown to the compiler
    while (*static_cast<volatile uint32_t *>(counter) < goal) __nanosleep(POLL_NANOSECONDS);
  }
  __syncthreads();
}

} // namespace tensormove
