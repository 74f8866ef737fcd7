/* The slab kernel, for short runs and interleaves. The columns' offsets are turned once into a
 * pattern: for each word of the output, a few words of the source and the bytes to pick from each.
 * Every row then replays the pattern. */
#ifndef TM_CPU_SLABS_H
#define TM_CPU_SLABS_H

#include "cpu/copy.h"

enum {
  MAX_WORDS = 5 * TM_PATTERN_BYTES / TM_WORD / 4,
  ROW_BATCH = 128,
  MAX_LINES = 128,
  MAX_WINDOWS = 8,
  NO_PICK = 0x80
};

/* An offset into each cache line that a row touches. */
typedef struct {
  int count;
  int64_t at[MAX_LINES];
} line_list;

typedef struct {
  line_list source_lines;
  int64_t shortest; /* contiguous bytes of the output */
  bool stream;
  int64_t cols;
  int64_t source[TM_PATTERN_COLS], out[TM_PATTERN_COLS];
  int words;
  int windows; /* in every word; 0 if the columns must go one at a time */
  int64_t word_out[MAX_WORDS], window[MAX_WINDOWS][MAX_WORDS];
  word filled[MAX_WORDS], picks[MAX_WINDOWS][MAX_WORDS];
} pattern;

/* Adds the word that starts at column `col`. No window reaches past `last`. */
static bool add_word(pattern *p, const tm_map *map, int64_t col, int64_t last) {
  if (p->words == MAX_WORDS) return false;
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
    p->shortest = tm_min(p->shortest, (end - begin) * map->unit);
    for (int64_t col = begin; col < end; col += lanes)
      if (!add_word(p, map, tm_min(col, end - lanes), high - TM_WORD)) return false;
  }
  /* An odd last word is its own twin. */
  return p->words % TWINS == 0 || add_word(p, map, p->cols - lanes, high - TM_WORD);
}

/* Interleaved columns return to their lines, so a small hash table drops most repeats. */
static void list_lines(line_list *list, const int64_t *offsets, int64_t count) {
  int64_t seen[256];
  memset(seen, -1, sizeof seen);
  list->count = 0;
  for (int64_t i = 0; i < count && list->count < MAX_LINES; i++) {
    const int64_t number = offsets[i] >> 6;
    int64_t *slot = &seen[(uint64_t)number * UINT64_C(0x9e3779b97f4a7c15) >> 56];
    if (offsets[i] < 0 || *slot == number) continue;
    *slot = number;
    list->at[list->count++] = offsets[i];
  }
}

static void build_pattern(pattern *p, const tm_cpu_job *job, int64_t first) {
  int64_t *tables[TM_OPERANDS] = {[TM_OUT] = p->out, [TM_SOURCE] = p->source};
  p->cols = tm_min(job->col_block, job->col_count - first);
  p->words = p->windows = 0;
  p->shortest = INT64_MAX;
  tm_walk_offsets(job->map, job->cols, job->col_coords, first, p->cols, tables);
  if (!add_words(p, job->map)) p->windows = 0;
  list_lines(&p->source_lines, p->source, p->cols);
  p->stream = job->stream && p->windows && p->shortest >= STREAM_RUN / 2;
  for (int w = 0; p->stream && w < p->words; w++) p->stream = p->word_out[w] % TM_WORD == 0;
}

TM_INLINE void shuffle_row(const pattern *p, int windows, char *to, const char *from, bool stream) {
  const int words = p->words;
  for (int w = 0; w < words; w += TWINS) {
    twins value = *(const twins *)&p->filled[w];
    for (int k = 0; k < windows; k++)
      value |= pick_bytes(load_twins(from + p->window[k][w], from + p->window[k][w + TWINS - 1]),
                          *(const twins *)&p->picks[k][w]);
    if (stream) {
      for (int k = 0; k < TWINS; k++) stream_word(to + p->word_out[w + k], twin(value, k));
    } else {
      for (int k = 0; k < TWINS; k++) *(word *)(to + p->word_out[w + k]) = twin(value, k);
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

static void copy_row(const pattern *p, const tm_map *map, char *out, const char *source) {
  FOR_UNIT(map->unit, copy_columns(p, map, UNIT, out, source));
}

/* Replays the first `count` of the `known` rows, and fetches the lines of later ones. */
TM_INLINE void replay_rows(const pattern *p, const tm_map *map, int windows, int64_t *const *rows,
                           int64_t count, int64_t ahead) {
  char *out = map->data[TM_OUT];
  const char *source = map->data[TM_SOURCE];
  for (int64_t row = 0; row < count; row++) {
    const int64_t later = row + ahead;
    for (int i = 0; i < p->source_lines.count; i++)
      prefetch(source, rows[TM_SOURCE][later] + p->source_lines.at[i]);
    char *to = out + rows[TM_OUT][row];
    const char *from = source && rows[TM_SOURCE][row] >= 0 ? source + rows[TM_SOURCE][row] : NULL;
    if (windows && from) {
      shuffle_row(p, windows, to, from, p->stream && tm_address(to) % TM_WORD == 0);
    } else {
      copy_row(p, map, to, from);
    }
  }
}

static void replay(const pattern *p, const tm_map *map, int64_t *const *rows, int64_t count,
                   int64_t ahead) {
  switch (p->windows) {
  case 1:
    replay_rows(p, map, 1, rows, count, ahead);
    break;
  case 2:
    replay_rows(p, map, 2, rows, count, ahead);
    break;
  case 3:
    replay_rows(p, map, 3, rows, count, ahead);
    break;
  case 4:
    replay_rows(p, map, 4, rows, count, ahead);
    break;
  default:
    replay_rows(p, map, p->windows, rows, count, ahead);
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
    const int64_t ahead = tm_min(ROW_BATCH / 2, tm_ceil_div(2L * AHEAD_BYTES, p.cols * map->unit));
    for (; row < last; row += ROW_BATCH) {
      int64_t out[2 * ROW_BATCH];
      int64_t source[2 * ROW_BATCH];
      int64_t *tables[TM_OPERANDS] = {[TM_OUT] = out, [TM_SOURCE] = source};
      const int64_t known = tm_min(last - row, ROW_BATCH + ahead);
      tm_walk_offsets(map, job->rows, ~job->col_coords, row, known, tables);
      for (int64_t i = known; i < known + ahead; i++) out[i] = source[i] = 0;
      replay(&p, map, tables, tm_min(known, ROW_BATCH), ahead);
    }
  }
  if (job->stream) finish_streaming();
}

#endif
