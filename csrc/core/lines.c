#include "core/lines.h"

enum { WARP = 32 };

void tm_plan_line_parts(tm_lines *lines, const tm_move *move, int64_t length, int64_t bits) {
  lines->length = length;
  lines->axes = length > 1;
  lines->rows = tm_volume(move, move->axes) / length;
  for (int operand = 0; operand < TM_OPERANDS; operand++)
    lines->stride[operand] = lines->axes ? move->axis[0].stride[operand] : 0;

  bits |= tm_address(move->data[TM_OUT]);
  for (int i = lines->axes; i < move->axes; i++) bits |= move->axis[i].stride[TM_OUT];
  const bool wide = move->dtype[TM_OUT] == TM_FLOAT64 || move->dtype[TM_SOURCE] == TM_FLOAT64;
  const bool on_words =
      !wide && tm_alignment(bits) == TM_WORD && lines->stride[TM_OUT] == move->unit;
  const int64_t bundles = tm_ceil_div(length, TM_BUNDLE);
  const int64_t rounds = tm_ceil_div(bundles, WARP);
  const int64_t lanes = on_words ? 1 : tm_ceil_div(bundles, rounds);
  lines->lanes = tm_make_divider(lanes);
  lines->bundles = tm_make_divider(tm_round_up(bundles, lanes));
}

void tm_plan_lines(tm_lines *lines, const tm_move *move, int64_t bits) {
  const bool plain = move->axes > 0 && tm_is_plain(move, move->axis);
  tm_plan_line_parts(lines, move, plain ? move->axis[0].size : 1, bits);
}
