// The gather kernel. A thread locates WIDTH elements, then moves them in every repeat, BATCH
// repeats at a time. In place, a block's loads all come before its stores.
#include <type_traits>

#include "cuda/places.cuh"
#include "cuda/waits.cuh"
#include "cuda/words.cuh"

namespace tensormove {
namespace {

// Samples the later block's elements at an odd spacing, so as to meet all interleaved streams.
template <class Unit>
__device__ __forceinline__ void fetch_ahead(const tm_gather &plan) {
  constexpr uint32_t SPACING = sizeof(Unit) <= 4 ? 16 : 64 / sizeof(Unit);
  const uint32_t sample = threadIdx.x * SPACING + threadIdx.x % SPACING;
  const uint32_t later = blockIdx.x + plan.ahead;
  const uint32_t index[] = {(plan.waits.descending ? gridDim.x - 1 - later : later) * plan.chunk +
                            sample};
  if (sample >= plan.chunk || later >= gridDim.x || index[0] >= plan.count) return;
  const Places<1> place(plan, index);
  const Unit *from = reinterpret_cast<const Unit *>(plan.source) + place.sum[0][TM_SUM_SOURCE];
#pragma unroll 1
  for (int left = place.inside[0] ? place.repeats(plan, 0) : 0; left > 0; left--) {
    prefetch(reinterpret_cast<const char *>(from));
    from += plan.step[TM_SUM_SOURCE];
  }
}

// An element in a register. Packing narrow ones would wait for their loads.
template <class Unit>
using Held = std::conditional_t<sizeof(Unit) < 4, uint32_t, Unit>;

// One element, through the repeats that are left.
template <class Unit>
struct Trail {
  const Unit *from;
  Unit *to;
  uint32_t step; // from one repeat's source to the next
  int stores, loads;
};

// Stores a batch. Packed elements go as words, unless the last repeat has only `tail` of them.
template <bool PACKED, class Unit, int WIDTH, int BATCH>
__device__ __forceinline__ void store_batch(const Trail<Unit> (&trail)[WIDTH],
                                            const Held<Unit> (&value)[BATCH][WIDTH], uint64_t step,
                                            uint32_t tail) {
  if (PACKED && (tail == 0 || tail >= WIDTH)) {
#pragma unroll
    for (int b = 0; b < BATCH; b++)
      if (b < trail[0].stores) store_together(global(trail[0].to + step * b), value[b]);
    return;
  }
#pragma unroll
  for (int b = 0; b < BATCH; b++) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      Unit *to = PACKED ? trail[0].to + e : trail[e].to;
      const int stores = PACKED ? trail[0].stores - (e >= tail) : trail[e].stores;
      if (b < stores) *global(to + step * b) = static_cast<Unit>(value[b][e]);
    }
  }
}

template <class Unit, int WIDTH, int BATCH, bool PACKED>
__global__ void __launch_bounds__(TM_MAX_THREADS)
    gather_kernel(const __grid_constant__ tm_gather plan) {
  if (WIDTH > 1 && plan.ahead && threadIdx.y == 0) fetch_ahead<Unit>(plan);
  const uint32_t begin = blockIdx.x * plan.chunk;
  const uint32_t end = min(begin + plan.chunk, plan.count);
  uint32_t index[WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++)
    index[e] = begin + (PACKED ? threadIdx.x * WIDTH + e : e * blockDim.x + threadIdx.x);
  const Places<WIDTH> places(plan, index, WIDTH > 1 ? plan.form : TM_ALL_SUMS);

  Trail<Unit> trail[WIDTH];
  Held<Unit> value[BATCH][WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++) {
    const int first = PACKED ? 0 : e;
    const int repeats = BATCH == 1 ? 1 : places.repeats(plan, first, e - first);
    const int stores = index[first] < end ? repeats : 0;
    trail[e] = {reinterpret_cast<const Unit *>(plan.source) + places.sum[e][TM_SUM_SOURCE],
                reinterpret_cast<Unit *>(plan.out) + places.sum[e][TM_SUM_OUT],
                plan.step[TM_SUM_SOURCE], stores, places.inside[e] ? stores : 0};
#pragma unroll
    for (int b = 0; b < BATCH; b++) memcpy(&value[b][e], plan.fill, sizeof value[b][e]);
  }
  if (plan.filler) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      if (places.inside[e]) continue;
      trail[e].from = reinterpret_cast<const Unit *>(plan.filler) + places.sum[e][TM_SUM_KEY];
      trail[e].step = plan.step[TM_SUM_KEY];
      trail[e].loads = trail[e].stores;
    }
  }

  wait_for_last_launch();
