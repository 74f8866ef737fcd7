/* A tile's tables of offsets, and the fetching of its source. */
#ifndef TM_CPU_TILING_H
#define TM_CPU_TILING_H

#include "cpu/rows.h"

/* Rows that are contiguous in the source, up to a cache line of them, or that are all filled. */
typedef struct {
  int first, rows;
} stripe;

typedef struct {
  int64_t rows, cols, first_row, first_col;
  int64_t col_source[TM_TILE_SIDE], row_at[TM_OPERANDS][TM_TILE_SIDE];
  int stripes;
  stripe stripe[TM_TILE_SIDE];
  int64_t bands; /* words in a column's stripes */
  int lines;     /* that a column's rows lie in */
  int64_t line[TM_TILE_SIDE + 1];
  int64_t farthest_row, farthest_col;
  bool plain;   /* nothing is filled, and a word may be read from every element on */
  bool aligned; /* rows of the output start on cache lines */
} tile;

/* The largest of some offsets, or more than any if one is filled. */
static int64_t farthest(const int64_t *offsets, int64_t count) {
  int64_t most = 0;
  for (int64_t i = 0; i < count; i++) most = tm_max(most, offsets[i] & INT64_MAX / 4);
  return most;
}

static void find_stripes(tile *t, const tm_map *map, int unit) {
  const int64_t *source = t->row_at[TM_SOURCE];
  int64_t bits = tm_address(map->data[TM_OUT]);
  t->bands = t->stripes = t->lines = 0;
  for (int begin = 0, end = 1; begin < t->rows; begin = end++) {
    const int64_t step = source[begin] < 0 ? 0 : unit;
    while (end < t->rows && (end - begin) * unit < CACHE_LINE &&
           source[end] == source[end - 1] + step)
      end++;
    t->stripe[t->stripes++] = (stripe){begin, end - begin};
    t->bands += tm_ceil_div((int64_t)(end - begin) * unit, TM_WORD);
    if (!t->lines || (uint64_t)(source[begin] - t->line[t->lines - 1]) >= CACHE_LINE)
      t->line[t->lines++] = source[begin];
  }
  t->line[t->lines++] = source[t->rows - 1];
  for (int64_t row = 0; row < t->rows; row++) bits |= t->row_at[TM_OUT][row];
  t->aligned = bits % CACHE_LINE == 0;
  t->farthest_row = farthest(source, t->rows);
}

/* Whether a whole tile from that row on ends before the axis that tiles advance along does. */
static bool is_regular(const tm_cpu_job *job, int64_t first_row) {
  const tm_matrix *matrix = job->matrix;
  if (first_row < 0 || job->map->coords) return false;
  const tm_walk *walk = job->rows + matrix->tiled_axis;
  return tm_steps_left(walk, first_row * matrix->cols) * walk->below.size >=
         matrix->row_block * matrix->cols;
}

static void add_to_all(int64_t *offsets, int64_t count, int64_t by) {
  for (int64_t i = 0; i < count; i++) offsets[i] += by;
}

/* From one regular tile to another, all rows go equally far. */
static void translate_rows(tile *t, const tm_map *map, int64_t index) {
  for (int i = 0; i < TM_OPERANDS; i++) {
    if (!map->data[i]) continue;
    const int64_t by = tm_evaluate(map, map->offset[i], index) - *t->row_at[i];
    add_to_all(t->row_at[i], t->rows, by);
    if (i == TM_OUT) t->aligned &= by % CACHE_LINE == 0;
    if (i != TM_SOURCE) continue;
    add_to_all(t->line, t->lines, by);
    t->farthest_row += by;
  }
}

static void locate_rows(tile *t, const tm_cpu_job *job, int64_t first_row, int unit) {
  if (is_regular(job, t->first_row) && is_regular(job, first_row)) {
    translate_rows(t, job->map, first_row * job->matrix->cols);
  } else {
    int64_t *tables[TM_OPERANDS];
    tm_pick_tables(tables, job->map, TM_TILE_SIDE, t->row_at);
    tm_walk_offsets(job->map, job->rows, ~job->matrix->col_coords, first_row, t->rows, tables);
    find_stripes(t, job->map, unit);
  }
  t->first_row = first_row;
}

/* Keeps the tables that `t` already has. */
static void locate_tile(tile *t, const tm_cpu_job *job, int64_t item, int unit) {
  const tm_map *map = job->map;
  const int64_t col_blocks = tm_ceil_div(job->matrix->cols, job->matrix->col_block);
  const int64_t first_row = item / col_blocks * job->matrix->row_block;
  const int64_t first_col = item % col_blocks * job->matrix->col_block;
  t->rows = tm_min(job->matrix->row_block, job->matrix->rows - first_row);
  t->cols = tm_min(job->matrix->col_block, job->matrix->cols - first_col);
  if (first_row != t->first_row) locate_rows(t, job, first_row, unit);
  if (first_col != t->first_col) {
    int64_t *tables[TM_OPERANDS] = {[TM_SOURCE] = t->col_source};
    locate_columns(job, first_col, t->cols, tables);
    t->farthest_col = farthest(t->col_source, t->cols);
    t->first_col = first_col;
  }
  t->plain = t->farthest_row + t->farthest_col + TM_WORD <= map->source_end - map->data[TM_SOURCE];
}

/* Fetches the next tile's source in the source's order, in step with the work on this one. */
typedef struct {
  const char *source;
  const int64_t *near, *far; /* offsets of the columns and of their lines, the closer ones first */
  int64_t nears, fars, at;
  int64_t pace, credit; /* lines, in fixed point; the first for each byte of a band */
} lookahead;

enum { PACE_BITS = 10 };

static lookahead aim_lookahead(const tm_map *map, const tile *next, const tile *t, int unit) {
  const char *source = map->data[TM_SOURCE];
  const int64_t pace = tm_ceil_div(next->cols * next->lines << PACE_BITS,
                                   t->bands * tm_round_up(t->cols * unit, TM_WORD));
  const int64_t *col = next->col_source;
  const int64_t *line = next->line;
  if (next->cols > 1 && next->lines > 2 && col[1] - col[0] < line[1] - line[0])
    return (lookahead){source, col, line, next->cols, next->lines, .pace = pace};
  return (lookahead){source, line, col, next->lines, next->cols, .pace = pace};
}

/* Keeps up with so many bytes of a band's rows. */
TM_INLINE void look_ahead(lookahead *a, int64_t bytes) {
  a->credit += a->pace * bytes;
  int64_t count = a->credit >> PACE_BITS;
  a->credit -= count << PACE_BITS;
  while (count > 0 && a->fars) {
    const int64_t end = tm_min(a->nears, a->at + count);
    const int64_t start = *a->far;
    count -= end - a->at;
    for (int64_t i = a->at; i < end; i++) prefetch(a->source, start + a->near[i]);
    const bool done = end == a->nears;
    a->far += done;
    a->fars -= done;
    a->at = done ? 0 : end;
  }
}

#endif
