// The gather kernel. A thread locates WIDTH elements, then moves them in every repeat, BATCH
// repeats at a time. In place, a block's loads all come before its stores.
#include "cuda/places.cuh"
#include "cuda/words.cuh"

namespace tensormove {
namespace {

// Samples the later block's elements at an odd spacing, so as to meet all interleaved streams.
template <class Unit>
__device__ __forceinline__ void fetch_ahead(const tm_gather &plan) {
  constexpr uint32_t SPACING = sizeof(Unit) <= 4 ? 16 : 64 / sizeof(Unit);
  const uint32_t sample = threadIdx.x * SPACING + threadIdx.x % SPACING;
  const uint32_t later = blockIdx.x + plan.ahead;
  const uint32_t index[] = {later * plan.chunk + sample};
  if (sample >= plan.chunk || later >= gridDim.x || index[0] >= plan.count) return;
  const Places<1> place(plan, index);
  const Unit *from = reinterpret_cast<const Unit *>(plan.source) + place.sum[0][TM_SUM_SOURCE];
#pragma unroll 1
  for (int left = place.inside[0] ? place.repeats(plan, 0) : 0; left > 0; left--) {
    prefetch(reinterpret_cast<const char *>(from));
    from += plan.step[TM_SUM_SOURCE];
  }
}

// A thread's elements, on their way through the repeats.
template <class Unit, int WIDTH, int BATCH, bool PACKED>
struct Trails {
  const tm_gather &plan;
  const Unit *from[WIDTH];
  Unit *to[WIDTH];
  uint32_t step[WIDTH];  // from one repeat's source to the next
  uint32_t piece[WIDTH]; // the element's place in a piece of the repeated axis
  bool loads[WIDTH], stores[WIDTH];
  Held<Unit> value[BATCH][WIDTH];

  __device__ __forceinline__ explicit Trails(const tm_gather &plan) : plan(plan) {
    const uint32_t begin = blockIdx.x * plan.chunk;
    const uint32_t end = min(begin + plan.chunk, plan.count);
    uint32_t index[WIDTH];
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
      index[e] = begin + (PACKED ? threadIdx.x * WIDTH + e : e * blockDim.x + threadIdx.x);
    const Places<WIDTH> places(plan, index, WIDTH > 1 ? plan.form : TM_ALL_SUMS);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      const int first = PACKED ? 0 : e;
      from[e] = reinterpret_cast<const Unit *>(plan.source) + places.sum[e][TM_SUM_SOURCE];
      to[e] = reinterpret_cast<Unit *>(plan.out) + places.sum[e][TM_SUM_OUT];
      step[e] = plan.step[TM_SUM_SOURCE];
      piece[e] = places.sum[first][TM_SUM_PIECE] + e - first;
      stores[e] = index[first] < end;
      loads[e] = stores[e] && places.inside[e];
#pragma unroll
      for (int b = 0; b < BATCH; b++) memcpy(&value[b][e], plan.fill, sizeof value[b][e]);
    }
    if (!plan.filler) return;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      if (!places.beyond[e]) continue;
      from[e] = reinterpret_cast<const Unit *>(plan.filler) + places.sum[e][TM_SUM_KEY];
      step[e] = plan.step[TM_SUM_KEY];
      loads[e] = stores[e];
    }
  }

  // Whether every element is in the last repeat too.
  __device__ __forceinline__ bool reach_the_end() const {
    bool all = true;
#pragma unroll
    for (int e = PACKED ? WIDTH - 1 : 0; e < WIDTH; e++) all &= piece[e] < plan.last_piece;
    return all;
  }

  // Moves the next batch of the repeats that are `left`. If it is WHOLE, it has every element.
  template <bool WHOLE>
  __device__ __forceinline__ void move(int left) {
    const auto has = [&](int b, int e) {
      return WHOLE || b + (piece[e] >= plan.last_piece) < left;
    };
#pragma unroll
    for (int b = 0; b < BATCH; b++) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++) {
        if (loads[e] && has(b, e)) value[b][e] = *global(from[e]);
        from[e] += step[e];
      }
    }
    if (plan.order == TM_HOLD)
      __barrier_sync(0); // unlike __syncthreads, threads may differ in WHOLE
#pragma unroll
    for (int b = 0; b < BATCH; b++) {
      const bool together = PACKED && has(b, WIDTH - 1);
      if (together && stores[0]) store_together(global(to[0]), value[b]);
#pragma unroll
      for (int e = 0; e < WIDTH; e++)
        if (!together && stores[e] && has(b, e))
          *global(PACKED ? to[0] + e : to[e]) = static_cast<Unit>(value[b][e]);
#pragma unroll
      for (Unit *&at : to) at += plan.step[TM_SUM_OUT];
    }
  }
};

template <class Unit, int WIDTH, int BATCH, bool PACKED>
__global__ void __launch_bounds__(TM_MAX_THREADS)
    gather_kernel(const __grid_constant__ tm_gather plan) {
  if (WIDTH > 1 && plan.ahead && threadIdx.y == 0) fetch_ahead<Unit>(plan);
  Trails<Unit, WIDTH, BATCH, PACKED> trails(plan);
  wait_for_last_launch();
  if constexpr (BATCH == 1) {
    trails.template move<true>(1);
  } else {
    const bool even = trails.reach_the_end();
    int left = static_cast<int>(plan.repeats);
#pragma unroll 1
    for (; left >= BATCH + !even; left -= BATCH) trails.template move<true>(left);
    if (left > 0) trails.template move<false>(left);
  }
}

template <class Unit>
auto kernel_for(const tm_gather *plan) {
  constexpr int WIDTH = TM_GATHER_WIDTH;
  if constexpr (sizeof(Unit) * WIDTH <= TM_WORD) {
    if (plan->packed) return gather_kernel<Unit, WIDTH, TM_GATHER_BATCH, true>;
    if (plan->repeats > 1) return gather_kernel<Unit, WIDTH, TM_GATHER_BATCH, false>;
  }
  if constexpr (2 * sizeof(Unit) == TM_WORD) {
    if (plan->repeats > 1) return gather_kernel<Unit, WIDTH, 2, false>;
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
  return with_unit(plan->unit, [&](auto unit) {
    return launch(context, kernel_for<decltype(unit)>(plan), grid, *plan);
  });
}
