// The kernels of temporal_interlace. A warp takes one job, or those of neighbouring channels in
// turn, and a block's warps take neighbouring frames, so a frame that serves as several taps comes
// from memory once.
#include <type_traits>

#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int WARPS = 8;
static_assert(3 * TM_MAX_AXES <= TM_FEW_CELLS, "the map holds the forms of three operands");
using TapArguments = Arguments<tm_taps, TM_FEW_CELLS>;

// Over the lanes that are multiples of `apart` from each other.
template <class Real>
__device__ __forceinline__ Real warp_sum(Real value, int apart = 1) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    if (distance >= apart) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

// A lane's job, which is empty past the last channel.
struct Share {
  tm_job job;
  int64_t number = -1;

  __device__ __forceinline__ Share(const tm_map *map, const tm_taps *taps, int64_t n, int shared) {
    const int64_t t = tm_next_digit(&n, &taps->frames);
    const int64_t piece = tm_next_digit(&n, &taps->pieces);
    const int64_t channel = tm_next_digit(&n, &taps->tiles) * shared + (threadIdx.x & (shared - 1));
    int64_t g = channel;
    const int64_t within = shared > 1 ? tm_next_digit(&g, &taps->width) : 0;
    job = {};
    if (n >= taps->clips || g >= taps->groups.size) return;
    job = tm_job_of(taps, tm_split_offset(map, taps, n, g), n, t, g, piece);
    job.out += within * taps->channel_stride[TM_OUT];
    job.saved += within * taps->channel_stride[TM_SAVED];
    for (int64_t &tap : job.tap) tap += tap < 0 ? 0 : within * taps->channel_stride[TM_SOURCE];
    const int64_t line = n * taps->groups.size * taps->width.size + channel;
    number = (line * taps->pieces.size + piece) * taps->frames.size + t;
  }
};

template <Bundles KIND, bool BACKWARD>
__global__ void __launch_bounds__(WARPS *WARP)
    blend_kernel(const __grid_constant__ TapArguments arguments) {
  using Real = std::conditional_t<KIND == Bundles::DOUBLE, double, float>;
  constexpr bool PACKED = KIND == Bundles::PACKED;
  const tm_map *map = arguments.map();
  warm_up(map);
  const tm_taps *taps = &arguments.plan;
  const tm_lines *lines = &taps->lines;
  const int shared = PACKED ? 1 : taps->shared;
  const int turn = static_cast<int>(threadIdx.x % WARP) / shared;
  const Share share(map, taps, int64_t{blockIdx.x} * WARPS + threadIdx.x / WARP, shared);
  const tm_job &job = share.job;
  const tm_dtype dtype = map->dtype[TM_OUT];
  const Real factor[] = {static_cast<Real>(job.factor[0]), static_cast<Real>(job.factor[1])};
  const Real gain = static_cast<Real>(job.gain);
  const auto step = [&](int operand) { return lines->lanes.size * lines->stride[operand]; };

  Real sum[2] = {};
#pragma unroll 1
  for (int64_t bundle = job.begin + turn; bundle < job.end; bundle += WARP / shared) {
    const int64_t row = tm_divide(bundle, &lines->bundles);
    const tm_bundle place = place_of<KIND>(lines, bundle - row * lines->bundles.size);
    const auto at = [&](tm_operand operand) {
      return tm_operand_at(map, operand, row * lines->length) +
             place.first * lines->stride[operand];
    };
    char *out = at(TM_OUT) + job.out;
    const char *source = at(TM_SOURCE);
    const char *saved = BACKWARD ? at(TM_SAVED) + job.saved : nullptr;
    if constexpr (KIND == Bundles::DOUBLE) {
      for (int i = 0; i < place.count; i++) {
        const char *from = source + i * step(TM_SOURCE);
        const char *tap[] = {job.tap[0] < 0 ? nullptr : from + job.tap[0],
                             job.tap[1] < 0 ? nullptr : from + job.tap[1]};
        tm_blend(map, &job, out + i * step(TM_OUT), tap,
                 BACKWARD ? saved + i * step(TM_SAVED) : nullptr, sum);
      }
    } else {
      const auto load = [&](const char *from, int operand) {
        return PACKED ? load_packed(Global{from}, dtype, 0)
                      : load_bundle(Global{from}, dtype, int64_t{0}, step(operand), place.count);
      };
      Packed packed[2] = {};
#pragma unroll
      for (int k = 0; k < 2; k++)
        if (job.tap[k] >= 0) packed[k] = load(source + job.tap[k], TM_SOURCE);
      const Floats input = BACKWARD ? widen(load(saved, TM_SAVED), dtype) : Floats{};
      const Floats near = widen(packed[0], dtype);
      const Floats far = widen(packed[1], dtype);
      Floats result;
#pragma unroll
      for (int i = 0; i < TM_BUNDLE; i++) {
        result.value[i] =
            gain * (__fmul_rn(factor[0], near.value[i]) + __fmul_rn(factor[1], far.value[i]));
        sum[0] += near.value[i] * input.value[i];
        sum[1] += far.value[i] * input.value[i];
      }
      store_floats<KIND>(out, dtype, step(TM_OUT), place.count, result);
    }
  }
  if (!BACKWARD) return;
  const Real totals[] = {warp_sum(sum[0], shared), warp_sum(sum[1], shared)};
  if (turn == 0 && share.number >= 0)
    reinterpret_cast<double2 *>(taps->products)[share.number] = {totals[0], totals[1]};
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

template <bool BACKWARD>
tm_status blend_frames(tm_context *context, const tm_map *map, const tm_taps *taps) {
  const int64_t warps = taps->clips * taps->tiles.size * taps->pieces.size * taps->frames.size;
  const Grid grid = {tm_ceil_div(warps, WARPS), int64_t{WARPS} * WARP, 0};
  const Bundles kind = bundles_of(map, &taps->lines);
  if (kind == Bundles::PACKED)
    return launch(context, blend_kernel<Bundles::PACKED, BACKWARD>, grid, map, taps);
  if (kind == Bundles::LOOSE)
    return launch(context, blend_kernel<Bundles::LOOSE, BACKWARD>, grid, map, taps);
  return launch(context, blend_kernel<Bundles::DOUBLE, BACKWARD>, grid, map, taps);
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
