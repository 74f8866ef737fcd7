/* The slab kernel, for short runs and interleaves. The columns' offsets are turned once into a
 * pattern: for each word of the output, a few words of the source and the bytes to pick from each.
 * Every row then replays the pattern. */
#ifndef TM_CPU_SLABS_H
#define TM_CPU_SLABS_H

#include "cpu/copy.h"

enum { MAX_WORDS = 2 * TM_PATTERN_BYTES / TM_WORD, MAX_WINDOWS = 8, NO_PICK = 0x80 };

typedef struct {
  int64_t cols;
  int64_t source[TM_PATTERN_BYTES], out[TM_PATTERN_BYTES];
  int words;
  int windows; /* in every word; 0 if the columns must go one at a time */
  int64_t word_out[MAX_WORDS], window[MAX_WINDOWS][MAX_WORDS];
  word filled[MAX_WORDS], picks[MAX_WINDOWS][MAX_WORDS];
} pattern;

/* Adds the word that starts at column `col`. No window reaches past `last`. */
static bool add_word(pattern *p, const tm_map *map, int64_t col, int64_t last) {
  const int w = p->words++;
  const int unit = map->unit;
  const int lanes = TM_WORD / unit;
  const int64_t *source = &p->source[col];
  const int64_t phase = tm_address(map->data[TM_OUT]) + p->out[col];
  unsigned pending = 0;
  p->word_out[w] = p->out[col];
  p->filled[w] = (word){0};
  for (int lane = 0; lane < lanes; lane++) {
    pending |= (unsigned)(source[lane] >= 0) << lane;
    for (int b = lane * unit; source[lane] < 0 && b < (lane + 1) * unit; b++)
      p->filled[w][b] = ((const uint8_t *)map->fill)[(phase + b) & (TM_WORD - 1)];
  }
  for (int k = 0; k < MAX_WINDOWS; k++) {
    int64_t start = last;
    for (unsigned rest = pending; rest; rest &= rest - 1)
      start = tm_min(start, source[__builtin_ctz(rest)]);
    p->window[k][w] = start;
    p->picks[k][w] = (word){0} + NO_PICK;
    if (pending && k >= p->windows) p->windows = k + 1;
    for (unsigned rest = pending; rest; rest &= rest - 1) {
      const int lane = __builtin_ctz(rest);
      if (source[lane] + unit > start + TM_WORD) continue;
      pending &= ~(1U << lane);
      for (int b = 0; b < unit; b++)
        p->picks[k][w][lane * unit + b] = (uint8_t)(source[lane] - start + b);
    }
  }
  return !pending;
}

/* A stretch of the output that is not whole words ends with one that overlaps its neighbour. */
static bool add_words(pattern *p, const tm_map *map) {
  const int lanes = TM_WORD / map->unit;
  int64_t low = INT64_MAX;
  int64_t high = 0;
  for (int64_t col = 0; col < p->cols; col++) {
    if (p->source[col] < 0) continue;
    low = tm_min(low, p->source[col]);
    high = tm_max(high, p->source[col] + map->unit);
  }
  if (high - TM_WORD < low) return false;
  for (int64_t begin = 0, end = 1; begin < p->cols; begin = end++) {
    while (end < p->cols && p->out[end] == p->out[end - 1] + map->unit) end++;
    if (end - begin < lanes) return false;
    for (int64_t col = begin; col < end; col += lanes)
      if (!add_word(p, map, tm_min(col, end - lanes), high - TM_WORD)) return false;
  }
  return true;
}

static void build_pattern(pattern *p, const tm_cpu_job *job, int64_t first) {
  int64_t *tables[TM_OPERANDS] = {[TM_OUT] = p->out, [TM_SOURCE] = p->source};
  p->cols = tm_min(job->col_block, job->col_count - first);
  p->words = p->windows = 0;
  tm_walk_offsets(job->map, &job->cols, job->col_coords, first, p->cols, tables);
  if (!add_words(p, job->map)) p->windows = 0;
}

TM_INLINE void shuffle_rows(const pattern *p, int windows, char *out, const char *source,
                            const tm_walk *rows, int64_t count) {
  const int words = p->words;
  const int64_t out_stride = rows->stride[TM_OUT];
  const int64_t source_stride = rows->stride[TM_SOURCE];
  for (int64_t row = 0; row < count; row++) {
    const char *from = source + row * source_stride;
    char *to = out + row * out_stride;
    for (int w = 0; w < words; w++) {
      word value = p->filled[w];
      for (int k = 0; k < windows; k++)
        value |= pick_bytes(*(const word *)(from + p->window[k][w]), p->picks[k][w]);
      *(word *)(to + p->word_out[w]) = value;
    }
  }
}

/* `source` is NULL for a filled row. */
TM_INLINE void copy_columns(const pattern *p, const tm_map *map, size_t unit, char *out,
                            const char *source) {
  for (int64_t col = 0; col < p->cols; col++) {
    char *to = out + p->out[col];
    const char *fill = (const char *)map->fill + (tm_address(to) & (TM_WORD - 1));
    memcpy(to, source && p->source[col] >= 0 ? source + p->source[col] : fill, unit);
  }
}

static void replay(const pattern *p, const tm_cpu_job *job, char *out, const char *source,
                   int64_t count) {
  switch (source ? p->windows : 0) {
  case 0:
    break;
  case 1:
    shuffle_rows(p, 1, out, source, &job->rows, count);
    return;
  case 2:
    shuffle_rows(p, 2, out, source, &job->rows, count);
    return;
  case 3:
    shuffle_rows(p, 3, out, source, &job->rows, count);
    return;
  case 4:
    shuffle_rows(p, 4, out, source, &job->rows, count);
    return;
  default:
    shuffle_rows(p, p->windows, out, source, &job->rows, count);
    return;
  }
  for (int64_t row = 0; row < count; row++) {
    char *to = out + row * job->rows.stride[TM_OUT];
    const char *from = source ? source + row * job->rows.stride[TM_SOURCE] : NULL;
    FOR_UNIT(job->map->unit, copy_columns(p, job->map, UNIT, to, from));
  }
}

/* Items run through the rows first, so that a task builds few patterns. */
static void slabs_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_map *map = job->map;
  const int64_t row_blocks = tm_ceil_div(job->row_count, job->row_block);
  pattern p;
  for (int64_t block = begin / row_blocks; block * row_blocks < end; block++) {
    build_pattern(&p, job, block * job->col_block);
    int64_t row = tm_max(0, begin - block * row_blocks) * job->row_block;
    const int64_t last =
        tm_min(job->row_count, tm_min(end - block * row_blocks, row_blocks) * job->row_block);
    for (int64_t count = 0; row < last; row += count) {
      const int64_t index = row * job->col_count;
      const int64_t source = tm_source_offset(map, ~job->col_coords, index);
      count = tm_min(last - row, tm_stretch(map, &job->rows, index));
      replay(&p, job, tm_operand_at(map, TM_OUT, index),
             source < 0 || !map->data[TM_SOURCE] ? NULL : map->data[TM_SOURCE] + source, count);
    }
  }
}

#endif
