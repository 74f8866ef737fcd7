/* The tile kernel, for transposes. A tile is cut into squares of a cache line a side, so that every
 * line is loaded and stored once, whole. With arithmetic, or where the output's rows alias, a row
 * of squares passes through a buffer. */
#ifndef TM_CPU_TILES_H
#define TM_CPU_TILES_H

#include "cpu/lines.h"
#include "cpu/squares.h"

/* Rows that are a multiple of this apart stream 1.5 times as fast whole as a line of each in turn.
 * Others lose up to a quarter. */
enum { ALIASING = 1024 };

/* Rows that are contiguous in the source, up to a cache line of them, or that are all filled. */
typedef struct {
  int first, rows;
} stripe;

typedef struct {
  int64_t rows, cols, first_row, first_col;
  int64_t col_source[TM_TILE_SIDE], row_at[TM_OPERANDS][TM_TILE_SIDE];
  int stripes;
  stripe stripe[TM_TILE_SIDE];
  int lines; /* that a column's rows lie in */
  int64_t line[TM_TILE_SIDE + 1];
  bool aligned; /* rows of the output start on cache lines */
} tile;

/* Fetches the next tile's source in the source's order, a few lines for each band of this one. */
typedef struct {
  const char *source;
  const tile *tile;
  int64_t col, line;
} lookahead;

TM_INLINE void look_ahead(lookahead *a, int64_t count) {
  const tile *t = a->tile;
  while (count > 0 && a->col < t->cols) {
    const int64_t end = tm_min(t->lines, a->line + count);
    const int64_t start = t->col_source[a->col];
    count -= end - a->line;
    for (int64_t i = a->line; i < end; i++) prefetch(a->source, start + t->line[i]);
    a->col += end == t->lines;
    a->line = end == t->lines ? 0 : end;
  }
}

/* Loads a line from each column. Those that would pass the source's end are loaded in part. */
TM_INLINE void load_square(char *lines, const tm_map *map, int64_t row, const int64_t *cols,
                           int64_t count, const char *fill) {
  const int64_t room = map->source_end - map->data[TM_SOURCE] - row;
  for (int64_t i = 0; i < count; i++) {
    if ((row | cols[i]) < 0) {
      copy_line(lines + i * CACHE_LINE, fill, false);
    } else if (room - cols[i] >= CACHE_LINE) {
      copy_line(lines + i * CACHE_LINE, map->data[TM_SOURCE] + row + cols[i], false);
    } else {
      memcpy(lines + i * CACHE_LINE, map->data[TM_SOURCE] + row + cols[i],
             (size_t)(room - cols[i]));
    }
  }
}

/* Where a stripe's rows go. */
typedef struct {
  char *data;
  const int64_t *offsets;
  bool stream;
} target;

TM_INLINE void move_stripe(target to, const tile *t, stripe s, lookahead *next, int64_t share,
                           const tm_map *map, const char *fill, int unit) {
  const int64_t side = CACHE_LINE / unit;
  const int64_t lanes = TM_WORD / unit;
  _Alignas(CACHE_LINE) char lines[CACHE_LINE * CACHE_LINE];
  for (int64_t col = 0; col < t->cols; col += side) {
    const int64_t cols = tm_min(side, t->cols - col);
    load_square(lines, map, t->row_at[TM_SOURCE][s.first], t->col_source + col, cols, fill);
    for (int64_t row = 0; row < s.rows; row += lanes) {
      look_ahead(next, share);
      char *out = to.data + col * unit;
      const char *from = lines + row * unit;
      if (cols < side || s.rows - row < lanes) {
        transpose_band(out, to.offsets + row, s.rows - row, cols * unit, from, unit, false);
      } else if (to.stream) {
        transpose_band(out, to.offsets + row, lanes, CACHE_LINE, from, unit, true);
      } else {
        transpose_band(out, to.offsets + row, lanes, CACHE_LINE, from, unit, false);
      }
    }
  }
}

static void combine_stripe(const tm_cpu_job *job, const tile *t, stripe s, int64_t ahead,
                           char *buffer, int64_t pitch, int unit) {
  const tm_map *map = job->map;
  int64_t stride[TM_OPERANDS];
  int64_t row_stride[TM_OPERANDS];
  memcpy(stride, job->cols->stride, sizeof stride);
  memcpy(row_stride, job->rows->stride, sizeof row_stride);
  stride[TM_SOURCE] = unit;
  row_stride[TM_SOURCE] = pitch;
  sheet rows = {.stride = stride,
                .row_stride = row_stride,
                .length = t->cols,
                .stream = job->stream && t->aligned};
  for (int64_t row = s.first; row < s.first + s.rows; row += rows.rows) {
    rows.rows = tm_min(s.first + s.rows - row,
                       tm_steps_left(job->rows, (t->first_row + row) * job->matrix->cols));
    for (int i = 0; i < TM_OPERANDS; i++)
      if (i != TM_SOURCE && map->data[i])
        rows.first.at[i] = map->data[i] + t->row_at[i][row] + t->first_col * stride[i];
    rows.first.at[TM_SOURCE] = buffer + (row - s.first) * pitch;
    rows.ahead[TM_RESIDUAL] = ahead;
    (t->row_at[TM_SOURCE][row] < 0 ? zero_sheet : combine_sheet)(map, &rows);
  }
}

