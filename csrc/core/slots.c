#include "core/slots.h"

#include <string.h>

enum {
  TUNED_THREADS = 5,
  MAX_TILE = 16,     /* groups; keeps a block's table small */
  MAX_SPELL = 16,    /* frames */
  NARROW_VECTOR = 4, /* bytes */
  LOOSE_BYTES = 8 << 20,
  WARP = 32
};

/* The most elements that are contiguous and aligned in an operand. */
static int longest_vector(const tm_slots *slots, const tm_move *move, tm_operand operand,
                          int64_t bits) {
  if (move->axes == 0 || move->axis[0].stride[operand] != move->unit) return 1;
  bits |= (move->axis[0].size | slots->row) * move->unit;
  return tm_alignment(bits | tm_start_bits(move, operand, (tm_range){0, 1})) / move->unit;
}

static int64_t slots_in_group(const tm_slots *slots, int length) {
  return tm_ceil_div(slots->width + length - tm_alignment_up_to(slots->width, length), length);
}

static int64_t slots_in_row(const tm_slots *slots, int length) {
  const int64_t grouped = slots->groups * slots->width;
  return slots->groups * slots_in_group(slots, length) + slots->row / length - grouped / length;
}

/* Halves a vector while that takes no more slots. */
static int useful_length(const tm_slots *slots, int length) {
  while (length > 1 && slots_in_row(slots, length / 2) <= slots_in_row(slots, length)) length /= 2;
  return length;
}

/* Loose words are up to 25 points faster than narrow vectors, if they leave enough threads. */
static int plan_vectors(tm_slots *slots, const tm_move *move, const int64_t *bits, bool large) {
  const int stored = longest_vector(slots, move, TM_OUT, bits[TM_OUT]);
  int shared = stored;
  for (tm_operand i = TM_SOURCE; i <= TM_RESIDUAL && move->data[i]; i++)
    shared = (int)tm_min(shared, longest_vector(slots, move, i, bits[i]));
  slots->loose = large && shared * move->unit <= NARROW_VECTOR &&
                 useful_length(slots, stored) * move->unit == TM_WORD;
  if (slots->loose) memcpy(slots->step, move->axis[0].stride, sizeof slots->step);
  return useful_length(slots, slots->loose ? stored : shared);
}

void tm_plan_slots(const tm_context *context, tm_slots *slots, const tm_move *move,
                   const tm_clips *clips) {
  const int64_t frames = clips->frames;
  const bool large =
      context->tuning.chunk_bytes > 0 ||
      clips->count * frames * tm_volume(move, move->axes) * move->unit >= LOOSE_BYTES;
  const int length = plan_vectors(slots, move, clips->bits, large);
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
