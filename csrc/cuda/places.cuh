// Where a thread of the gather kernel finds its elements.
#pragma once

#include "core/gather.h"

namespace tensormove {

// Loops over the plan are outermost, so that the elements share their tests and constants.
template <int WIDTH>
struct Places {
  uint32_t sum[WIDTH][TM_SUMS] = {};
  bool inside[WIDTH];
  bool beyond[WIDTH] = {}; // outside along the last coordinate

  __device__ __forceinline__ Places(const tm_gather &plan, const uint32_t (&index)[WIDTH],
                                    tm_gather_form form = TM_ALL_SUMS) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      for (int s = 0; s <= TM_SUM_SOURCE; s++) sum[e][s] = threadIdx.y * plan.side_step[s];
    }
    if (form == TM_NO_COORD) {
      find<0, false>(plan, index);
    } else if (form == TM_ONE_COORD) {
      find<1, false>(plan, index);
    } else if (form == TM_TWO_COORDS) {
      find<2, false>(plan, index);
    } else if (form == TM_ONE_KEYED_COORD) {
      find<1, true>(plan, index);
    } else {
      find<TM_GATHER_COORDS, true>(plan, index);
    }
  }

  __device__ int repeats(const tm_gather &plan, int e) const {
    return static_cast<int>(plan.repeats) - (sum[e][TM_SUM_PIECE] >= plan.last_piece);
  }

  template <int COORDS, bool KEYED>
  __device__ __forceinline__ void find(const tm_gather &plan, const uint32_t (&index)[WIDTH]) {
    int left[WIDTH];
#pragma unroll
    for (int a = 0; a < TM_GATHER_AXES; a++) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++) {
        left[e] = a ? tm_divide_small(left[e], plan.axis[a].by_inner)
                    : static_cast<int>(min(index[e], plan.count - 1));
        inside[e] = true;
#pragma unroll
        for (int s = 0; s < TM_SUMS; s++)
          if (s == TM_SUM_KEY ? KEYED : s < TM_SUM_POSITION + COORDS || s == TM_SUM_PIECE)
            sum[e][s] += left[e] * plan.axis[a].weight[s];
      }
      if (a + 1 == plan.axes) break;
    }
    uint32_t group[WIDTH] = {};
#pragma unroll 1
    for (uint32_t g = 1; KEYED && g < plan.groups; g++) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++)
        if (sum[e][TM_SUM_KEY] >= plan.group[g - 1].end) group[e] = g;
    }
#pragma unroll
    for (int k = 0; k < COORDS; k++) {
      if (COORDS == TM_GATHER_COORDS && k == plan.coords) break;
      uint32_t offset[WIDTH];
#pragma unroll
      for (int e = 0; e < WIDTH; e++) offset[e] = plan.group[group[e]].offset[k];
      if (KEYED && k == 0 && plan.table) add_table(plan, offset);
      add_coord(plan.coord[k], k, offset);
    }
  }

  __device__ __forceinline__ void add_coord(const tm_gather_coord &coord, int k,
                                            uint32_t (&value)[WIDTH]) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      const uint32_t position = sum[e][TM_SUM_POSITION + k];
      value[e] += position;
      value[e] = min(value[e], value[e] - coord.period);
      beyond[e] = position >= coord.limit || value[e] >= coord.extent;
      inside[e] &= !beyond[e];
      sum[e][TM_SUM_SOURCE] += value[e] * coord.weight[0];
    }
    if (!coord.weight[1]) return;
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
      sum[e][TM_SUM_SOURCE] +=
          tm_divide_small(static_cast<int>(value[e]), coord.by_part) * coord.weight[1];
  }

  // Most shifts are shorter than their axis, and need only 32 bits.
  __device__ __forceinline__ void add_table(const tm_gather &plan,
                                            uint32_t (&offset)[WIDTH]) const {
    const tm_gather_coord &coord = plan.coord[0];
    int64_t shift[WIDTH];
    bool far = false;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      shift[e] = tm_table_entry(plan.table + sum[e][TM_SUM_KEY], plan.wide_table);
      far |= static_cast<uint64_t>(shift[e]) + coord.extent > 2 * coord.extent;
    }
    if (far) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++)
        shift[e] = tm_shift_offset(shift[e], coord.extent, coord.period != 0, true);
    }
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
      offset[e] += static_cast<uint32_t>(shift[e]) * (plan.reverse ? 1 : -1);
      offset[e] = min(min(offset[e], offset[e] + coord.period), offset[e] - coord.period);
    }
  }
};

} // namespace tensormove
