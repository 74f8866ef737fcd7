/* The tile kernel, for transposes. A tile is cut into squares of a cache line a side, so that every
 * line is loaded and stored once, whole. What is narrower than that goes in squares of a word. With
 * arithmetic, or where the output's rows alias, a row of squares passes through a buffer. */
#ifndef TM_CPU_TILES_H
#define TM_CPU_TILES_H

#include "cpu/lines.h"
#include "cpu/squares.h"
#include "cpu/tiling.h"

enum {
  DIRECT_UNIT = 8, /* squares of such elements have few lines, and are faster without a copy */
  THIN_STRIPE = 2 * TM_WORD /* bytes of a column that do not repay copying its whole line */
};

/* A stripe on its way. */
typedef struct {
  listing rows, cols;
  const tm_map *map;
  const char *fill;
  int64_t source; /* the first row's offset */
  bool plain, stream;
} crossing;

/* Loads a line from each column. Those that would pass the source's end are loaded in part. */
TM_INLINE void load_square(char *lines, const crossing *c, const int64_t *cols, int64_t count) {
  const int64_t room = c->map->source_end - c->cols.data;
  for (int64_t i = 0; i < count; i++) {
    if ((c->source | cols[i]) < 0) {
      copy_line(lines + i * CACHE_LINE, c->fill, false);
    } else if (room - cols[i] >= CACHE_LINE) {
      copy_line(lines + i * CACHE_LINE, c->cols.data + cols[i], false);
    } else {
      memcpy(lines + i * CACHE_LINE, c->cols.data + cols[i], (size_t)(room - cols[i]));
    }
  }
}

TM_INLINE void move_bands(const crossing *c, int64_t col, const char *from, const int64_t *cols,
                          lookahead *next, int unit) {
  const int64_t lanes = TM_WORD / unit;
  for (int64_t row = 0; row < c->rows.count; row += lanes) {
    if (!cols) look_ahead(next, CACHE_LINE);
    const listing band = {c->rows.data + col * unit, c->rows.at + row, lanes};
    if (c->rows.count - row < lanes) {
      transpose_band((listing){band.data, band.at, c->rows.count - row}, from + row * unit, cols,
                     unit, false);
    } else if (c->stream) {
      transpose_band(band, from + row * unit, cols, unit, true);
    } else {
      transpose_band(band, from + row * unit, cols, unit, false);
    }
  }
}

TM_INLINE void move_square(const crossing *c, int64_t col, char *lines, lookahead *next, int unit) {
  if (unit >= DIRECT_UNIT && c->plain) {
    int64_t cols[CACHE_LINE / DIRECT_UNIT]; /* stores could change the tile's own */
    for (int i = 0; i < CACHE_LINE / unit; i++) cols[i] = c->cols.at[col + i];
    look_ahead(next, tm_round_up(c->rows.count * unit, TM_WORD) * (CACHE_LINE / TM_WORD));
    move_bands(c, col, c->cols.data, cols, next, unit);
  } else {
    load_square(lines, c, c->cols.at + col, CACHE_LINE / unit);
    move_bands(c, col, lines, NULL, next, unit);
  }
}

/* Moves the columns from `col` on. Unless the tile is plain, they are fewer than a square's. */
TM_INLINE void move_words(const crossing *c, int64_t col, char *lines, lookahead *next, int unit) {
  const int64_t lanes = TM_WORD / unit;
  col = tm_max(0, tm_min(col, c->cols.count - lanes));
  const listing to = {c->rows.data + col * unit, c->rows.at, c->rows.count};
  listing from = {c->cols.data, c->cols.at + col, c->cols.count - col};
  int64_t staged[CACHE_LINE];
  if (!c->plain) {
    load_square(lines, c, from.at, from.count);
    for (int64_t i = 0; i < from.count; i++) staged[i] = i * CACHE_LINE;
    from = (listing){lines, staged, from.count};
  }
  if (from.count < lanes) {
    transpose_elements(to, from, unit);
    return;
  }
  for (corner at = {0}; at.col < from.count;) {
    look_ahead(next, TM_VECTOR);
    transpose_corners(to, from, &at, unit);
  }
}

TM_INLINE void move_stripe(const crossing *c, lookahead *next, int unit) {
  const int64_t side = CACHE_LINE / unit;
  const bool thin = c->plain && c->rows.count * unit <= THIN_STRIPE;
  _Alignas(CACHE_LINE) char lines[CACHE_LINE * CACHE_LINE];
  int64_t col = 0;
  for (; !thin && col + side <= c->cols.count; col += side) move_square(c, col, lines, next, unit);
  if (col < c->cols.count) move_words(c, col, lines, next, unit);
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
    lookahead ahead = aim_lookahead(map, next, t, unit);
    const bool stream = job->stream && t->aligned;
    const bool buffered =
        job->matrix->arithmetic || (stream && job->rows->stride[TM_OUT] % TM_ALIASING == 0);
    for (const stripe *s = t->stripe; s < t->stripe + t->stripes; s++) {
      const listing out = {map->data[TM_OUT] + t->first_col * unit, t->row_at[TM_OUT] + s->first,
                           s->rows};
      const int64_t source = t->row_at[TM_SOURCE][s->first];
      const crossing c = {
          .rows = buffered ? (listing){buffer, buffer_rows, s->rows} : out,
          .cols = {map->data[TM_SOURCE] + tm_max(source, 0), t->col_source, t->cols},
          .map = map,
          .fill = fill,
          .source = source,
          .plain = t->plain,
          .stream = stream && !buffered};
      FOR_UNIT(unit, move_stripe(&c, &ahead, UNIT));
      if (job->matrix->arithmetic) {
        combine_stripe(job, t, *s, residual_ahead(job, t, s, next), buffer, buffer_rows[1], unit);
      } else if (buffered) {
        for (int row = 0; row < s->rows; row++)
          copy_bytes(out.data + out.at[row], buffer + buffer_rows[row], t->cols * unit, true);
      }
    }
  }
  if (job->stream) finish_streaming();
}

#endif
