// The kernels of temporal_interlace. A thread takes a bundle through a spell of frames, so that it
// locates it once, and each frame that it loads serves as both taps.
#include <type_traits>

#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int WARPS = 8;
constexpr int RESIDENT_BLOCKS =
    4; // on a multiprocessor, in backward; forward has room for one more
static_assert(3 * TM_MAX_AXES <= TM_FEW_CELLS, "the map holds the forms of three operands");
using TapArguments = Arguments<tm_taps, TM_FEW_CELLS>;

template <class Real>
__device__ __forceinline__ Real warp_sum(Real value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

// A thread's slot, and its block's piece and spell.
struct Share {
  int64_t clip, tile, piece, first_frame, slot, group;
  int frames, turn;
  bool grouped;
  tm_split split = {};

  __device__ __forceinline__ Share(const tm_map *map, const tm_taps *taps) : clip(blockIdx.x) {
    if (taps->slotted) tile = tm_next_digit(&clip, &taps->tiles);
    first_frame = tm_next_digit(&clip, &taps->spells) * taps->spell;
    piece = tm_next_digit(&clip, &taps->pieces);
    if (!taps->slotted) tile = tm_next_digit(&clip, &taps->tiles);
    frames = static_cast<int>(tm_min(taps->spell, taps->frames.size - first_frame));
    turn = tm_divide_small(static_cast<int>(threadIdx.x), taps->tile.small);
    slot = (tile - turn) * taps->tile.size + threadIdx.x;
    group = tm_divide(slot, &taps->width);
    grouped = group < taps->groups.size;
    if (grouped) split = tm_split_offset(map, taps, clip, group);
  }

  __device__ int64_t offset(const tm_taps *taps, int operand, int64_t frame) const {
    return tm_dot3(taps->stride[operand], clip, frame, 0) + slot * taps->slot_stride[operand];
  }
};

// A bundle in the first frame of a spell, but for the source, where that is frame 0.
struct Column {
  char *at[TM_SAVED + 1];
  int64_t step[TM_SAVED + 1];
  int count;
};

// A thread's sums are a column of the block's, with a row for each frame and tap.
template <class Real>
__device__ __forceinline__ Real &sum_at(int frame, int tap, unsigned thread) {
  return reinterpret_cast<Real *>(shared_memory())[(2 * frame + tap + 1) * blockDim.x + thread];
}

template <bool BACKWARD>
__device__ __forceinline__ void blend_doubles(const tm_map *map, const tm_taps *taps,
                                              const Share &share, const Column &column) {
  for (int f = 0; f < share.frames; f++) {
    const int64_t t = share.first_frame + f;
    const tm_job job =
        tm_job_of(taps, share.split, share.clip, t, share.grouped ? share.group : 0, 0);
    double sum[2] = {};
    for (int i = 0; i < column.count; i++) {
      const auto at = [&](int operand, int64_t frame) {
        return column.at[operand] + frame * taps->stride[operand][1] + i * column.step[operand];
      };
      const char *tap[2];
      for (int k = 0; k < 2; k++)
        tap[k] =
            job.tap[k] < 0 ? nullptr : at(TM_SOURCE, tm_tap_frame(BACKWARD, &share.split, t, k));
      if (share.grouped) {
        tm_blend(map, &job, at(TM_OUT, f), tap, BACKWARD ? at(TM_SAVED, f) : nullptr, sum);
      } else {
        *reinterpret_cast<uint64_t *>(at(TM_OUT, f)) =
            *reinterpret_cast<uint64_t *>(at(TM_SOURCE, t));
      }
    }
    for (int k = 0; BACKWARD && k < 2; k++) sum_at<double>(f, k, threadIdx.x) += sum[k];
  }
}

template <Bundles KIND, bool BACKWARD, bool WIDE>
__device__ __forceinline__ void blend_floats(const tm_map *map, const tm_taps *taps,
                                             const Share &share, Column column) {
  constexpr int LATE = BACKWARD; // the tap in the later frame
  const tm_dtype dtype = WIDE                               ? TM_FLOAT32
                         : map->dtype[TM_OUT] == TM_FLOAT16 ? TM_FLOAT16
                                                            : TM_BFLOAT16;
  const auto load = [&](int operand) {
    const Global from = {column.at[operand]};
    return KIND == Bundles::PACKED
               ? load_packed(from, dtype, 0)
               : load_bundle(from, dtype, int64_t{0}, column.step[operand], column.count);
  };
  const auto exists = [&](int64_t frame) {
    return static_cast<uint64_t>(frame) < static_cast<uint64_t>(taps->frames.size);
  };
  const auto weight = [&](int64_t frame) {
    return share.grouped && exists(frame)
               ? tm_cube_load(&taps->weight, share.clip, frame, share.group)
               : 1;
  };
  int64_t frame = share.grouped ? tm_tap_frame(BACKWARD, &share.split, share.first_frame, !LATE)
                                : share.first_frame - 1;
  column.at[TM_SOURCE] += frame * taps->stride[TM_SOURCE][1];
  // Each load below waits for the one before, and narrow ones keep too few bytes in flight, so all
  // are fetched first. Neighbouring threads take different elements, and so meet every sector.
  const int sample = KIND == Bundles::PACKED
                         ? 0
                         : min(static_cast<int>(threadIdx.x % TM_BUNDLE), column.count - 1);
  const auto fetch = [&](int operand, int frames) {
    prefetch(column.at[operand] + frames * taps->stride[operand][1] +
             sample * column.step[operand]);
  };
#pragma unroll 1
  for (int f = 1; !WIDE && sample >= 0 && f <= share.frames; f++) {
    if (exists(frame + f)) fetch(TM_SOURCE, f);
    if (BACKWARD && share.grouped) fetch(TM_SAVED, f - 1);
  }
  Packed early = share.grouped && exists(frame) ? load(TM_SOURCE) : Packed{};
  double early_weight = BACKWARD ? weight(frame) : 1;
#pragma unroll 1
  for (int f = 0; f < share.frames; f++) {
    column.at[TM_SOURCE] += taps->stride[TM_SOURCE][1];
    const Packed late = exists(++frame) ? load(TM_SOURCE) : Packed{};
    const Packed saved = BACKWARD && share.grouped ? load(TM_SAVED) : Packed{};
    const double late_weight = weight(BACKWARD ? frame : share.first_frame + f);
    const Floats tap[] = {widen(LATE ? early : late, dtype), widen(LATE ? late : early, dtype)};
    const auto near = static_cast<float>(share.split.near * (BACKWARD ? early_weight : 1));
    const auto far = static_cast<float>(share.split.far * (BACKWARD ? late_weight : 1));
    const float gain = BACKWARD ? 1 : static_cast<float>(late_weight);
    const Floats input = widen(saved, dtype);
    Floats result;
    float sum[2] = {};
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++) {
      result.value[i] = gain * (__fmul_rn(near, tap[0].value[i]) + __fmul_rn(far, tap[1].value[i]));
      for (int k = 0; k < 2; k++) sum[k] += tap[k].value[i] * input.value[i];
    }
    store_bundle<KIND>(column.at[TM_OUT], dtype, column.step[TM_OUT], column.count,
                       share.grouped ? narrow(result, dtype) : Packed{late});
    for (int k = 0; BACKWARD && k < 2; k++) sum_at<float>(f, k, threadIdx.x) += sum[k];
    column.at[TM_OUT] += taps->stride[TM_OUT][1];
    if (BACKWARD) column.at[TM_SAVED] += taps->stride[TM_SAVED][1];
    early = late;
    early_weight = late_weight;
  }
}

