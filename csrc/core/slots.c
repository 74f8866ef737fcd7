#include "core/slots.h"

enum {
  TUNED_THREADS = 5,
  MAX_TILE = 16,  /* groups; keeps a block's table small */
  MAX_SPELL = 16, /* frames */
  WARP = 32
};

/* The most elements that are contiguous and aligned in every operand. */
static int longest_vector(const tm_slots *slots, const tm_move *move, int64_t bits) {
  if (move->axes == 0) return 1;
  bits |= (move->axis[0].size | slots->row) * move->unit;
  for (int i = TM_OUT; i <= TM_RESIDUAL && move->data[i]; i++) {
    if (move->axis[0].stride[i] != move->unit) return 1;
    bits |= tm_start_bits(move, i, (tm_range){0, 1});
  }
  return tm_alignment(bits) / move->unit;
}

static int64_t slots_in_group(const tm_slots *slots, int length) {
  return tm_ceil_div(slots->width + length - tm_alignment_up_to(slots->width, length), length);
}

static int64_t slots_in_row(const tm_slots *slots, int length) {
  const int64_t grouped = slots->groups * slots->width;
  return slots->groups * slots_in_group(slots, length) + slots->row / length - grouped / length;
}

void tm_plan_slots(const tm_context *context, tm_slots *slots, const tm_move *move, int64_t bits,
                   int64_t frames) {
  int length = longest_vector(slots, move, bits);
  while (length > 1 && slots_in_row(slots, length / 2) <= slots_in_row(slots, length)) length /= 2;
  const int64_t in_group = slots_in_group(slots, length);
  const int64_t groups = tm_ceil_div(slots_in_row(slots, length), in_group);
  const int64_t most = context->tuning.chunk_bytes > 0 ? TUNED_THREADS : TM_TAP_THREADS;
  const int64_t tiles = tm_ceil_div(groups, tm_clamp(most / in_group, 1, MAX_TILE));
  slots->length = length;
  slots->tile = (int)tm_ceil_div(groups, tiles);
  slots->tiles = tm_make_divider(tiles);
  slots->in_group = tm_make_divider(in_group);
  slots->in_tile = tm_make_divider(in_group * slots->tile);
  slots->items = tm_volume(move, move->axes) / slots->row * slots->in_tile.size;

  const int64_t grain = slots->tile > 1 ? slots->in_tile.size : most > WARP ? WARP : 1;
  const int64_t pieces = tm_ceil_div(slots->items, most - most % grain);
  slots->threads = (int)tm_round_up(tm_ceil_div(slots->items, pieces), grain);
  slots->members = slots->threads / slots->tile;
  slots->log_spell = tm_log2_up(tm_min(frames, MAX_SPELL));
  slots->spells = tm_make_divider(tm_ceil_div(frames, 1 << slots->log_spell));
  const int64_t sums = tm_min(slots->tile, slots->groups) << slots->log_spell;
  slots->log_team = tm_log2_up(tm_clamp(slots->threads / sums, 1, WARP));
}
