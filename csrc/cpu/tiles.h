/* The tile kernel, for transposes. Squares of one word a side are transposed in registers into a
 * buffer that stays in cache, and its rows then go to the output whole, through the arithmetic if
 * there is any. */
#ifndef TM_CPU_TILES_H
#define TM_CPU_TILES_H

#include "cpu/lines.h"

enum { ROWS_AHEAD = 4 }; /* fetching these rows of the output gained 7%, and of a residual 80% */

typedef struct {
  int64_t rows, cols, first_row, first_col;
  int64_t col_source[TM_TILE_SIDE], row_at[TM_OPERANDS][TM_TILE_SIDE];
} tile;

typedef struct {
  int64_t pitch;
  _Alignas(CACHE_LINE) char bytes[2 * TM_TILE_BYTES]; /* padding at most doubles a row */
} tile_buffer;

/* Fetches the next tile's source a few columns at a time, half while this one is loaded and half
 * while it is stored. That gained 12%. */
typedef struct {
  const char *source;
  const int64_t *col, *end;
  int64_t lines, line[TM_TILE_SIDE + 1];
} lookahead;

static void start_lookahead(lookahead *a, const tile *t, const tm_map *map, int unit) {
  const int64_t *row_source = t->row_at[TM_SOURCE];
  a->source = map->data[TM_SOURCE];
  a->col = t->col_source;
  a->end = a->col + t->cols;
  a->lines = 0;
  for (int64_t row = 0; row < t->rows; row += TM_WORD / unit)
    if (!a->lines || (uint64_t)(row_source[row] - a->line[a->lines - 1]) >= CACHE_LINE)
      a->line[a->lines++] = row_source[row];
  if (t->rows &&
      (tm_address(a->source) | a->col[0] | a->col[t->cols > 1] | row_source[0]) % CACHE_LINE)
    a->line[a->lines++] = row_source[t->rows - 1];
}

TM_INLINE void look_ahead(lookahead *a, int64_t cols) {
  const int64_t *end = a->col + tm_min(cols, a->end - a->col);
  for (const int64_t *col = a->col; col < end; col++)
    for (int64_t i = 0; i < a->lines; i++) prefetch(a->source, *col + a->line[i]);
  a->col = end;
}

/* The first (`half` 0) or second (8) halves of a and b, element by element in turn. */
#define ZIP_PICK(i, unit, half)                                                                    \
  ((half) + (i) / (2 * (unit)) * (unit) + (i) % (unit) + (i) / (unit) % 2 * TWINS * TM_WORD)
#define ZIP_PICKS(i, unit, half)                                                                   \
  ZIP_PICK(i, unit, half), ZIP_PICK((i) + 1, unit, half), ZIP_PICK((i) + 2, unit, half),           \
      ZIP_PICK((i) + 3, unit, half)
#define ZIP_WORD(unit, half)                                                                       \
  ZIP_PICKS(0, unit, half), ZIP_PICKS(4, unit, half), ZIP_PICKS(8, unit, half),                    \
      ZIP_PICKS(12, unit, half)
#if TM_VECTOR > 16
#define ZIP(a, b, unit, half) SHUFFLE(a, b, ZIP_WORD(unit, half), ZIP_WORD(unit, (half) + TM_WORD))
#else
#define ZIP(a, b, unit, half) SHUFFLE(a, b, ZIP_WORD(unit, half))
#endif

TM_INLINE void zip(twins *pair, twins a, twins b, int unit) {
  if (unit == 1) {
    pair[0] = ZIP(a, b, 1, 0), pair[1] = ZIP(a, b, 1, 8);
  } else if (unit == 2) {
    pair[0] = ZIP(a, b, 2, 0), pair[1] = ZIP(a, b, 2, 8);
  } else if (unit == 4) {
    pair[0] = ZIP(a, b, 4, 0), pair[1] = ZIP(a, b, 4, 8);
  } else {
    pair[0] = ZIP(a, b, 8, 0), pair[1] = ZIP(a, b, 8, 8);
  }
}

/* log2(lanes) perfect shuffles transpose a square. Its twin goes `gap` bytes further. */
TM_INLINE void transpose_square(char *to, int64_t pitch, int64_t gap, const char *from,
                                const int64_t *cols, int unit) {
  const int lanes = TM_WORD / unit;
  twins v[TM_WORD];
  twins next[TM_WORD];
#pragma GCC unroll 16
  for (int i = 0; i < lanes; i++) v[i] = load_twins(from + cols[i], from + cols[i + lanes]);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz((unsigned)lanes); round++) {
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; i++) zip(next + i + i, v[i], v[i + lanes / 2], unit);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++) v[i] = next[i];
  }
  if (gap == TM_WORD) {
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++) *(twins *)(to + i * pitch) = v[i];
  } else {
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++)
      for (int k = 0; k < TWINS; k++) *(word *)(to + i * pitch + k * gap) = twin(v[i], k);
  }
}

