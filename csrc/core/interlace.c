#include "core/launch.h"

enum {
  CPU_PIECE = 512, /* bundles; the second tap is still in cache when the next frame reads it */
  GPU_THREADS = 128,
  SPELL = 4, /* frames; half as many in fp32 words, where longer ones lost up to 15 points */
  FULL_GPU = 1 << 18, /* threads that spells must leave */
  FEW_GROUPS = 16,    /* a block of slots sums for each of them in turn */
  MAX_JOBS = 1 << 17  /* beyond one piece a frame; keeps the products within 2 MiB */
};

int64_t tm_slot_channels(const tm_context *context, const tm_tensor *const *tensors, int64_t groups,
                         int64_t width) {
  const tm_tensor *out = tensors[TM_OUT];
  const int64_t tiles = tm_ceil_div(out->shape[2], TM_TAP_THREADS);
  const bool more_products = tensors[TM_SAVED] && tiles > 1;
  if (context->device != TM_CUDA || out->strides[2] != 1 || groups > FEW_GROUPS ||
      (more_products && out->shape[0] * out->shape[1] * tiles > MAX_JOBS / groups))
    return 0;
  int64_t bits = (width | out->shape[2]) % TM_BUNDLE != 0;
  int64_t pixels = 1;
  for (int i = 0; i <= TM_SAVED && tensors[i]; i++) {
    bits |= tm_address(tensors[i]->data) | (tensors[i]->strides[2] != 1);
    for (int axis = 0; axis < out->rank; axis++) bits |= axis == 2 ? 0 : tm_step(tensors[i], axis);
  }
  for (int axis = 3; axis < out->rank; axis++) pixels *= out->shape[axis];
  return bits % TM_WORD == 0 ? TM_BUNDLE : pixels >= TM_BUNDLE;
}

int64_t tm_pixel_channels(const tm_context *context, const tm_tensor *const *tensors,
                          int64_t groups, int64_t width) {
  const int64_t channels = tensors[TM_OUT]->shape[2];
  bool suits = context->device == TM_CPU && groups <= TM_PIXEL_GROUPS && width < channels;
  for (int i = 0; i <= TM_SAVED && tensors[i]; i++) suits &= tensors[i]->strides[2] == 1;
  return suits ? channels : 0;
}

/* Shapes a block, and returns the bundles of its piece. */
static int64_t plan_blocks(const tm_context *context, tm_taps *taps, int64_t bundles) {
  const bool tuned = context->tuning.chunk_bytes > 0;
  const int64_t tiles = taps->slotted ? tm_ceil_div(taps->slots, TM_TAP_THREADS) : taps->slots;
  const int64_t tile = tm_ceil_div(taps->slots, tiles);
  const int64_t most = tuned ? 3 : (taps->slotted ? TM_TAP_THREADS : GPU_THREADS) / tile;
  const int64_t threads = taps->clips * taps->frames.size * taps->slots * bundles;
  const bool wide_words = taps->lines.packed && taps->lines.stride[TM_OUT] == sizeof(float);
  const int64_t longest = tuned ? 3 : tm_clamp(threads / FULL_GPU, 1, SPELL >> wide_words);
  const int64_t spells = tm_ceil_div(tm_max(taps->frames.size, 1), longest);
  taps->tile = tm_make_divider(tile);
  taps->tiles = tm_make_divider(tiles);
  taps->parts = taps->slotted ? (int)tiles : 1;
  taps->spells = tm_make_divider(spells);
  taps->spell = (int)tm_ceil_div(taps->frames.size, spells);
  taps->turns =
      (int)tm_ceil_div(bundles, tm_ceil_div(bundles, tm_min(most, TM_TAP_THREADS / tile)));
  return taps->turns;
}

static int64_t cpu_piece(const tm_context *context) {
  const int64_t tuned = context->tuning.chunk_bytes;
  return tuned > 0 ? tm_ceil_div(tuned, TM_WORD) : CPU_PIECE;
}

tm_status tm_run_interlace(tm_context *context, tm_move *move, tm_taps *taps, bool empty) {
  move->arithmetic = true;
  TM_TRY(tm_prepare(context, move));
  if (context->device == TM_CHECK_ONLY) return TM_OK;

  int64_t bits = 0;
  for (int i = TM_OUT; i <= TM_SAVED; i++)
    bits |= taps->stride[i][0] | taps->stride[i][1] | taps->slot_stride[i];
  tm_plan_lines(&taps->lines, move, bits);
  if (taps->pixel && taps->lines.stride[TM_OUT] != move->unit) /* a group is one channel */
    tm_plan_line_parts(&taps->lines, move, 0, 1, 1);
  const bool gpu = context->device == TM_CUDA;
  const int64_t bundles = taps->lines.rows * taps->lines.bundles.size;
  taps->parts = 1;
  taps->piece = gpu ? plan_blocks(context, taps, bundles) : cpu_piece(context);
  if (taps->pixel) taps->piece = tm_round_up(taps->piece, taps->lines.bundles.size);
  const int64_t frames = empty ? 0 : taps->clips * taps->groups.size * taps->frames.size;
  if (taps->backward && frames > 0) {
    const int64_t most = tm_max(1, MAX_JOBS / frames / taps->parts);
    taps->piece *= tm_ceil_div(tm_ceil_div(bundles, taps->piece), most);
  }
  taps->pieces = tm_make_divider(tm_ceil_div(bundles, taps->piece));
  taps->jobs = frames * taps->pieces.size;

  if (taps->backward && taps->jobs > 0) {
    char *scratch = NULL;
    TM_TRY(
        tm_get_scratch(context, taps->jobs * taps->parts * 2 * (int64_t)sizeof(double), &scratch));
    taps->products = (double *)scratch;
  }
  tm_map map;
  tm_compile(&map, move);
  context->kernels |= TM_KERNEL_INTERLACE;
  if (gpu) return TM_ON_CUDA(context, tm_cuda_interlace(context, &map, taps));
  tm_cpu_interlace(context, move, &map, taps);
  return TM_OK;
}
