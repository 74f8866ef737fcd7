/* The slab kernel, for short runs and interleaves. The columns' offsets are turned once into a
 * pattern: for each lane of the output, a few windows of the source and the bytes to pick from
 * each. Every row then replays the pattern. */
#ifndef TM_CPU_SLABS_H
#define TM_CPU_SLABS_H

#include "cpu/copy.h"

enum {
  MAX_LANES = 5 * TM_PATTERN_BYTES / LANE_BYTES / 4,
  ROW_BATCH = 128,
  MAX_LINES = 128,
  MAX_WINDOWS = TM_VECTOR == 64 ? 16 : 8
};

typedef uint8_t lane[LANE_BYTES];

typedef struct {
  int64_t cols;
  int64_t source[TM_PATTERN_COLS], out[TM_PATTERN_COLS];
  int lines;
  int64_t line[MAX_LINES]; /* an offset into each cache line that a row reads */
  /* What a row reads of each. In a copy of the row, the filler's part follows the source's. */
  tm_range read[TM_FILLER + 1];
  int64_t span;     /* where the last column ends */
  int64_t reach;    /* and the last window */
  int64_t shortest; /* contiguous bytes of the output */
  bool stream;
  int lanes;
  int windows; /* in every lane; 0 if the columns must go one at a time */
  int64_t lane_out[MAX_LANES], window[MAX_WINDOWS][MAX_LANES];
  uint64_t lane_mask[MAX_LANES]; /* the bytes that a lane stores */
  _Alignas(CACHE_LINE) lane filled[MAX_LANES], picks[MAX_WINDOWS][MAX_LANES];
} pattern;

/* Adds the lane of `count` columns from `col` on. No window starts past `last`. */
static bool add_lane(pattern *p, const tm_map *map, int64_t col, int64_t count, int64_t last) {
  if (p->lanes == MAX_LANES) return false;
  const int w = p->lanes++;
  const int64_t unit = map->unit;
  const int64_t *source = &p->source[col];
  const int64_t *out = &p->out[col];
  const int64_t phase = tm_address(map->data[TM_OUT]) + p->out[col];
  uint64_t pending = 0;
  p->lane_out[w] = p->out[col];
  p->lane_mask[w] = 0;
  memset(p->filled[w], 0, LANE_BYTES);
  for (int64_t i = 0; i < count; i++) {
    pending |= (uint64_t)(source[i] >= 0) << i;
    const int64_t place = out[i] - *out;
    p->lane_mask[w] |= ((UINT64_C(1) << unit) - 1) << place;
    for (int64_t b = place; source[i] < 0 && b < place + unit; b++)
      p->filled[w][b] = ((const uint8_t *)map->fill)[(phase + b) & (TM_WORD - 1)];
  }
  for (int k = 0; k < MAX_WINDOWS; k++) {
    int64_t start = last;
    for (uint64_t rest = pending; rest; rest &= rest - 1)
      start = tm_min(start, source[__builtin_ctzll(rest)]);
    p->window[k][w] = start;
    memset(p->picks[k][w], NO_PICK, LANE_BYTES);
    if (pending && k >= p->windows) p->windows = k + 1;
    for (uint64_t rest = pending; rest; rest &= rest - 1) {
      const int64_t i = __builtin_ctzll(rest);
      if (source[i] + unit > start + LANE_BYTES) continue;
      pending &= ~(UINT64_C(1) << i);
      for (int64_t b = 0; b < unit; b++)
        p->picks[k][w][out[i] - *out + b] = (uint8_t)(source[i] - start + b);
    }
  }
  return !pending;
}

/* A lane that is stored under a mask also takes the later columns within its reach. */
static int64_t end_of_sparse_lane(const pattern *p, const tm_map *map, int64_t begin, int64_t end) {
  while (end < p->cols && p->out[end] > p->out[end - 1] &&
         p->out[end] + map->unit <= p->out[begin] + LANE_BYTES)
    end++;
  return end;
}