TM_INLINE void gather_elements(tile_buffer *b, const tile *t, const tm_map *map, int64_t row,
                               int64_t rows, int64_t col, int64_t cols, int unit) {
  const int64_t *row_source = t->row_at[TM_SOURCE];
  for (int64_t r = row; r < row + rows; r++) {
    for (int64_t c = col; c < col + cols; c++) {
      const int64_t address = tm_address(map->data[TM_OUT]) + t->row_at[TM_OUT][r] + c * unit;
      const char *from = (row_source[r] | t->col_source[c]) < 0
                             ? (const char *)map->fill + (address & (TM_WORD - unit))
                             : map->data[TM_SOURCE] + row_source[r] + t->col_source[c];
      memcpy(b->bytes + r * b->pitch + c * unit, from, (size_t)unit);
    }
  }
}

/* Rows that are transposed as a square if `rows` is 0, or else copied element by element. */
typedef struct {
  int16_t first, rows;
} band;

/* Rows that are contiguous in the source make squares, the last of which overlaps its neighbour. */
static int find_bands(band *bands, const tile *t, int64_t unit) {
  const int64_t *source = t->row_at[TM_SOURCE];
  const int64_t lanes = TM_WORD / unit;
  int count = 0;
  for (int64_t begin = 0, end = 1; begin < t->rows; begin = end++) {
    while (end < t->rows && source[end - 1] >= 0 && source[end] == source[end - 1] + unit) end++;
    if (end - begin < lanes || source[begin] < 0) {
      bands[count++] = (band){(int16_t)begin, (int16_t)(end - begin)};
      continue;
    }
    for (int64_t row = begin; row < end; row += lanes)
      bands[count++] = (band){(int16_t)tm_min(row, end - lanes), 0};
  }
  return count;
}

/* The last columns overlap their neighbours too. */
TM_INLINE void load_tile(tile_buffer *b, const tile *t, lookahead *next, const tm_map *map,
                         int unit) {
  const int lanes = TM_WORD / unit;
  const int64_t *row_source = t->row_at[TM_SOURCE];
  if (t->cols < lanes) {
    gather_elements(b, t, map, 0, t->rows, 0, t->cols, unit);
    return;
  }
  band bands[TM_TILE_SIDE];
  const band *end = bands + find_bands(bands, t, unit);
  const int64_t width = tm_min(t->cols, (int64_t)TWINS * lanes);
  const int64_t pitch = b->pitch;
  const char *source = map->data[TM_SOURCE];
  for (int64_t next_col = 0; next_col < t->cols; next_col += width) {
    const int64_t col = tm_min(next_col, t->cols - width);
    look_ahead(next, (width + 1) / 2);
    int64_t cols[2 * TM_WORD];
    int64_t filled = 0;
    for (int i = 0; i < lanes; i++) {
      filled |= cols[i] = t->col_source[col + i];
      filled |= cols[i + lanes] = t->col_source[col + i + width - lanes];
    }
    for (const band *at = bands; at < end; at++) {
      const int64_t row = at->first;
      if (!at->rows && filled >= 0) {
        transpose_square(b->bytes + row * pitch + col * unit, pitch, (width - lanes) * unit,
                         source + row_source[row], cols, unit);
      } else {
        gather_elements(b, t, map, row, at->rows ? at->rows : lanes, col, width, unit);
      }
    }
  }
}

/* Fetches an operand's part of a row that is stored soon after `row`. */
TM_INLINE void fetch_row(const tile *t, int operand, int64_t row, const char *at, int64_t bytes) {
  if (row + ROWS_AHEAD >= t->rows) return;
  const int64_t distance = t->row_at[operand][row + ROWS_AHEAD] - t->row_at[operand][row];
  for (int64_t done = 0; done < bytes; done += CACHE_LINE) prefetch(at, distance + done);
}

