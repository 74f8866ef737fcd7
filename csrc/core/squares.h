/* The plan of the GPU's square kernel, for transposes whose lines are whole aligned words.
 *
 * A square is a few elements of the output's innermost axis (its columns) by a few of the source's
 * (its rows). The map counts squares, in an order that gives a warp whole sectors on both sides. */
#ifndef TM_CORE_SQUARES_H
#define TM_CORE_SQUARES_H

#include "core/lines.h"

enum {
  TM_SQUARE_UNIT = 4, /* the widest element; wider ones were 10 to 20 points slower than gathers */
  TM_ARITHMETIC_ROWS = 4 /* of one bundle each; a pure move's square is one word a side */
};

typedef struct {
  int count;
  bool arithmetic;
  int64_t col_step;              /* in the source */
  int64_t row_step[TM_OPERANDS]; /* in the others */
  tm_lines lines;
} tm_squares;

/* Also compiles the map. False if the move is no such transpose. */
bool tm_plan_squares(tm_squares *squares, tm_map *map, const tm_move *move, bool forced);

#endif
