#include "core/lines.h"

enum { WARP = 32 };

/* Whether the operand's lines are contiguous and start on words. */
static bool on_words(const tm_lines *lines, const tm_move *move, int operand, int64_t bits) {
  bits |= tm_start_bits(move, operand, (tm_range){0, lines->axes});
  return tm_alignment(bits) == TM_WORD && move->dtype[operand] != TM_FLOAT64 &&
         lines->stride[operand] == tm_dtype_size(move->dtype[operand]);
}

static void plan(tm_lines *lines, const tm_move *move, int64_t length, int64_t grain) {
  lines->length = length;
  lines->rows = tm_volume(move, move->axes) / length;
  for (int operand = 0; operand < TM_OPERANDS; operand++)
    lines->stride[operand] = lines->axes ? move->axis[0].stride[operand] : 0;

  const bool words =
      move->dtype[TM_SOURCE] != TM_FLOAT64 && on_words(lines, move, TM_OUT, grain * move->unit);
  lines->packed = words && (length | grain) % TM_BUNDLE == 0;
  for (int i = TM_RESIDUAL; i < TM_OPERANDS; i++) {
    const bool one_number = i != TM_RESIDUAL && !lines->stride[i] && move->dtype[i] != TM_FLOAT64;
    lines->packed &= !move->data[i] || one_number || on_words(lines, move, i, 0);
  }
  const int64_t bundles = tm_ceil_div(length, TM_BUNDLE);
  const int64_t lanes = words ? 1 : tm_ceil_div(bundles, tm_ceil_div(bundles, WARP));
  lines->lanes = tm_make_divider(lanes);
  lines->bundles = tm_make_divider(tm_round_up(bundles, lanes));
}

void tm_plan_line_parts(tm_lines *lines, const tm_move *move, int axes, int64_t length,
                        int64_t grain) {
  lines->axes = axes;
  plan(lines, move, length, grain);
}

void tm_plan_lines(tm_lines *lines, const tm_move *move) {
  lines->axes = move->axes > 0 && tm_is_plain(move, move->axis);
  plan(lines, move, tm_volume(move, lines->axes), 0);
  lines->packed &= on_words(lines, move, TM_SOURCE, 0);
}
