/* The tile kernel, for transposes. Squares of one word a side are transposed in registers into a
 * buffer that stays in cache, and its rows then go to the output whole, through the arithmetic if
 * there is any. */
#ifndef TM_CPU_TILES_H
#define TM_CPU_TILES_H

#include "cpu/lines.h"

typedef struct {
  int64_t rows, cols, pitch;
  int64_t col_source[TM_TILE_SIDE], row_at[TM_OPERANDS][TM_TILE_SIDE];
  _Alignas(CACHE_LINE) char buffer[TM_TILE_BYTES + TM_TILE_SIDE * CACHE_LINE];
} tile;

/* The first (`half` 0) or second (8) halves of a and b, element by element in turn. */
#define ZIP_PICK(i, unit, half)                                                                    \
  ((half) + (i) / (2 * (unit)) * (unit) + (i) % (unit) + (i) / (unit) % 2 * TM_WORD)
#define ZIP_PICKS(i, unit, half)                                                                   \
  ZIP_PICK(i, unit, half), ZIP_PICK((i) + 1, unit, half), ZIP_PICK((i) + 2, unit, half),           \
      ZIP_PICK((i) + 3, unit, half)
#define ZIP(a, b, unit, half)                                                                      \
  SHUFFLE(a, b, ZIP_PICKS(0, unit, half), ZIP_PICKS(4, unit, half), ZIP_PICKS(8, unit, half),      \
          ZIP_PICKS(12, unit, half))

TM_INLINE void zip(word *pair, word a, word b, int unit) {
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

/* log2(lanes) perfect shuffles transpose a square. */
TM_INLINE void transpose_square(char *to, int64_t pitch, const char *from, const int64_t *cols,
                                int unit) {
  const int lanes = TM_WORD / unit;
  word v[TM_WORD];
  word next[TM_WORD];
#pragma GCC unroll 16
  for (int i = 0; i < lanes; i++) v[i] = *(const word *)(from + cols[i]);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz((unsigned)lanes); round++) {
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; i++) zip(next + i + i, v[i], v[i + lanes / 2], unit);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++) v[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < lanes; i++) *(word *)(to + i * pitch) = v[i];
}

TM_INLINE void gather_elements(tile *t, const tm_map *map, int64_t row, int64_t rows, int64_t col,
                               int64_t cols, int unit) {
  const int64_t *row_source = t->row_at[TM_SOURCE];
  for (int64_t r = row; r < row + rows; r++) {
    for (int64_t c = col; c < col + cols; c++) {
      const int64_t address = tm_address(map->data[TM_OUT]) + t->row_at[TM_OUT][r] + c * unit;
      const char *from = (row_source[r] | t->col_source[c]) < 0
                             ? (const char *)map->fill + (address & (TM_WORD - unit))
                             : map->data[TM_SOURCE] + row_source[r] + t->col_source[c];
      memcpy(t->buffer + r * t->pitch + c * unit, from, (size_t)unit);
    }
  }
}

/* The last square of each side overlaps its neighbour. */
TM_INLINE void load_tile(tile *t, const tm_map *map, int unit) {
  const int lanes = TM_WORD / unit;
  const int64_t *row_source = t->row_at[TM_SOURCE];
  if (t->rows < lanes || t->cols < lanes) {
    gather_elements(t, map, 0, t->rows, 0, t->cols, unit);
    return;
  }
  bool contiguous[TM_TILE_SIDE];
  for (int64_t square = 0; square * lanes < t->rows; square++) {
    const int64_t *first = &row_source[tm_min(square * lanes, t->rows - lanes)];
    contiguous[square] = first[0] >= 0;
    for (int64_t i = 1; i < lanes; i++) contiguous[square] &= first[i] == first[0] + i * unit;
  }
  for (int64_t next_col = 0; next_col < t->cols; next_col += lanes) {
    const int64_t col = tm_min(next_col, t->cols - lanes);
    int64_t cols[TM_WORD];
    int64_t filled = 0;
    for (int i = 0; i < lanes; i++) filled |= cols[i] = t->col_source[col + i];
    for (int64_t square = 0; square * lanes < t->rows; square++) {
      const int64_t row = tm_min(square * lanes, t->rows - lanes);
      if (contiguous[square] && filled >= 0) {
        transpose_square(t->buffer + row * t->pitch + col * unit, t->pitch,
                         map->data[TM_SOURCE] + row_source[row], cols, unit);
      } else {
        gather_elements(t, map, row, lanes, col, lanes, unit);
      }
    }
  }
}

static void store_tile(tile *t, const tm_cpu_job *job, int64_t first_col, int unit) {
  static const int64_t no_strides[TM_OPERANDS] = {0};
  const tm_map *map = job->map;
  int64_t stride[TM_OPERANDS];
  memcpy(stride, job->cols.stride, sizeof stride);
  stride[TM_SOURCE] = unit;
  for (int64_t row = 0; row < t->rows; row++) {
    char *from = t->buffer + row * t->pitch;
    if (!job->arithmetic) {
      char *out = map->data[TM_OUT] + t->row_at[TM_OUT][row] + first_col * unit;
      if (job->stream && !((tm_address(out) | t->cols * unit) & (CACHE_LINE - 1))) {
        stream_bytes(out, from, t->cols * unit);
      } else {
        copy_bytes(out, from, t->cols * unit);
      }
      continue;
    }
    sheet s = {.stride = stride, .row_stride = no_strides, .length = t->cols, .rows = 1};
    for (int i = 0; i < TM_OPERANDS; i++) {
      if (i == TM_SOURCE || !map->data[i]) continue;
      s.first.at[i] = map->data[i] + t->row_at[i][row] + first_col * stride[i];
    }
    s.first.at[TM_SOURCE] = from;
    (t->row_at[TM_SOURCE][row] < 0 ? zero_sheet : combine_sheet)(map, &s);
  }
}

static void tiles_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_map *map = job->map;
  const int unit = job->arithmetic ? tm_dtype_size(map->dtype[TM_SOURCE]) : map->unit;
  const int64_t col_blocks = tm_ceil_div(job->col_count, job->col_block);
  tile t;
  int64_t *col_tables[TM_OPERANDS] = {[TM_SOURCE] = t.col_source};
  int64_t *row_tables[TM_OPERANDS];
  for (int i = 0; i < TM_OPERANDS; i++)
    row_tables[i] = i == TM_SOURCE || map->data[i] ? t.row_at[i] : NULL;
  /* An odd number of cache lines, so that a column of the buffer falls into many cache sets. */
  t.pitch = (tm_ceil_div(job->col_block * unit, CACHE_LINE) | 1) * CACHE_LINE;
  for (int64_t item = begin; item < end; item++) {
    const int64_t first_row = item / col_blocks * job->row_block;
    const int64_t first_col = item % col_blocks * job->col_block;
    t.rows = tm_min(job->row_block, job->row_count - first_row);
    t.cols = tm_min(job->col_block, job->col_count - first_col);
    if (item == begin || first_col == 0)
      tm_walk_offsets(map, &job->rows, ~job->col_coords, first_row, t.rows, row_tables);
    if (item == begin || col_blocks > 1)
      tm_walk_offsets(map, &job->cols, job->col_coords, first_col, t.cols, col_tables);
    FOR_UNIT(unit, load_tile(&t, map, UNIT));
    store_tile(&t, job, first_col, unit);
  }
  if (job->stream) finish_streaming();
}

#endif