/* Returns how many rows it stored: short ones go together if they touch. */
TM_INLINE int64_t store_rows(tile_buffer *b, const tile *t, const tm_cpu_job *job, int64_t row) {
  const int64_t *row_out = t->row_at[TM_OUT];
  const int64_t line = t->cols * job->map->unit;
  int64_t rows = 1;
  while (b->pitch == line && row + rows < t->rows && rows * line < AHEAD_BYTES &&
         row_out[row + rows] == row_out[row] + rows * line)
    rows++;
  const int64_t bytes = rows * line;
  char *out = job->map->data[TM_OUT] + row_out[row] + t->first_col * job->map->unit;
  if (job->stream && (bytes >= STREAM_RUN || (tm_address(out) | bytes) % CACHE_LINE == 0)) {
    stream_bytes(out, b->bytes + row * b->pitch, bytes);
  } else {
    if (rows == 1) fetch_row(t, TM_OUT, row, out, bytes);
    copy_bytes(out, b->bytes + row * b->pitch, bytes);
  }
  return rows;
}

static void store_tile(tile_buffer *b, const tile *t, lookahead *next, const tm_cpu_job *job,
                       int unit) {
  const tm_map *map = job->map;
  int64_t stride[TM_OPERANDS];
  memcpy(stride, job->cols->stride, sizeof stride);
  stride[TM_SOURCE] = unit;
  const int64_t share = tm_ceil_div(next->end - next->col, t->rows);
  sheet s = {
      .stride = stride, .row_stride = stride, .length = t->cols, .rows = 1, .stream = job->stream};
  for (int64_t row = 0, rows = 1; row < t->rows; row += rows) {
    look_ahead(next, share * rows);
    if (!job->arithmetic) {
      rows = store_rows(b, t, job, row);
      continue;
    }
    for (int i = 0; i < TM_OPERANDS; i++) {
      if (i == TM_SOURCE || !map->data[i]) continue;
      s.first.at[i] = map->data[i] + t->row_at[i][row] + t->first_col * stride[i];
      if (stride[i] <= TM_WORD && (i != TM_OUT || !s.stream))
        fetch_row(t, i, row, s.first.at[i], t->cols * stride[i]);
    }
    s.first.at[TM_SOURCE] = b->bytes + row * b->pitch;
    (t->row_at[TM_SOURCE][row] < 0 ? zero_sheet : combine_sheet)(map, &s);
  }
}

/* Keeps the tables that `t` already has. */
static void locate_tile(tile *t, const tm_cpu_job *job, int64_t item) {
  const tm_map *map = job->map;
  const int64_t col_blocks = tm_ceil_div(job->col_count, job->col_block);
  const int64_t first_row = item / col_blocks * job->row_block;
  const int64_t first_col = item % col_blocks * job->col_block;
  t->rows = tm_min(job->row_block, job->row_count - first_row);
  t->cols = tm_min(job->col_block, job->col_count - first_col);
  int64_t *col_tables[TM_OPERANDS] = {[TM_SOURCE] = t->col_source};
  int64_t *row_tables[TM_OPERANDS];
  for (int i = 0; i < TM_OPERANDS; i++)
    row_tables[i] = i == TM_SOURCE || map->data[i] ? t->row_at[i] : NULL;
  if (first_row != t->first_row)
    tm_walk_offsets(map, job->rows, ~job->col_coords, first_row, t->rows, row_tables);
  if (first_col != t->first_col)
    tm_walk_offsets(map, job->cols, job->col_coords, first_col, t->cols, col_tables);
  t->first_row = first_row;
  t->first_col = first_col;
}

static void tiles_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_map *map = job->map;
  const int unit = job->arithmetic ? tm_dtype_size(map->dtype[TM_SOURCE]) : map->unit;
  tile tiles[2];
  tile_buffer buffer;
  /* Long rows take an odd number of cache lines, so that a column falls into many cache sets. */
  buffer.pitch = tm_min(job->col_block, job->col_count) * unit;
  if (buffer.pitch > 2L * CACHE_LINE)
    buffer.pitch = (tm_ceil_div(buffer.pitch, CACHE_LINE) | 1) * CACHE_LINE;
  for (int i = 0; i < 2; i++) tiles[i].first_row = tiles[i].first_col = -1;
  locate_tile(&tiles[begin & 1], job, begin);
  for (int64_t item = begin; item < end; item++) {
    const tile *t = &tiles[item & 1];
    tile *next = &tiles[~item & 1];
    lookahead ahead;
    if (item + 1 < end) {
      locate_tile(next, job, item + 1);
    } else {
      next->rows = next->cols = 0;
    }
    start_lookahead(&ahead, next, map, unit);
    FOR_UNIT(unit, load_tile(&buffer, t, &ahead, map, UNIT));
    store_tile(&buffer, t, &ahead, job, unit);
  }
  if (job->stream) finish_streaming();
}

#endif
