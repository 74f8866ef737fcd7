// Sums of an image's channels. Each is added up in a fixed order, so runs give the same bits.
#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int BATCH = 8; // loads in flight

template <class Unit>
__global__ void __launch_bounds__(TM_SUM_THREADS)
    sums_kernel(const __grid_constant__ tm_sums plan) {
  constexpr int MOST = sizeof(Unit) / 2; // numbers in a vector; fp32 leaves the second half zero
  const int thread = static_cast<int>(threadIdx.x);
  const tm_summer me = tm_summer_of(&plan, blockIdx.x, thread);
  float sum[MOST] = {};
#pragma unroll 1
  for (int64_t at = me.positions.begin; at < me.positions.end;) {
    Word words[BATCH];
#pragma unroll
    for (Word &word : words) {
      word = at < me.positions.end ? load_unit<Unit>(tm_summand_at(&plan, &me, at)) : Word{};
      at += plan.lanes;
    }
#pragma unroll
    for (const Word &word : words) {
      const Floats terms = widen({{word}}, plan.dtype);
#pragma unroll
      for (int i = 0; i < MOST; i++) sum[i] += terms.value[i];
    }
  }

  __shared__ float sums[MOST][TM_SUM_THREADS + 1];
#pragma unroll
  for (int i = MOST - 1; i >= 0; i--) {
    if (i > 0 && !plan.across) sum[0] += sum[i];
    sums[i][me.column * plan.lanes + me.lane] = sum[i];
  }
  __syncthreads();

  float *out = reinterpret_cast<float *>(plan.out + me.share * plan.out_step);
  const int channels =
      static_cast<int>(tm_min(plan.tile, plan.columns - me.first_column)) * plan.width;
  for (int channel = thread; channel < channels; channel += static_cast<int>(blockDim.x)) {
    const float *terms = &sums[channel % plan.width][channel / plan.width * plan.lanes];
    float total = 0;
    for (int lane = 0; lane < plan.lanes; lane++) total += terms[lane];
    out[me.first_column * plan.width + channel] = total;
  }
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_sums(tm_context *context, const tm_sums *plan) {
  using namespace tensormove;
  const Grid grid = {plan->shares * plan->tiles, plan->tile * plan->lanes, 0};
  return with_unit(plan->unit, [&](auto unit) {
    using Unit = std::conditional_t<sizeof unit == 1, uint16_t, decltype(unit)>; // none has 1 byte
    return launch(context, sums_kernel<Unit>, grid, *plan);
  });
}