/* A stretch of the output that is not whole lanes ends with one that overlaps its neighbour. */
static bool add_lanes(pattern *p, const tm_map *map) {
  const int64_t side = LANE_BYTES / map->unit;
  if (!p->span) return false;
  const int64_t last = tm_max(0, p->span - LANE_BYTES);
  p->reach = last + LANE_BYTES;
  int64_t count = 0;
  for (int64_t begin = 0, end = 1; begin < p->cols; begin = end++) {
    while (end < p->cols && p->out[end] == p->out[end - 1] + map->unit) end++;
    count = tm_min(side, end - begin);
    p->shortest = tm_min(p->shortest, (end - begin) * map->unit);
    if (p->shortest < LANE_BYTES && !HAS_MASKS) return false;
    if (count < side) {
      end = end_of_sparse_lane(p, map, begin, end);
      count = end - begin;
    }
    for (int64_t col = begin; col < end; col += side)
      if (!add_lane(p, map, tm_min(col, end - count), count, last)) return false;
  }
  /* An odd last lane is its own twin. */
  return p->lanes % TWINS == 0 || add_lane(p, map, p->cols - count, count, last);
}

/* Interleaved columns return to their lines, so a small hash table drops most repeats. */
static void list_lines(pattern *p) {
  int64_t seen[256];
  memset(seen, -1, sizeof seen);
  p->lines = 0;
  for (int64_t i = 0; i < p->cols && p->lines < MAX_LINES; i++) {
    const int64_t number = p->source[i] >> 6;
    int64_t *slot = &seen[(uint64_t)number * UINT64_C(0x9e3779b97f4a7c15) >> 56];
    if (p->source[i] < 0 || *slot == number) continue;
    *slot = number;
    p->line[p->lines++] = p->source[i];
  }
}

/* Finds what a row reads, and points filled columns at the filler's offsets, if there are any. */
static void measure_row(pattern *p, const int64_t *filler, int unit) {
  p->span = 0;
  for (int64_t col = 0; col < p->cols; col++)
    if (p->source[col] >= 0) p->span = tm_max(p->span, p->source[col] + unit);
  p->read[TM_SOURCE] = (tm_range){0, p->span};
  if (!filler) return;
  tm_range *read = &p->read[TM_FILLER];
  *read = (tm_range){TM_FILLED, 0};
  for (int64_t col = 0; col < p->cols; col++) {
    if (p->source[col] >= 0) continue;
    if (read->begin < 0) read->begin = filler[col]; /* the first has every index at its lowest */
    read->end = tm_max(read->end, filler[col] + unit);
    p->source[col] = p->span + filler[col] - read->begin;
  }
  p->span += read->end - read->begin;
}

static void build_pattern(pattern *p, const tm_cpu_job *job, int64_t first) {
  int64_t filler[TM_PATTERN_COLS];
  int64_t *tables[TM_OPERANDS] = {p->out, p->source, job->map->data[TM_FILLER] ? filler : NULL};
  p->cols = tm_min(job->matrix->col_block, job->matrix->cols - first);
  p->lanes = p->windows = 0;
  p->shortest = INT64_MAX;
  tm_walk_offsets(job->map, job->cols, job->matrix->col_coords, first, p->cols, tables);
  list_lines(p);
  measure_row(p, tables[TM_FILLER], job->map->unit);
  if (!add_lanes(p, job->map)) p->windows = 0;
  p->stream = job->stream && !job->matrix->in_place && p->windows && p->shortest >= STREAM_RUN / 2;
  for (int w = 0; p->stream && w < p->lanes; w++) p->stream = p->lane_out[w] % TM_WORD == 0;
}

