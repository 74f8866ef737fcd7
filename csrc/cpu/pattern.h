/* The pattern of a slab's columns: for each register of the output, a few windows of the source and
 * the bytes to pick from each. */
#ifndef TM_CPU_PATTERN_H
#define TM_CPU_PATTERN_H

#include "cpu/copy.h"

enum {
  MAX_REGISTERS = 2 * TM_PATTERN_BYTES / TM_VECTOR,
  MAX_WINDOWS = (80 << 10) / TM_VECTOR,
  MAX_LINES = 256
};

/* Where a register's lanes go. Its windows follow those of the one before. */
typedef struct {
  int64_t out[TWINS];
  uint64_t mask; /* the bytes that it stores */
  int windows_end, lines_end;
} outlet;

typedef struct {
  int64_t cols;
  int64_t source[TM_PATTERN_COLS], out[TM_PATTERN_COLS];
  int lines;
  int64_t
      line[MAX_LINES]; /* an offset into each cache line that a row reads, unless a scout fetches */
  int64_t own;         /* bytes that a row spans in the source */
  tm_range filler;     /* and in the filler, whose part follows in a copy of the row */
  int64_t span;        /* of both */
  int64_t shortest;    /* contiguous bytes of the output */
  bool stream;
  int registers; /* 0 if the columns must go one at a time */
  int lanes, windows;
  outlet outlet[MAX_REGISTERS];
  int64_t window[MAX_WINDOWS][TWINS];
  _Alignas(CACHE_LINE) vector filled[MAX_REGISTERS], picks[MAX_WINDOWS];
} pattern;

/* Marks the bytes that a lane stores, and returns the columns that have a source. */
static uint64_t start_lane(pattern *p, const tm_map *map, int64_t col, int64_t count) {
  const int twin = p->lanes % TWINS;
  outlet *o = &p->outlet[p->lanes / TWINS];
  char *filled = (char *)&p->filled[p->lanes / TWINS] + (ptrdiff_t)twin * LANE_BYTES;
  const int64_t phase = tm_address(map->data[TM_OUT]) + p->out[col];
  uint64_t pending = 0;
  o->out[twin] = p->out[col];
  o->mask = 0;
  memset(filled, 0, LANE_BYTES);
  for (int64_t i = 0; i < count; i++) {
    const int64_t place = p->out[col + i] - p->out[col];
    pending |= (uint64_t)(p->source[col + i] >= 0) << i;
    o->mask |= first_bytes(map->unit) << place;
    for (int64_t b = place; p->source[col + i] < 0 && b < place + map->unit; b++)
      filled[b] = ((const char *)map->fill)[(phase + b) & (TM_WORD - 1)];
  }
  return pending;
}

/* Adds the lane of `count` columns from `col` on. No window ends past the span, if it can help. */
static bool add_lane(pattern *p, const tm_map *map, int64_t col, int64_t count) {
  if (p->lanes == MAX_REGISTERS * TWINS) return false;
  const int twin = p->lanes % TWINS;
  const int r = p->lanes / TWINS;
  const int64_t *source = &p->source[col];
  uint64_t pending = start_lane(p, map, col, count);
  for (int k = r ? p->outlet[r - 1].windows_end : 0; pending; k++) {
    if (k == MAX_WINDOWS) return false;
    if (k == p->windows) {
      memset(p->window[k], 0, sizeof *p->window);
      memset(&p->picks[p->windows++], NO_PICK, TM_VECTOR);
    }
    int64_t start = tm_max(0, p->span - LANE_BYTES);
    for (uint64_t rest = pending; rest; rest &= rest - 1)
      start = tm_min(start, source[__builtin_ctzll(rest)]);
    p->window[k][twin] = start;
    char *picks = (char *)&p->picks[k] + (ptrdiff_t)twin * LANE_BYTES;
    for (uint64_t rest = pending; rest; rest &= rest - 1) {
      const int64_t i = __builtin_ctzll(rest);
      if (source[i] + map->unit > start + LANE_BYTES) continue;
      pending &= ~(UINT64_C(1) << i);
      for (int64_t b = 0; b < map->unit; b++)
        picks[p->out[col + i] - p->out[col] + b] = (char)(source[i] - start + b);
    }
  }
  p->outlet[r].windows_end = p->windows;
  p->lanes++;
  return true;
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
      if (!add_lane(p, map, tm_min(col, end - count), count)) return false;
  }
  /* An odd last lane is its own twin. */
  return p->lanes % TWINS == 0 || add_lane(p, map, p->cols - count, count);
}

/* Lists them in the source's order. Interleaved columns return to their lines, so a small hash
 * table drops most repeats early. */
static void list_lines(pattern *p) {
  int64_t seen[256];
  memset(seen, -1, sizeof seen);
  for (int64_t i = 0; i < p->cols && p->lines < MAX_LINES; i++) {
    const int64_t number = p->source[i] >> 6;
    int64_t *slot = &seen[(uint64_t)number * UINT64_C(0x9e3779b97f4a7c15) >> 56];
    if (p->source[i] < 0 || *slot == number) continue;
    *slot = number;
    int place = p->lines++;
    for (; place > 0 && p->line[place - 1] > p->source[i]; place--)
      p->line[place] = p->line[place - 1];
    p->line[place] = p->source[i];
  }
}

/* Finds what a row reads, and points filled columns at the filler's offsets, if there are any. */
static void measure_row(pattern *p, const int64_t *filler, int unit) {
  p->own = 0;
  for (int64_t col = 0; col < p->cols; col++)
    if (p->source[col] >= 0) p->own = tm_max(p->own, p->source[col] + unit);
  p->filler = (tm_range){0, 0};
  for (int64_t col = 0; filler && col < p->cols; col++) {
    if (p->source[col] >= 0) continue;
    if (!p->filler.end) p->filler.begin = filler[col]; /* the first has every index at its lowest */
    p->filler.end = tm_max(p->filler.end, filler[col] + unit);
    p->source[col] = p->own + filler[col] - p->filler.begin;
  }
  p->span = p->own + p->filler.end - p->filler.begin;
}

static void build_pattern(pattern *p, const tm_cpu_job *job, int64_t first) {
  int64_t filler[TM_PATTERN_COLS];
  int64_t *tables[TM_OPERANDS] = {p->out, p->source, job->map->data[TM_FILLER] ? filler : NULL};
  p->cols = tm_min(job->matrix->col_block, job->matrix->cols - first);
  p->lines = p->lanes = p->windows = 0;
  p->shortest = INT64_MAX;
  tm_walk_offsets(job->map, job->cols, job->matrix->col_coords, first, p->cols, tables);
  if (!job->window && !job->cached) list_lines(p);
  measure_row(p, tables[TM_FILLER], job->map->unit);
  p->registers = add_lanes(p, job->map) ? p->lanes / TWINS : 0;
  p->stream = job->stream && !job->matrix->in_place && p->shortest >= STREAM_RUN / 2;
  for (int r = 0; r < p->registers; r++) {
    p->outlet[r].lines_end = (r + 1) * p->lines / p->registers;
    for (int twin = 0; twin < TWINS; twin++) p->stream &= p->outlet[r].out[twin] % TM_WORD == 0;
  }
}

#endif
