/* The slab kernel, for short runs and interleaves: every row replays the pattern of its columns. */
#ifndef TM_CPU_SLABS_H
#define TM_CPU_SLABS_H

#include "cpu/packed.h"
#include "cpu/pattern.h"
#include "cpu/rows.h"
#include "cpu/scout.h"

enum {
  TINY_SOURCE = 1024,
  BAND = 4 /* rows that share each load from the pattern */
};

typedef struct {
  char *to[BAND];
  const char *from[BAND];
  int64_t later[BAND]; /* the source offsets of rows to fetch meanwhile */
  int64_t out_ahead;   /* unless 0, the output is fetched this far on */
} band;

typedef enum { STORE_WHOLE, STORE_MASKED, STORE_STREAMED } storing;

TM_INLINE void store_band(const band *b, const outlet *o, vector (*value)[OUTLET_VECTORS],
                          storing how, bool joined) {
  const outlet place = *o;
#pragma GCC unroll 4
  for (int i = 0; i < BAND; i++) {
#pragma GCC unroll 2
    for (int64_t v = 0; v < OUTLET_VECTORS; v++) {
      char *to = b->to[i] + *place.out + v * TM_VECTOR;
      if (how == STORE_MASKED) {
        store_masked(to, value[i][v], place.mask);
      } else if (joined && how == STORE_WHOLE) {
        *(vector *)to = value[i][v];
      } else {
        store_lanes(b->to[i], place.out + v * TWINS, value[i][v], how == STORE_STREAMED);
      }
    }
  }
}

/* Memory is kept busiest by a few fetches for each outlet. */
TM_INLINE void shuffle_band(const pattern *p, const char *source, band b, scout *s, storing how) {
  const int outlets = p->outlets;
  int k = 0;
  int line = 0;
  scout ahead = *s;
  const int64_t share = (ahead.goal - ahead.at) / outlets + 1;
  for (int r = 0; r < outlets; r++) {
    const outlet *o = &p->outlet[r];
    vector value[BAND][OUTLET_VECTORS];
    advance_scout(&ahead, share);
    for (; line < o->lines_end; line++)
      for (int i = 0; i < BAND; i++) prefetch(source, b.later[i] + p->line[line]);
    for (int i = 0; how != STORE_STREAMED && b.out_ahead && i < BAND; i++)
      prefetch(b.to[i], *o->out + b.out_ahead);
    for (int i = 0; i < BAND; i++)
      for (int v = 0; v < OUTLET_VECTORS; v++) value[i][v] = p->filled[r][v];
    for (; k < o->windows_end; k++) {
      for (int64_t v = 0; v < OUTLET_VECTORS; v++) {
        for (int i = 0; i < BAND; i++) {
          const vector bytes = load_lanes(b.from[i], p->window[k] + v * TWINS);
          value[i][v] = pick_bytes(value[i][v], bytes, p->picks[k][v]);
        }
      }
    }
    if (OUTLET_LANES > 1 && o->joined) {
      store_band(&b, o, value, how, true);
    } else {
      store_band(&b, o, value, how, false);
    }
  }
  *s = ahead;
}

static void store_rows(const pattern *p, const char *source, const band *b, scout *s) {
  int64_t bits = 0;
  for (int i = 0; i < BAND; i++) bits |= tm_address(b->to[i]);
  if (p->stream && bits % TM_WORD == 0) {
    shuffle_band(p, source, *b, s, STORE_STREAMED);
  } else if (HAS_MASKS && p->shortest < LANE_BYTES) {
    shuffle_band(p, source, *b, s, STORE_MASKED);
  } else {
    shuffle_band(p, source, *b, s, STORE_WHOLE);
  }
}

/* Copies a buffered row to its stretches. */
TM_INLINE void flush_row(const pattern *p, char *to, const char *from) {
  for (const tm_range *r = p->stretch; r < p->stretch + p->stretches; r++) {
    copy_bytes(to + r->begin, from, r->end - r->begin, p->whole_lines);
    from += r->end - r->begin;
  }
}

static void replay_band(const pattern *p, const char *source, const band *b, scout *s) {
  if (!p->stretches) {
    store_rows(p, source, b, s);
    return;
  }
  _Alignas(CACHE_LINE) char buffer[BAND][TM_PATTERN_BYTES + CACHE_LINE];
  band buffered = *b;
  for (int i = 0; i < BAND; i++) buffered.to[i] = buffer[i];
  buffered.out_ahead = 0;
  store_rows(p, source, &buffered, s);
  for (int i = 0; i < BAND; i++) flush_row(p, b->to[i], buffer[i]);
}

static void fill_row(const pattern *p, const fill_block *block, char *out) {
  for (const outlet *o = p->outlet; o < p->outlet + p->outlets; o++) {
    for (int lane = 0; lane < OUTLET_LANES; lane++) {
      char *to = out + o->out[lane];
      if (HAS_MASKS) store_masked(to, *(const vector *)fill_at(block, to), o->mask);
      if (!HAS_MASKS) memcpy(to, fill_at(block, to), LANE_BYTES);
    }
  }
}

/* Some rows, and where to read them. */
typedef struct {
  row_list rows;
  const char *from, *end;
  const int64_t *at; /* from there */
  fill_block fill;
  scout scout;
  bool uncached; /* the output is too large to stay in cache */
} batch;

