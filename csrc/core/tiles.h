/* The plan of the GPU's tile kernel, for the transposes and short runs that others cannot serve.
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
  TM_TILE_ROWS = 4,  /* rows that a thread reads from the table at once */
  TM_TILE_TURNS = 32 /* the most tiles that one block moves */
};

typedef struct {
  int64_t count;
  int64_t cost; /* instructions per byte, roughly */
  /* From a tile's number to the index of its first element. The last tile along an axis steps back
   * to overlap its neighbour, so that all have one shape. The digits before `first_varying` are of
   * plain axes: tiles that differ only in those share their tables. */
  tm_form grid;
  uint8_t first_varying;

  int gang;         /* 1 or TM_TILE_GANG */
  tm_divider gangs; /* in a row */
  int rows;
  int row_step;     /* how many threads share a gang; each takes every row_step-th row */
  tm_divider depth; /* rows for each of them, rounded up to TM_TILE_ROWS */
  unsigned col_coords;
  tm_form col_index, row_index; /* from a column's or row's number to its index within the tile */
  tm_form col_slot, row_slot;   /* and to its byte in shared memory, not counting gaps */
  /* A gap follows every segment, against bank conflicts. Segments end where digits do, so the gaps
   * before a column's slot and a row's add up. */
  tm_divider segment;
  int gap;

  int line_count, line_bytes;
  tm_form line_index;
  bool aligned;     /* a pure move's lines are whole aligned words */
  tm_divider words; /* in a line, the partial ones included */
  tm_lines lines;   /* for arithmetic */

  /* Where the tables and the tile lie in shared memory, after the rows' source offsets. */
  int row_slots_at, lines_at, turns_at, tile_at, shared_bytes;
} tm_tiles;

/* Adds the tile's forms to the map. False if the move has no tile that is worth it. */
bool tm_plan_tiles(const tm_context *context, tm_tiles *tiles, tm_map *map, const tm_move *move);

/* Readies planned tiles for a move in place, where none may overlap or read another. False if they
 * cannot serve. Leaves what they no longer cover in `rest`, which has no axes if that is nothing.
 */
bool tm_tile_in_place(tm_tiles *tiles, tm_map *map, const tm_move *move, tm_move *rest);

#endif
