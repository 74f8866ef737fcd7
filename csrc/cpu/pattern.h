/* The pattern of a slab's columns: for each outlet, which is a register or two of the output, a few
 * windows of the source and the bytes to pick from each. */
#ifndef TM_CPU_PATTERN_H
#define TM_CPU_PATTERN_H

#include "cpu/rows.h"

enum {
  OUTLET_VECTORS = TM_VECTOR == 32 ? 2 : 1, /* with AVX2, whole lines gained a tenth */
  OUTLET_LANES = OUTLET_VECTORS * TWINS,
  OUTLET_BYTES = OUTLET_VECTORS * TM_VECTOR,
  MAX_OUTLETS = 2 * TM_PATTERN_BYTES / OUTLET_BYTES,
  /* A column is in at most two lanes. Wide outlets have fewer windows, to fit the stack. */
  MAX_WINDOWS = OUTLET_BYTES == TM_WORD ? 2 * TM_PATTERN_COLS : (80 << 10) / OUTLET_BYTES,
  MAX_LINES = 256,
  MAX_STRETCHES = 256,
  BUFFERED_STRETCH = 3 /* elements; fewer are faster one at a time */
};

/* Where an outlet's lanes go. Its windows follow those of the one before. */
typedef struct {
  int64_t out[OUTLET_LANES];
  uint64_t mask; /* the bytes that it stores */
  int windows_end, lines_end;
  bool joined; /* its lanes follow each other */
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
  /* Unless there are none, `out` counts from a buffer, whose bytes then go to these in turn. */
  int stretches;
  tm_range stretch[MAX_STRETCHES];
  bool whole_lines; /* which are streamed */
  int outlets;      /* 0 if the columns must go one at a time */
  int lanes, windows;
  outlet outlet[MAX_OUTLETS];
  int64_t window[MAX_WINDOWS][OUTLET_LANES];
  _Alignas(CACHE_LINE) vector filled[MAX_OUTLETS][OUTLET_VECTORS],
      picks[MAX_WINDOWS][OUTLET_VECTORS];
} pattern;

/* Marks the bytes that a lane stores, and returns the columns that have a source. */
static uint64_t start_lane(pattern *p, const tm_map *map, int64_t col, int64_t count) {
  const int lane = p->lanes % OUTLET_LANES;
  outlet *o = &p->outlet[p->lanes / OUTLET_LANES];
  char *filled = (char *)&p->filled[p->lanes / OUTLET_LANES] + (ptrdiff_t)lane * LANE_BYTES;
  const int64_t phase = tm_address(map->data[TM_OUT]) + p->out[col];
  uint64_t pending = 0;
  o->out[lane] = p->out[col];
  o->mask = 0;
  o->joined = lane == 0 || (o->joined && o->out[lane] == o->out[lane - 1] + LANE_BYTES);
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
  if (p->lanes == MAX_OUTLETS * OUTLET_LANES) return false;
  const int lane = p->lanes % OUTLET_LANES;
  const int r = p->lanes / OUTLET_LANES;
  const int64_t *source = &p->source[col];
  uint64_t pending = start_lane(p, map, col, count);
  for (int k = r ? p->outlet[r - 1].windows_end : 0; pending; k++) {
    if (k == MAX_WINDOWS) return false;
    if (k == p->windows) {
      memset(p->window[k], 0, sizeof *p->window);
      memset(&p->picks[p->windows++], NO_PICK, OUTLET_BYTES);
    }
    int64_t start = tm_max(0, p->span - LANE_BYTES);
    for (uint64_t rest = pending; rest; rest &= rest - 1)
      start = tm_min(start, source[__builtin_ctzll(rest)]);
    p->window[k][lane] = start;
    char *picks = (char *)&p->picks[k] + (ptrdiff_t)lane * LANE_BYTES;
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

/* The first column after `begin` that does not follow its neighbour in the output. */
static int64_t end_of_stretch(const pattern *p, const tm_map *map, int64_t begin) {
  int64_t end = begin + 1;
  while (end < p->cols && p->out[end] == p->out[end - 1] + map->unit) end++;
  return end;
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
  for (int64_t begin = 0, end = 0; begin < p->cols; begin = end) {
    end = end_of_stretch(p, map, begin);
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
  while (p->lanes % OUTLET_LANES) /* the last lane repeats */
    if (!add_lane(p, map, p->cols - count, count)) return false;
  return true;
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

/* Several stretches pass through a buffer in two cases. Streaming a line of each in turn is half as
 * fast where they lie a multiple of 1 KiB or so apart. And one that is shorter than a lane cannot
 * be stored without a mask. */
static void find_stretches(pattern *p, const tm_map *map, bool streams) {
  int count = 0;
  int64_t bits = tm_address(map->data[TM_OUT]);
  bool short_one = false;
  for (int64_t begin = 0, end = 0; begin < p->cols; begin = end) {
    if (count == MAX_STRETCHES) return;
    end = end_of_stretch(p, map, begin);
    const tm_range stretch = {p->out[begin], p->out[end - 1] + map->unit};
    bits |= stretch.begin | stretch.end;
    short_one |= !HAS_MASKS && stretch.end - stretch.begin < LANE_BYTES;
    p->stretch[count++] = stretch;
  }
  p->whole_lines = streams && bits % CACHE_LINE == 0;
  if (count == 1 ||
      !(p->whole_lines || (short_one && p->cols >= (int64_t)BUFFERED_STRETCH * count)))
    return;
  p->stretches = count;
  for (int64_t col = 0; col < p->cols; col++) p->out[col] = col * map->unit;
}

static void build_pattern(pattern *p, const tm_cpu_job *job, int64_t first) {
  int64_t filler[TM_PATTERN_COLS];
  int64_t *tables[TM_OPERANDS] = {p->out, p->source, job->map->data[TM_FILLER] ? filler : NULL};
  p->cols = tm_min(job->matrix->col_block, job->matrix->cols - first);
  p->lines = p->lanes = p->windows = p->stretches = 0;
  p->shortest = INT64_MAX;
  locate_columns(job, first, p->cols, tables);
  if (!job->window && !job->unfetched) list_lines(p);
  measure_row(p, tables[TM_FILLER], job->map->unit);
  const bool streams = job->stream && !job->matrix->in_place;
  find_stretches(p, job->map, streams);
  p->outlets = add_lanes(p, job->map) ? p->lanes / OUTLET_LANES : 0;
  p->stream = streams && !p->stretches && p->shortest >= STREAM_RUN / 2;
  for (int r = 0; r < p->outlets; r++) {
    p->outlet[r].lines_end = (r + 1) * p->lines / p->outlets;
    for (int lane = 0; lane < OUTLET_LANES; lane++)
      p->stream &= p->outlet[r].out[lane] % TM_WORD == 0;
  }
}

#endif
