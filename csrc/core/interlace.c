#include "core/launch.h"

enum {
  CPU_PIECE = 512, /* bundles; the second tap is still in cache when the next frame reads it */
  BACKWARD_TURNS = 4,
  TURNS_BYTES = 8,    /* of a frame, that forward turns add up to */
  FULL_GPU = 1 << 18, /* threads that turns must leave; in backward, half as many */
  MAX_JOBS = 1 << 17  /* beyond one piece a frame; keeps the products within 2 MiB */
};

/* The slots that a GPU thread takes in turn, to repay its block's tables and sums: up to 14 points
 * over one. */
static int64_t turns_of(const tm_context *context, const tm_taps *taps, int unit) {
  if (context->tuning.chunk_bytes > 0) return 2;
  const tm_slots *slots = &taps->slots;
  const int64_t threads = taps->clips * slots->tiles.size * slots->spells.size * slots->items;
  if (taps->backward) return tm_clamp(2 * threads / FULL_GPU, 1, BACKWARD_TURNS);
  return tm_clamp(threads / FULL_GPU, 1, tm_ceil_div(TURNS_BYTES, (int64_t)slots->length * unit));
}

/* Sets the shortest piece, and returns what there is to cut into pieces. */
static int64_t plan_work(const tm_context *context, const tm_move *move, tm_taps *taps) {
  if (context->device == TM_CUDA) {
    tm_clips clips = {taps->clips, taps->frames.size, {0}};
    for (int i = TM_OUT; i <= TM_SAVED; i++)
      clips.bits[i] = taps->stride[i][0] | taps->stride[i][1];
    tm_plan_slots(context, &taps->slots, move, &clips);
    taps->piece = taps->slots.threads * turns_of(context, taps, move->unit);
    return taps->slots.items;
  }
  tm_plan_lines(&taps->lines, move);
  if (taps->pixel && taps->lines.stride[TM_OUT] != move->unit) /* a group is one channel */
    tm_plan_line_parts(&taps->lines, move, 0, 1, 1);
  const int64_t tuned = context->tuning.chunk_bytes;
  taps->piece = tuned > 0 ? tm_ceil_div(tuned, TM_WORD) : CPU_PIECE;
  if (taps->pixel) taps->piece = tm_round_up(taps->piece, taps->lines.bundles.size);
  return taps->lines.rows * taps->lines.bundles.size;
}

static tm_status plan_jobs(tm_context *context, const tm_move *move, tm_taps *taps) {
  const int64_t work = plan_work(context, move, taps);
  const int64_t frames = taps->clips * taps->groups.size * taps->frames.size;
  if (taps->backward)
    taps->piece *= tm_ceil_div(tm_ceil_div(work, taps->piece), tm_max(1, MAX_JOBS / frames));
  taps->pieces = tm_make_divider(tm_ceil_div(work, taps->piece));
  taps->jobs = frames * taps->pieces.size;
  if (!taps->backward) return TM_OK;
  char *scratch = NULL;
  TM_TRY(tm_get_scratch(context, taps->jobs * 2 * (int64_t)sizeof(double), &scratch));
  taps->products = (double *)scratch;
  return TM_OK;
}

tm_status tm_run_interlace(tm_context *context, tm_move *move, tm_taps *taps, bool empty) {
  move->arithmetic = true;
  TM_TRY(tm_prepare(context, move));
  if (context->device == TM_CHECK_ONLY) return TM_OK;
  taps->pieces.size = 1;
  if (!empty) TM_TRY(plan_jobs(context, move, taps));
  tm_map map;
  tm_compile(&map, move);
  context->kernels |= TM_KERNEL_INTERLACE;
  if (context->device == TM_CPU) {
    tm_cpu_interlace(context, move, &map, taps);
    return TM_OK;
  }
  if (!empty) TM_TRY(TM_ON_CUDA(context, tm_cuda_interlace(context, &map, taps)));
  return taps->backward ? TM_ON_CUDA(context, tm_cuda_products(context, &map, taps)) : TM_OK;
}
