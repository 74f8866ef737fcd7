#include "core/launch.h"

enum {
  GPU_PIECE = 64,        /* bundles for a warp; four times as many if they are 16-bit or apart */
  CPU_PIECE = 512,       /* the second tap is still in cache when the next frame reads it */
  LONG_CPU_PIECE = 8192, /* of a longer line: up to 20 points from fewer jumps */
  MOST_SHARED = 32,
  MAX_JOBS = 1 << 17 /* beyond one piece a frame; keeps the products within 2 MiB */
};

/* As lines, groups that are innermost and narrower than a bundle got 14 to 33% of the roof. */
bool tm_takes_channels_apart(const tm_context *context, const tm_tensor *out, int64_t width,
                             int64_t channels) {
  return context->device == TM_CUDA && out->strides[2] == 1 && width < TM_BUNDLE &&
         out->shape[0] * out->shape[1] * channels <= 2L * MAX_JOBS;
}

static int64_t piece_target(const tm_context *context, const tm_taps *taps, int unit) {
  if (context->tuning.chunk_bytes > 0) return tm_ceil_div(context->tuning.chunk_bytes, TM_WORD);
  if (context->device == TM_CUDA)
    return GPU_PIECE * (unit == 2 || taps->apart ? 4 : 1) / taps->shared;
  return taps->lines.bundles.size > CPU_PIECE ? LONG_CPU_PIECE : CPU_PIECE;
}

tm_status tm_run_interlace(tm_context *context, tm_move *move, tm_taps *taps, bool empty) {
  move->arithmetic = true;
  TM_TRY(tm_prepare(context, move));
  if (context->device == TM_CHECK_ONLY) return TM_OK;

  int64_t bits = taps->apart ? move->unit : 0;
  for (int i = TM_OUT; i <= TM_SAVED; i++)
    bits |= taps->stride[i][0] | taps->stride[i][1] | taps->stride[i][2];
  tm_plan_lines(&taps->lines, move, bits);
  const int64_t bundles = taps->lines.rows * taps->lines.bundles.size;
  const int64_t channels = taps->groups.size * taps->width.size;
  taps->shared = 1;
  while (taps->apart && taps->shared < tm_min(channels, MOST_SHARED)) taps->shared *= 2;
  taps->tiles = tm_make_divider(tm_ceil_div(channels, taps->shared));
  const int64_t frames = empty ? 0 : taps->clips * channels * taps->frames.size;
  int64_t piece = piece_target(context, taps, move->unit);
  if (taps->backward && frames > 0)
    piece *= tm_ceil_div(tm_ceil_div(bundles, piece), tm_max(1, MAX_JOBS / frames));
  taps->piece = piece;
  taps->pieces = tm_make_divider(tm_ceil_div(bundles, piece));
  taps->jobs = frames * taps->pieces.size;

  if (taps->backward && taps->jobs > 0) {
    char *scratch = NULL;
    TM_TRY(tm_get_scratch(context, taps->jobs * 2 * (int64_t)sizeof(double), &scratch));
    taps->products = (double *)scratch;
  }
  tm_map map;
  tm_compile(&map, move);
  context->kernels |= TM_KERNEL_INTERLACE;
  if (context->device == TM_CUDA)
    return TM_ON_CUDA(context, tm_cuda_interlace(context, &map, taps));
  tm_cpu_interlace(context, move, &map, taps);
  return TM_OK;
}