// Adds the threads' sums up by group. The first row of shared memory holds their groups.
template <class Real>
__device__ __forceinline__ void store_products(const tm_taps *taps, const Share &share, bool busy) {
  int *groups = reinterpret_cast<int *>(shared_memory());
  const int64_t first_group = taps->slotted ? 0 : share.tile;
  const int count = taps->slotted ? static_cast<int>(taps->groups.size) : 1;
  groups[threadIdx.x] = busy && share.grouped ? static_cast<int>(share.group - first_group) : -1;
  __syncthreads();
  const int64_t part = share.piece * taps->parts + (taps->slotted ? share.tile : 0);
#pragma unroll 1
  for (int g = 0; g < count; g++) {
    const int64_t pair = share.clip * taps->groups.size + first_group + g;
    double *products =
        taps->products + 2 * ((pair * taps->pieces.size * taps->parts + part) * taps->frames.size +
                              share.first_frame);
#pragma unroll 1
    for (int f = static_cast<int>(threadIdx.x / WARP); f < share.frames;
         f += static_cast<int>(blockDim.x / WARP)) {
      Real sum[2] = {};
      for (unsigned thread = threadIdx.x % WARP; thread < blockDim.x; thread += WARP)
        for (int k = 0; k < 2; k++) sum[k] += groups[thread] == g ? sum_at<Real>(f, k, thread) : 0;
      const double2 totals = {warp_sum(sum[0]), warp_sum(sum[1])};
      if (threadIdx.x % WARP == 0) reinterpret_cast<double2 *>(products)[f] = totals;
    }
  }
}

