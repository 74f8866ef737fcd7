#include "cpu/matrix.h"

tm_axis_set tm_close_set(const tm_move *move, tm_axis_set set) {
  for (tm_axis_set before = 0; before != set;) {
    before = set;
    unsigned coords = 0;
    for (int i = 0; i < move->axes; i++)
      if (tm_has_axis(set, i)) coords |= tm_affected(move, &move->axis[i]);
    for (int i = 0; i < move->axes; i++)
      if (coords & tm_affected(move, &move->axis[i])) set |= (tm_axis_set)1 << i;
  }
  return set;
}

void tm_start_matrix(tm_matrix *matrix, const tm_move *move, int col_axes) {
  *matrix = (tm_matrix){
      .col_axes = col_axes, .unit = tm_source_unit(move), .arithmetic = move->arithmetic};
  matrix->cols = tm_volume(move, matrix->col_axes);
  matrix->rows = tm_volume(move, move->axes) / matrix->cols;
  for (int i = 0; i < matrix->col_axes; i++)
    matrix->col_coords |= tm_affected(move, &move->axis[i]);
}