#pragma unroll 1
  for (int left = BATCH == 1 ? 1 : static_cast<int>(plan.repeats); left > 0; left -= BATCH) {
#pragma unroll
    for (int b = 0; b < BATCH; b++) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++)
        if (b < trail[e].loads) value[b][e] = *global(trail[e].from + uint64_t{trail[e].step} * b);
    }
    if (plan.order == TM_HOLD) __syncthreads();
    store_batch<PACKED>(trail, value, plan.step[TM_SUM_OUT],
                        plan.last_piece - places.sum[0][TM_SUM_PIECE]);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      trail[e].from += uint64_t{trail[e].step} * BATCH;
      trail[e].to += uint64_t{plan.step[TM_SUM_OUT]} * BATCH;
      trail[e].loads -= BATCH;
      trail[e].stores -= BATCH;
    }
  }
}

// A slide's ticket and wait take as long as its loads, so a thread holds several sets if narrow.
template <class Unit>
__global__ void __launch_bounds__(TM_MAX_THREADS)
    slide_kernel(const __grid_constant__ tm_gather plan) {
  constexpr int WIDTH = TM_GATHER_WIDTH;
  constexpr int SETS = TM_SLID_WIDTH(sizeof(Unit)) / WIDTH;
  constexpr uint32_t NOWHERE = ~0U;
  __shared__ uint32_t ticket;
  if (plan.ahead) fetch_ahead<Unit>(plan);
  take_ticket(&plan.waits, &ticket);
  const uint32_t begin = (plan.waits.descending ? gridDim.x - 1 - ticket : ticket) * plan.chunk;
  const uint32_t end = min(begin + plan.chunk, plan.count);
  Held<Unit> value[SETS][WIDTH];
  uint32_t to[SETS][WIDTH];
#pragma unroll
  for (int s = 0; s < SETS; s++) {
    uint32_t index[WIDTH];
#pragma unroll
    for (int e = 0; e < WIDTH; e++) index[e] = begin + (s * WIDTH + e) * blockDim.x + threadIdx.x;
    const Places<WIDTH> places(plan, index, SETS == 1 ? plan.form : TM_ALL_SUMS);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      to[s][e] = index[e] < end ? places.sum[e][TM_SUM_OUT] : NOWHERE;
      memcpy(&value[s][e], plan.fill, sizeof value[s][e]);
      if (index[e] < end && places.inside[e])
        value[s][e] =
            *global(reinterpret_cast<const Unit *>(plan.source) + places.sum[e][TM_SUM_SOURCE]);
    }
  }
  wait_for_readers(&plan.waits, ticket, loaded_bit(digest(value)));
#pragma unroll
  for (int s = 0; s < SETS; s++) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
      if (to[s][e] != NOWHERE)
        *global(reinterpret_cast<Unit *>(plan.out) + to[s][e]) = static_cast<Unit>(value[s][e]);
  }
}

template <class Unit>
auto kernel_for(const tm_gather *plan) {
  constexpr int WIDTH = TM_GATHER_WIDTH;
  if (plan->order == TM_SLIDE) return slide_kernel<Unit>;
  if constexpr (sizeof(Unit) * WIDTH <= TM_WORD) {
    if (plan->packed) return gather_kernel<Unit, WIDTH, TM_GATHER_BATCH, true>;
    if (plan->repeats > 1) return gather_kernel<Unit, WIDTH, TM_GATHER_BATCH, false>;
  }
  return plan->width == 1 ? gather_kernel<Unit, 1, 1, false> : gather_kernel<Unit, WIDTH, 1, false>;
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_gather(tm_context *context, const tm_gather *plan) {
  using namespace tensormove;
  const int64_t elements = tm_min(plan->chunk, plan->count);
  const Grid grid = {tm_gather_chunks(plan),
                     tm_round_up(tm_ceil_div(elements, plan->width), WARP),
                     0,
                     plan->sides,
                     false,
                     plan->follows};
  if (plan->order == TM_SLIDE) TM_TRY(clear_flags(context, &plan->waits, grid.blocks + 1));
  return with_unit(plan->unit, [&](auto unit) {
    return launch(context, kernel_for<decltype(unit)>(plan), grid, *plan);
  });
}