template <Bundles KIND, bool BACKWARD, bool WIDE>
__global__ void __launch_bounds__(TM_TAP_THREADS,
                                  KIND == Bundles::DOUBLE ? 2 : RESIDENT_BLOCKS + !BACKWARD)
    blend_kernel(const __grid_constant__ TapArguments arguments) {
  using Real = std::conditional_t<KIND == Bundles::DOUBLE, double, float>;
  const tm_map *map = arguments.map();
  const tm_taps *taps = &arguments.plan;
  const tm_lines *lines = &taps->lines;
  const Share share(map, taps);
  const bool busy = share.turn < taps->turns && share.slot < taps->slots;
  for (int f = 0; BACKWARD && f < share.frames; f++)
    for (int k = 0; k < 2; k++) sum_at<Real>(f, k, threadIdx.x) = 0;

  const int64_t begin = share.piece * taps->piece;
  const int64_t end = busy ? tm_min(begin + taps->piece, lines->rows * lines->bundles.size) : 0;
#pragma unroll 1
  for (int64_t bundle = begin + share.turn; bundle < end; bundle += taps->turns) {
    const int64_t row = tm_divide(bundle, &lines->bundles);
    const tm_bundle place = place_of<KIND>(lines, bundle - row * lines->bundles.size);
    Column column = {};
    column.count = place.count;
#pragma unroll
    for (int i = 0; i <= (BACKWARD ? TM_SAVED : TM_SOURCE); i++) {
      column.at[i] = tm_operand_at(map, static_cast<tm_operand>(i), row * lines->length) +
                     place.first * lines->stride[i] +
                     share.offset(taps, i, i == TM_SOURCE ? 0 : share.first_frame);
      column.step[i] = lines->lanes.size * lines->stride[i];
    }
    if constexpr (KIND == Bundles::DOUBLE) {
      blend_doubles<BACKWARD>(map, taps, share, column);
    } else {
      blend_floats<KIND, BACKWARD, WIDE>(map, taps, share, column);
    }
    if (!BACKWARD) break; // its pieces are one turn long
  }
  if (BACKWARD) store_products<Real>(taps, share, busy);
}

// A block finishes one group of one clip, and its warps share the frames.
__global__ void __launch_bounds__(WARPS *WARP)
    finish_kernel(const __grid_constant__ TapArguments arguments) {
  const tm_taps *taps = &arguments.plan;
  const int lane = static_cast<int>(threadIdx.x % WARP);
  const int warp = static_cast<int>(threadIdx.x / WARP);
  const int64_t pair = blockIdx.x;
  const int64_t n = tm_divide(pair, &taps->groups);
  const int64_t g = pair - n * taps->groups.size;
  const tm_split split = tm_split_offset(arguments.map(), taps, n, g);
  double sum = 0;
  for (int64_t t = warp; t < taps->frames.size; t += WARPS) {
    const double partial[] = {tm_sum_products(taps, pair, &split, t, 0, lane, WARP),
                              tm_sum_products(taps, pair, &split, t, 1, lane, WARP)};
    const double product[] = {warp_sum(partial[0]), warp_sum(partial[1])};
    if (lane == 0) sum += tm_finish_frame(taps, &split, n, t, g, product);
  }
  double *sums = reinterpret_cast<double *>(shared_memory());
  if (lane == 0) sums[warp] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int other = 1; other < WARPS; other++) sum += sums[other];
  tm_cube_store(&taps->offset_grad, n, 0, g, sum);
}

template <Bundles KIND, bool BACKWARD>
auto kernel_for(tm_dtype dtype) {
  return dtype == TM_FLOAT32 ? blend_kernel<KIND, BACKWARD, true>
                             : blend_kernel<KIND, BACKWARD, false>;
}

template <bool BACKWARD>
tm_status blend_frames(tm_context *context, const tm_map *map, const tm_taps *taps) {
  const Bundles kind = bundles_of(map, &taps->lines);
  const int64_t threads = tm_round_up(taps->turns * taps->tile.size, WARP);
  const int64_t sums = (2 * taps->spell + 1) * threads * (kind == Bundles::DOUBLE ? 8 : 4);
  const Grid grid = {taps->clips * taps->tiles.size * taps->pieces.size * taps->spells.size,
                     threads, BACKWARD ? sums : 0};
  const auto kernel =
      kind == Bundles::PACKED  ? kernel_for<Bundles::PACKED, BACKWARD>(map->dtype[TM_OUT])
      : kind == Bundles::LOOSE ? kernel_for<Bundles::LOOSE, BACKWARD>(map->dtype[TM_OUT])
                               : blend_kernel<Bundles::DOUBLE, BACKWARD, true>;
  return launch(context, kernel, grid, map, taps);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_interlace(tm_context *context, const tm_map *map, const tm_taps *taps) {
  using namespace tensormove;
  if (!taps->backward) return blend_frames<false>(context, map, taps);
  if (taps->jobs > 0) TM_TRY(blend_frames<true>(context, map, taps));
  const Grid grid = {taps->clips * taps->groups.size, int64_t{WARPS} * WARP,
                     WARPS * sizeof(double)};
  return launch(context, finish_kernel, grid, map, taps);
}