TM_INLINE void shuffle_row(const pattern *p, int windows, char *to, const char *from, bool stream,
                           bool whole) {
  const int lanes = p->lanes;
  for (int w = 0; w < lanes; w += TWINS) {
    vector value = *(const vector *)p->filled[w];
    for (int k = 0; k < windows; k++)
      value =
          pick_bytes(value, load_lanes(from, &p->window[k][w]), *(const vector *)p->picks[k][w]);
    if (whole) {
      store_lanes(to, &p->lane_out[w], value, stream);
    } else {
      store_masked(to + p->lane_out[w], value, p->lane_mask[w]);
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

/* Some rows: their offsets, followed by those of `ahead` more to fetch, and where to read them. */
typedef struct {
  int64_t count, ahead;
  int64_t out[2 * ROW_BATCH], source[2 * ROW_BATCH], filler[2 * ROW_BATCH];
  const char *from, *end;
  const int64_t *at; /* from there */
} batch;

TM_INLINE void replay_rows(const pattern *p, const tm_map *map, int windows, const batch *b) {
  char *out = map->data[TM_OUT];
  const char *source = map->data[TM_SOURCE];
  const int64_t last = windows ? b->end - b->from - p->reach : -1;
  for (int64_t row = 0; row < b->count; row++) {
    const int64_t later = b->source[row + b->ahead];
    for (int i = 0; i < p->lines; i++) prefetch(source, later + p->line[i]);
    char *to = out + b->out[row];
    const int64_t at = b->at[row];
    if (at < 0 || at > last) {
      copy_row(p, map, to, source && at >= 0 ? b->from + at : NULL);
    } else if (p->stream && tm_address(to) % TM_WORD == 0) {
      shuffle_row(p, windows, to, b->from + at, true, true);
    } else {
      shuffle_row(p, windows, to, b->from + at, false, !HAS_MASKS || p->shortest >= LANE_BYTES);
    }
  }
}

static void replay(const pattern *p, const tm_map *map, const batch *b) {
  switch (p->windows) {
  case 1:
    replay_rows(p, map, 1, b);
    break;
  case 2:
    replay_rows(p, map, 2, b);
    break;
  case 3:
    replay_rows(p, map, 3, b);
    break;
  case 4:
    replay_rows(p, map, 4, b);
    break;
  default:
    replay_rows(p, map, p->windows, b);
  }
}

static void hold_rows(char *held, const pattern *p, const tm_map *map, const batch *b) {
  const int64_t own = p->read[TM_SOURCE].end;
  for (int64_t i = 0; i < b->count; i++)
    copy_bytes(held + b->at[i], map->data[TM_SOURCE] + b->source[i], own, false);
  if (!map->data[TM_FILLER]) return;
  const char *filler = map->data[TM_FILLER] + p->read[TM_FILLER].begin;
  for (int64_t i = 0; i < b->count; i++) {
    fetch_bytes(filler, b->filler[i + b->ahead], p->span - own);
    copy_bytes(held + b->at[i] + own, filler + b->filler[i], p->span - own, false);
  }
}

/* In place the rows are read from a copy. */
static void replay_range(const pattern *p, const tm_cpu_job *job, int64_t row, int64_t last) {
  const tm_map *map = job->map;
  const bool in_place = job->matrix->in_place;
  const int64_t pitch = tm_round_up(p->span + 1, CACHE_LINE);
  const int64_t most = in_place ? tm_min(ROW_BATCH, TM_HELD_BYTES / pitch) : ROW_BATCH;
  _Alignas(CACHE_LINE) char held[TM_HELD_BYTES];
  int64_t held_at[ROW_BATCH];
  for (int64_t i = 0; in_place && i < most; i++) held_at[i] = i * pitch;
  batch b;
  b.ahead = tm_min(ROW_BATCH / 2, tm_ceil_div(TM_AHEAD_BYTES, p->cols * map->unit));
  b.from = in_place ? held : map->data[TM_SOURCE];
  b.end = in_place ? held + TM_HELD_BYTES : map->source_end;
  b.at = in_place ? held_at : b.source;
  for (; row < last; row += most) {
    int64_t *tables[TM_OPERANDS] = {b.out, b.source, map->data[TM_FILLER] ? b.filler : NULL};
    const int64_t known = tm_min(last - row, most + b.ahead);
    b.count = tm_min(known, most);
    tm_walk_offsets(map, job->rows, ~job->matrix->col_coords, row, known, tables);
    for (int64_t i = known; i < known + b.ahead; i++) b.source[i] = b.filler[i] = 0;
    if (in_place) hold_rows(held, p, map, &b);
    replay(p, map, &b);
  }
}

/* Items run through the rows first, so that a task builds few patterns. */
static void slabs_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const int64_t row_blocks = tm_ceil_div(job->matrix->rows, job->matrix->row_block);
  pattern p;
  for (int64_t block = begin / row_blocks; block * row_blocks < end; block++) {
    build_pattern(&p, job, block * job->matrix->col_block);
    const int64_t last = tm_min(end - block * row_blocks, row_blocks) * job->matrix->row_block;
    replay_range(&p, job, tm_max(0, begin - block * row_blocks) * job->matrix->row_block,
                 tm_min(job->matrix->rows, last));
  }
  if (job->stream) finish_streaming();
}

#endif
