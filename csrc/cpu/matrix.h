/* The plan of the slab, tile and weave kernels, which see a move as a matrix whose source offset is
 * a row's plus a column's. No coordinate may depend on both, so that a table of column offsets
 * holds for every row. */
#ifndef TM_CPU_MATRIX_H
#define TM_CPU_MATRIX_H

#include "cpu/order.h"

enum {
  TM_PATTERN_COLS = 2048, /* the most columns, and bytes of output, in one table of shuffles */
  TM_PATTERN_BYTES = 4096,
  TM_PACKED_COLS = 1024,    /* the most with arithmetic */
  TM_HELD_BYTES = 8192,     /* of rows that are copied at once, to be moved in place */
  TM_LEAST_PIECE = 8 << 10, /* that is read in order: 1 KiB lost a third on some shapes */
  /* Rows that are a multiple of this apart stream 1.5 times as fast whole as a line of each in
   * turn. Others lose up to a quarter. */
  TM_ALIASING = 1024,
  TM_TILE_SIDE = 512 /* the most rows or columns in a tile */
};

typedef struct {
  int col_axes;        /* the move's first axes */
  unsigned col_coords; /* the coordinates that they change */
  int64_t rows, cols;
  int64_t row_block, col_block; /* the size of one work item */
  int tiled_axis;               /* of the rows' axes, the first that a tile does not take whole */
  int unit;                     /* bytes in an element of the source */
  bool arithmetic, in_place;
  bool split; /* a remainder was left out */
} tm_matrix;

typedef enum {
  TM_ANY_SLAB,
  TM_SMALL_SLAB, /* one with a single pattern */
  TM_HELD_SLAB,  /* the same in place: a row has all that it reads */
  TM_LEAST_SLAB  /* the same with the shortest rows, which leave no remainder */
} tm_slab_kind;

/* Adds every axis that shares a coordinate with one in the set. */
tm_axis_set tm_close_set(const tm_move *move, tm_axis_set set);

/* Starts the plan of a move whose columns are its first axes. */
void tm_start_matrix(tm_matrix *matrix, const tm_move *move, int col_axes);

/* Cuts `count` into the fewest blocks of at most `most`, evenly, in multiples of `grain`. */
TM_INLINE int64_t tm_even_block(int64_t count, int64_t most, int64_t grain) {
  return tm_min(most, tm_round_up(tm_ceil_div(count, tm_ceil_div(count, most)), grain));
}

/* Where a coordinate draws more into a slab's columns than fit, cuts the move at its edge. */
bool tm_cut_columns(const tm_context *context, tm_move *move, tm_move *rest);

/* These reorder the move's axes, or return false, with the move unchanged, if the kernel does not
 * suit it. Slabs may leave a remainder in `rest`. */
bool tm_plan_cpu_slabs(const tm_context *context, tm_matrix *matrix, tm_move *move,
                       tm_slab_kind kind, tm_move *rest);
bool tm_plan_cpu_tiles(tm_matrix *matrix, tm_move *move, bool forced);

#endif
