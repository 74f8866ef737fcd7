/* The plan of the GPU's tile kernel, which serves short runs, interleaves and transposes.
 *
 * A tile is a box of indices that is long in the source's memory order and in the output's. For
 * loading, its axes are taken in the source's order and dealt into columns (the inner ones) and
 * rows, such that no coordinate depends on both: a source offset is then a column's plus a row's.
 * In shared memory the tile lies in the output's order, and it is stored as contiguous lines. */
#ifndef TM_CORE_TILES_H
#define TM_CORE_TILES_H

#include "core/lines.h"

enum {
  TM_TILE_THREADS = 256,
  TM_TILE_GANG = 4,  /* columns that one load fetches, where they are contiguous and aligned */
  TM_TILE_CELLS = 64 /* cells that the kernel's map has room for */
};

/* An axis that takes several tiles. The last one steps back to overlap its neighbour, so that all
 * tiles have one shape. */
typedef struct {
  tm_divider count;
  int64_t step, last; /* as differences of index */
} tm_tile_edge;

typedef struct {
  int64_t count;
  tm_tile_edge edge[2];
  tm_form origin; /* from the rest of the tile's number to the index of its first element */

  int gang;         /* 1 or TM_TILE_GANG */
  tm_divider gangs; /* in a row */
  int rows;
  unsigned col_coords;
  tm_form col_index, row_index; /* from a column's or row's number to its index within the tile */
  tm_form col_slot, row_slot;   /* and to its byte in shared memory */
  int bytes;
  int skew; /* shared memory has a gap after every 2^skew bytes, against bank conflicts */

  int line_count, line_bytes;
  tm_form line_index;
  tm_divider words; /* a pure move's words in a line, the partial ones included */
  tm_lines lines;   /* for arithmetic */
} tm_tiles;

/* Adds the tile's forms to the map. False if the move has no tile that is worth it. */
bool tm_plan_tiles(const tm_context *context, tm_tiles *tiles, tm_map *map, const tm_move *move);

#endif
