// The gather kernel. A thread locates WIDTH elements, then moves them in every repeat, BATCH
// repeats at a time. In place, a block's loads all come before its stores.
#include <type_traits>

#include "cuda/waits.cuh"
#include "cuda/words.cuh"

namespace tensormove {
namespace {

// Loops over the plan are outermost, so that the elements share their tests and constants.
template <int WIDTH>
struct Places {
  uint32_t sum[WIDTH][TM_SUMS] = {};
  bool inside[WIDTH];

  __device__ __forceinline__ Places(const tm_gather &plan, const uint32_t (&index)[WIDTH]) {
    int left[WIDTH];
#pragma unroll
    for (int a = 0; a < TM_GATHER_AXES; a++) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++) {
        left[e] = a ? tm_divide_small(left[e], plan.axis[a].by_inner)
                    : static_cast<int>(min(index[e], plan.count - 1));
        inside[e] = true;
#pragma unroll
        for (int s = 0; s < TM_SUMS; s++) sum[e][s] += left[e] * plan.axis[a].weight[s];
      }
      if (a + 1 == plan.axes) break;
    }
#pragma unroll
    for (int k = 0; k < TM_GATHER_COORDS; k++) {
      if (k == plan.coords) break;
      add_coord(plan, k);
    }
  }

  __device__ int repeats(const tm_gather &plan, int e) const {
    return plan.repeats - (sum[e][TM_SUM_PIECE] >= plan.last_piece);
  }

  __device__ __forceinline__ void add_coord(const tm_gather &plan, int k) {
    const tm_gather_coord &coord = plan.coord[k];
    uint32_t value[WIDTH];
#pragma unroll
    for (int e = 0; e < WIDTH; e++) value[e] = coord.offset;
#pragma unroll 1
    for (int g = plan.groups - 1; g >= 0; g--) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++)
        if (sum[e][TM_SUM_KEY] < plan.group[g].end) value[e] = plan.group[g].offset[k];
    }
    if (plan.table && k == plan.table_coord) add_table(plan, coord, value);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      const uint32_t position = sum[e][TM_SUM_POSITION + k];
      value[e] += position;
      value[e] = min(value[e], value[e] - coord.period);
      inside[e] &= position < coord.limit && value[e] < coord.extent;
      sum[e][TM_SUM_SOURCE] += value[e] * coord.weight[0];
    }
    if (!coord.weight[1]) return;
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
      sum[e][TM_SUM_SOURCE] +=
          tm_divide_small(static_cast<int>(value[e]), coord.by_part) * coord.weight[1];
  }

  __device__ __forceinline__ void add_table(const tm_gather &plan, const tm_gather_coord &coord,
                                            uint32_t (&offset)[WIDTH]) const {
    int64_t shift[WIDTH];
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
      shift[e] = tm_table_entry(plan.table + sum[e][TM_SUM_KEY], plan.wide_table);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      offset[e] = static_cast<uint32_t>(tm_add_shift(static_cast<int>(offset[e]), shift[e],
                                                     coord.extent, coord.period, plan.reverse));
    }
  }
};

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

template <class Unit, int WIDTH, int BATCH, bool PACKED>
__global__ void __launch_bounds__(TM_MAX_THREADS)
    gather_kernel(const __grid_constant__ tm_gather plan) {
  if (WIDTH > 1 && plan.ahead) fetch_ahead<Unit>(plan);
  const uint32_t begin = blockIdx.x * plan.chunk;
  const uint32_t end = min(begin + plan.chunk, plan.count);
  uint32_t index[WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++)
    index[e] = begin + (PACKED ? threadIdx.x * WIDTH + e : e * blockDim.x + threadIdx.x);
  const Places<WIDTH> places(plan, index);

  const Unit *from[WIDTH];
  uint32_t step[WIDTH];
  int loads[WIDTH];
  int stores[WIDTH];
  Unit value[BATCH][WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++) {
    const bool filler = plan.filler && !places.inside[e];
    from[e] = reinterpret_cast<const Unit *>(filler ? plan.filler : plan.source) +
              (filler ? places.sum[e][TM_SUM_KEY] : places.sum[e][TM_SUM_SOURCE]);
    step[e] = filler ? plan.step[TM_SUM_KEY] : plan.step[TM_SUM_SOURCE];
    const int first = PACKED ? 0 : e;
    const int repeats = BATCH == 1 ? 1 : places.repeats(plan, first);
    stores[e] = index[first] < end ? repeats : 0;
    loads[e] = places.inside[e] || filler ? stores[e] : 0;
#pragma unroll
    for (int b = 0; b < BATCH; b++) memcpy(&value[b][e], plan.fill, sizeof(Unit));
  }
  Unit *to[WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++)
    to[e] = reinterpret_cast<Unit *>(plan.out) + places.sum[e][TM_SUM_OUT];

#pragma unroll 1
  for (int left = BATCH == 1 ? 1 : plan.repeats; left > 0; left -= BATCH) {
#pragma unroll
    for (int b = 0; b < BATCH; b++) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++)
        if (b < loads[e]) value[b][e] = *global(from[e] + uint64_t{step[e]} * b);
    }
    if (plan.order == TM_HOLD) __syncthreads();
#pragma unroll
    for (int b = 0; b < BATCH; b++) {
      const uint64_t skip = uint64_t{plan.step[TM_SUM_OUT]} * b;
      if constexpr (PACKED) {
        if (b < stores[0]) store_together(global(to[0] + skip), value[b]);
      } else {
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
          if (b < stores[e]) *global(to[e] + skip) = value[b][e];
      }
    }
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      from[e] += uint64_t{step[e]} * BATCH;
      to[e] += uint64_t{plan.step[TM_SUM_OUT]} * BATCH;
      loads[e] -= BATCH;
      stores[e] -= BATCH;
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
  using Held = std::conditional_t<sizeof(Unit) < 4, uint32_t, Unit>; // packing would wait for loads
  Held value[SETS][WIDTH];
  uint32_t to[SETS][WIDTH];
#pragma unroll
  for (int s = 0; s < SETS; s++) {
    uint32_t index[WIDTH];
#pragma unroll
    for (int e = 0; e < WIDTH; e++) index[e] = begin + (s * WIDTH + e) * blockDim.x + threadIdx.x;
    const Places<WIDTH> places(plan, index);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      to[s][e] = index[e] < end ? places.sum[e][TM_SUM_OUT] : NOWHERE;
      memcpy(&value[s][e], plan.fill, sizeof(Held));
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
  const Grid grid = {tm_gather_chunks(plan), tm_round_up(tm_ceil_div(elements, plan->width), WARP),
                     0};
  if (plan->order == TM_SLIDE) TM_TRY(clear_flags(context, &plan->waits, grid.blocks + 1));
  return with_unit(plan->unit, [&](auto unit) {
    return launch(context, kernel_for<decltype(unit)>(plan), grid, *plan);
  });
}