static void replay(const pattern *p, const tm_map *map, batch *b) {
  const char *source = map->data[TM_SOURCE];
  const int64_t last = p->outlets ? b->end - b->from - tm_max(p->span, LANE_BYTES) : -1;
  const int64_t *out = b->rows.at[TM_OUT];
  const int64_t *own = b->rows.at[TM_SOURCE];
  band rows = {0};
  int count = 0;
  for (int64_t row = 0; row < b->rows.count; row++) {
    char *to = map->data[TM_OUT] + out[row];
    const int64_t later = own[row + b->rows.ahead];
    const int64_t at = b->at[row];
    if (at >= 0 && at <= last) {
      rows.to[count] = to;
      rows.from[count] = b->from + at;
      rows.later[count] = later;
      count = (count + 1) % BAND;
      if (count) continue;
      if (b->uncached) rows.out_ahead = out[row + b->rows.ahead] - out[row];
      if (b->scout.window)
        aim_scout(&b->scout, source + own[row], p->own, BAND * p->cols * map->unit);
      replay_band(p, source, &rows, &b->scout);
      continue;
    }
    for (int i = 0; later >= 0 && i < p->lines; i++) prefetch(source, later + p->line[i]);
    _Alignas(CACHE_LINE) char buffer[TM_PATTERN_BYTES + TM_WORD];
    char *place =
        p->stretches ? buffer + tm_address(to) % TM_WORD : to; /* keeps the fill's phase */
    if (at < 0 && p->outlets) {
      fill_row(p, &b->fill, place);
    } else {
      copy_listed(map, place, source && at >= 0 ? b->from + at : NULL, p->out, p->source, p->cols);
    }
    flush_row(p, to, place);
  }
  if (!count) return;
  for (int i = count; i < BAND; i++) { /* repeats do no harm */
    rows.to[i] = *rows.to;
    rows.from[i] = *rows.from;
    rows.later[i] = *rows.later;
  }
  replay_band(p, source, &rows, &b->scout);
}

static void hold_rows(char *held, const pattern *p, const tm_map *map, const batch *b) {
  for (int64_t i = 0; i < b->rows.count; i++)
    copy_bytes(held + b->at[i], map->data[TM_SOURCE] + b->rows.at[TM_SOURCE][i], p->own, false);
  if (!map->data[TM_FILLER]) return;
  const char *filler = map->data[TM_FILLER] + p->filler.begin;
  for (int64_t i = 0; i < b->rows.count; i++) {
    fetch_bytes(filler, b->rows.at[TM_FILLER][i + b->rows.ahead], p->span - p->own);
    copy_bytes(held + b->at[i] + p->own, filler + b->rows.at[TM_FILLER][i], p->span - p->own,
               false);
  }
}

/* In place the rows are read from a copy. So is a tiny source that is broadcast, as every lane
 * would pass its end. */
static void shuffle_range(const tm_cpu_job *job, int64_t first_col, tm_range rows) {
  const tm_map *map = job->map;
  pattern p;
  build_pattern(&p, job, first_col);
  const bool in_place = job->matrix->in_place;
  const int64_t pitch = tm_round_up(p.span + 1, CACHE_LINE);
  const int64_t most =
      in_place ? tm_clamp(TM_HELD_BYTES / 2 / pitch & -BAND, BAND, ROW_BATCH) : ROW_BATCH;
  _Alignas(CACHE_LINE) char held[BAND * TM_HELD_BYTES];
  int64_t held_at[ROW_BATCH];
  for (int64_t i = 0; in_place && i < most; i++) held_at[i] = i * pitch;
  batch b;
  make_fill(&b.fill, map);
  b.uncached = job->stream && !in_place;
  b.scout = (scout){.window = job->window};
  start_rows(&b.rows, rows, most,
             tm_clamp(TM_AHEAD_BYTES / (p.cols * map->unit), BAND, ROW_BATCH / 2));
  const int64_t size = map->source_end - map->data[TM_SOURCE];
  const bool tiny = !in_place && size > 0 && size <= TINY_SOURCE;
  if (tiny) memcpy(held, map->data[TM_SOURCE], (size_t)size);
  b.from = in_place || tiny ? held : map->data[TM_SOURCE];
  b.end = in_place || tiny ? held + sizeof held : map->source_end;
  b.at = in_place ? held_at : b.rows.at[TM_SOURCE];
  while (next_rows(&b.rows, job)) {
    if (in_place) hold_rows(held, &p, map, &b);
    replay(&p, map, &b);
  }
}

/* Items run through the rows first, so that a task builds few patterns. */
static void slabs_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const int64_t row_blocks = tm_ceil_div(job->matrix->rows, job->matrix->row_block);
  for (int64_t block = begin / row_blocks; block * row_blocks < end; block++) {
    const int64_t last = tm_min(end - block * row_blocks, row_blocks) * job->matrix->row_block;
    const tm_range rows = {tm_max(0, begin - block * row_blocks) * job->matrix->row_block,
                           tm_min(job->matrix->rows, last)};
    (job->matrix->arithmetic ? combine_range : shuffle_range)(job, block * job->matrix->col_block,
                                                              rows);
  }
  if (job->stream) finish_streaming();
}

#endif