/* From a stripe's residual to the next one's. */
static int64_t residual_ahead(const tm_cpu_job *job, const tile *t, const stripe *s,
                              const tile *next) {
  const int64_t *at = t->row_at[TM_RESIDUAL];
  if (!job->map->data[TM_RESIDUAL]) return 0;
  if (s + 1 < t->stripe + t->stripes) return at[s[1].first] - at[s->first];
  if (!next->cols) return 0;
  return *next->row_at[TM_RESIDUAL] - at[s->first] +
         (next->first_col - t->first_col) * job->cols->stride[TM_RESIDUAL];
}

static void find_stripes(tile *t, const tm_map *map, int unit) {
  const int64_t *source = t->row_at[TM_SOURCE];
  int64_t bits = tm_address(map->data[TM_OUT]);
  t->stripes = t->lines = 0;
  for (int begin = 0, end = 1; begin < t->rows; begin = end++) {
    const int64_t step = source[begin] < 0 ? 0 : unit;
    while (end < t->rows && (end - begin) * unit < CACHE_LINE &&
           source[end] == source[end - 1] + step)
      end++;
    t->stripe[t->stripes++] = (stripe){begin, end - begin};
    if (!t->lines || (uint64_t)(source[begin] - t->line[t->lines - 1]) >= CACHE_LINE)
      t->line[t->lines++] = source[begin];
  }
  t->line[t->lines++] = source[t->rows - 1];
  for (int64_t row = 0; row < t->rows; row++) bits |= t->row_at[TM_OUT][row];
  t->aligned = bits % CACHE_LINE == 0;
}

/* Keeps the tables that `t` already has. */
static void locate_tile(tile *t, const tm_cpu_job *job, int64_t item, int unit) {
  const tm_map *map = job->map;
  const int64_t col_blocks = tm_ceil_div(job->matrix->cols, job->matrix->col_block);
  const int64_t first_row = item / col_blocks * job->matrix->row_block;
  const int64_t first_col = item % col_blocks * job->matrix->col_block;
  t->rows = tm_min(job->matrix->row_block, job->matrix->rows - first_row);
  t->cols = tm_min(job->matrix->col_block, job->matrix->cols - first_col);
  int64_t *col_tables[TM_OPERANDS] = {[TM_SOURCE] = t->col_source};
  int64_t *row_tables[TM_OPERANDS];
  tm_pick_tables(row_tables, map, TM_TILE_SIDE, t->row_at);
  if (first_row != t->first_row) {
    tm_walk_offsets(map, job->rows, ~job->matrix->col_coords, first_row, t->rows, row_tables);
    find_stripes(t, map, unit);
  }
  if (first_col != t->first_col)
    tm_walk_offsets(map, job->cols, job->matrix->col_coords, first_col, t->cols, col_tables);
  t->first_row = first_row;
  t->first_col = first_col;
}

static void tiles_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_map *map = job->map;
  const int unit = job->matrix->unit;
  tile tiles[2];
  fill_block block;
  make_fill(&block, map);
  const char *fill = fill_at(&block, map->data[TM_OUT]);
  /* Rows take an odd number of cache lines, so that a column falls into many cache sets. */
  _Alignas(CACHE_LINE) char buffer[CACHE_LINE * (TM_TILE_SIDE + 2 * CACHE_LINE)];
  int64_t buffer_rows[CACHE_LINE];
  for (int64_t i = 0; i < CACHE_LINE / unit; i++)
    buffer_rows[i] = i * (tm_ceil_div(job->matrix->col_block * unit, CACHE_LINE) | 1) * CACHE_LINE;
  for (int i = 0; i < 2; i++) tiles[i].first_row = tiles[i].first_col = -1;
  locate_tile(&tiles[begin & 1], job, begin, unit);
  for (int64_t item = begin; item < end; item++) {
    const tile *t = &tiles[item & 1];
    tile *next = &tiles[~item & 1];
    if (item + 1 < end) {
      locate_tile(next, job, item + 1, unit);
    } else {
      next->cols = next->lines = 0;
    }
    lookahead ahead = {map->data[TM_SOURCE], next, 0, 0};
    const int64_t bands =
        tm_ceil_div(t->rows * unit, TM_WORD) * tm_ceil_div(t->cols * unit, CACHE_LINE);
    const int64_t share = tm_ceil_div(next->cols * next->lines, bands);
    for (const stripe *s = t->stripe; s < t->stripe + t->stripes; s++) {
      const target out = {map->data[TM_OUT] + t->first_col * unit, t->row_at[TM_OUT] + s->first,
                          job->stream && t->aligned};
      const bool buffered =
          job->matrix->arithmetic || (out.stream && job->rows->stride[TM_OUT] % ALIASING == 0);
      const target to = buffered ? (target){buffer, buffer_rows, false} : out;
      FOR_UNIT(unit, move_stripe(to, t, *s, &ahead, share, map, fill, UNIT));
      if (job->matrix->arithmetic) {
        combine_stripe(job, t, *s, residual_ahead(job, t, s, next), buffer, buffer_rows[1], unit);
      } else if (buffered) {
        for (int row = 0; row < s->rows; row++)
          copy_bytes(out.data + out.offsets[row], buffer + buffer_rows[row], t->cols * unit, true);
      }
    }
  }
  if (job->stream) finish_streaming();
}

#endif
