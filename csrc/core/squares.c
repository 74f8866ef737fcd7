#include "core/squares.h"

#include <string.h>

#include "core/runs.h"

/* Neighbouring threads cover a piece of the output, and then a cache line of the source. Pieces
 * under two sectors, or off them, were up to six times as slow as tiles. For narrow elements,
 * larger ones lost up to 7 points. */
enum { LEAST_PIECE = 2 * TM_GPU_SECTOR };

/* Turns an axis into one of squares of `side` elements, and splits off those that cover a piece of
 * at most `most` bytes, or all of them if no piece divides it. */
static void deal_axis(tm_move *grid, int index, int64_t side, int unit, int most) {
  tm_axis *axis = &grid->axis[index];
  const int piece = tm_alignment_up_to(axis->size * unit, most);
  axis->size /= side;
  for (int i = 0; i < TM_OPERANDS; i++) axis->stride[i] *= side;
  tm_split_axis(grid, index, piece < LEAST_PIECE ? axis->size : piece / unit / side);
}

/* Whether every line along one axis is contiguous in the operand, and starts on `bytes`. */
static bool has_lines(const tm_move *move, tm_operand operand, int axis, int unit, int64_t bytes) {
  const int64_t bits = tm_start_bits(move, operand, (tm_range){axis, axis + 1});
  return move->axis[axis].stride[operand] == unit && bits % bytes == 0;
}

bool tm_plan_squares(tm_squares *squares, tm_map *map, const tm_move *move, bool forced) {
  const int unit = tm_source_unit(move);
  int order[TM_AXIS_ROOM] = {0};
  if (move->coords || unit > TM_SQUARE_UNIT) return false;
  tm_source_order(move, order);
  const int down = order[0];
  const int64_t cols = move->arithmetic ? TM_BUNDLE : TM_WORD / unit;
  const int64_t rows = move->arithmetic ? TM_ARITHMETIC_ROWS : cols;
  if (down == 0 || move->axis[0].size % cols || move->axis[down].size % rows ||
      !has_lines(move, TM_OUT, 0, move->unit, TM_WORD) ||
      !has_lines(move, TM_SOURCE, down, unit, rows * unit))
    return false;
  const int64_t count = tm_volume(move, move->axes) / cols / rows;
  const int64_t line = move->axis[0].size * move->unit;
  const bool suits = (line == TM_GPU_SECTOR || line % LEAST_PIECE == 0) &&
                     has_lines(move, TM_OUT, 0, move->unit, TM_GPU_SECTOR) &&
                     move->axis[down].size * unit >= TM_GPU_SECTOR;
  if (count > INT32_MAX / 2 || !(suits || forced)) return false;

  *squares = (tm_squares){.count = (int)count,
                          .arithmetic = move->arithmetic,
                          .col_step = move->axis[0].stride[TM_SOURCE]};
  memcpy(squares->row_step, move->axis[down].stride, sizeof squares->row_step);
  if (move->arithmetic) {
    tm_plan_line_parts(&squares->lines, move, 1, move->axis[0].size, 0);
    if (!squares->lines.packed) return false;
  }
  tm_move grid = *move;
  deal_axis(&grid, down, rows, unit, TM_GPU_LINE);
  deal_axis(&grid, 0, cols, move->unit, move->unit < TM_SQUARE_UNIT ? LEAST_PIECE : TM_GPU_LINE);
  tm_place_axis(&grid, down + 1, 1); /* both pieces come first */
  tm_place_axis(&grid, down + 2, 3);
  tm_compile(map, &grid);
  return map->cells <= TM_FEW_CELLS;
}
