/* Blends two taps of temporal_interlace, over one sheet of one frame. */
#ifndef TM_CPU_BLEND_H
#define TM_CPU_BLEND_H

#include "cpu/lines.h"

typedef struct {
  char *out;
  const char *tap[2], *saved; /* NULL where missing */
  /* Lines of the source and of the saved input are fetched meanwhile, from these addresses on. */
  int64_t fetch[2], fetch_stride[2];
  bool stream;
  floats vector_sum[2];
  double sum[2];
} blend;

static void blend_scalars(const tm_map *map, const tm_job *job, blend *b, const int64_t *stride,
                          int64_t length) {
  for (int64_t i = 0; i < length; i++) {
    const char *tap[2];
    for (int k = 0; k < 2; k++) tap[k] = b->tap[k] ? b->tap[k] + i * stride[TM_SOURCE] : NULL;
    tm_blend(map, job, b->out + i * stride[TM_OUT], tap,
             b->saved ? b->saved + i * stride[TM_SAVED] : NULL, b->sum);
  }
}

/* What each lane's taps are multiplied by, and the sums of their products with the saved input. */
typedef struct {
  floats factor[2], gain, sum[2];
} mixer;

TM_INLINE void mix_taps(floats *values, int count, const mixer *m, floats (*tap)[UNROLL]) {
  for (int v = 0; v < count; v++)
    values[v] = m->gain * (m->factor[0] * tap[0][v] + m->factor[1] * tap[1][v]);
}

TM_INLINE void add_products(mixer *m, floats (*tap)[UNROLL], const floats *saved, int count,
                            float_bits counted) {
  for (int k = 0; k < 2; k++) {
    floats products = tap[k][0] * saved[0];
    for (int v = 1; v < count; v++) products += tap[k][v] * saved[v];
    m->sum[k] += (floats)((float_bits)products & counted);
  }
}

TM_INLINE void load_tap(floats *values, int count, const term *t, int64_t at) {
  if (t->at) {
    load_vectors(values, count, t, at, t->dtype, false);
  } else {
    for (int v = 0; v < count; v++) values[v] = (floats){0};
  }
}

/* The lines of one row. */
typedef struct {
  term tap[2], saved;
  char *out;
  mixer mixer;
  int64_t fetch[2];
} frame_row;

/* Blends `count` vectors from element `at` on. Only the lanes in `counted` add to the sums. */
TM_INLINE void blend_step(frame_row *r, int64_t at, int count, float_bits counted, bool stream) {
  const tm_dtype dtype = r->saved.dtype;
  floats tap[2][UNROLL];
  floats values[UNROLL];
  const int64_t size = tm_dtype_size(dtype);
  for (int64_t i = 0; i < size * count * LANES; i += CACHE_LINE) {
    prefetch(NULL, r->fetch[0] + at * size + i);
    if (r->saved.at) prefetch(NULL, r->fetch[1] + at * size + i);
  }
  load_tap(tap[0], count, &r->tap[0], at);
  load_tap(tap[1], count, &r->tap[1], at);
  mix_taps(values, count, &r->mixer, tap);
  store_values(r->out, dtype, values, count, at, stream);
  if (!r->saved.at) return;
  load_tap(values, count, &r->saved, at);
  add_products(&r->mixer, tap, values, count, counted);
}

/* Blends `rows` contiguous lines of at least a vector. The last vector of a line overlaps its
 * neighbour, so only its new lanes count in the sums. */
TM_INLINE void blend_vectors(tm_dtype dtype, const tm_job *job, blend *b, int64_t length,
                             int64_t rows, const int64_t *row_stride) {
  frame_row r = {{make_term(b->tap[0], dtype, 1, 0), make_term(b->tap[1], dtype, 1, 0)},
                 make_term(b->saved, dtype, 1, 0),
                 b->out,
                 {{splat((float)job->factor[0]), splat((float)job->factor[1])},
                  splat((float)job->gain),
                  {b->vector_sum[0], b->vector_sum[1]}},
                 {b->fetch[0], b->fetch[1]}};
  const bool stream = b->stream;
  const float_bits all = ~(float_bits){0};
  const float_bits fresh = unseen_lanes(length);
  for (int64_t row = 1;; row++) {
    int64_t at = 0;
    for (; at + (int64_t)UNROLL * LANES <= length; at += (int64_t)UNROLL * LANES)
      blend_step(&r, at, UNROLL, all, stream);
    for (; at + LANES <= length; at += LANES) blend_step(&r, at, 1, all, stream);
    if (at < length) blend_step(&r, length - LANES, 1, fresh, false);
    if (row == rows) break;
    r.out += row_stride[TM_OUT];
    for (int k = 0; k < 2; k++)
      if (r.tap[k].at) r.tap[k].at += row_stride[TM_SOURCE];
    for (int k = 0; k < 2; k++) r.fetch[k] += b->fetch_stride[k];
    if (r.saved.at) r.saved.at += row_stride[TM_SAVED];
  }
  for (int k = 0; k < 2; k++) b->vector_sum[k] = r.mixer.sum[k];
}

static void blend_lines(const tm_map *map, const tm_job *job, blend *b, int64_t length,
                        int64_t rows, const int64_t *row_stride) {
  const tm_dtype dtype = map->dtype[TM_OUT];
  if (dtype == TM_FLOAT32) blend_vectors(TM_FLOAT32, job, b, length, rows, row_stride);
  if (dtype == TM_BFLOAT16) blend_vectors(TM_BFLOAT16, job, b, length, rows, row_stride);
  if (dtype == TM_FLOAT16) blend_vectors(TM_FLOAT16, job, b, length, rows, row_stride);
}

/* Points `b` at element `first` of a row of the sheet. */
TM_INLINE void aim(blend *b, const tm_job *job, const sheet *s, int64_t row, int64_t first) {
  char *at[TM_SAVED + 1];
  for (int i = 0; i <= TM_SAVED; i++)
    at[i] = s->first.at[i] ? s->first.at[i] + row * s->row_stride[i] + first * s->stride[i] : NULL;
  b->out = at[TM_OUT] + job->out;
  b->saved = at[TM_SAVED] ? at[TM_SAVED] + job->saved : NULL;
  for (int k = 0; k < 2; k++) b->tap[k] = job->tap[k] < 0 ? NULL : at[TM_SOURCE] + job->tap[k];
}

/* Blends short or strided lines as one, which zeros pad to whole vectors. */
static void blend_staged(const tm_map *map, const tm_job *job, blend *b, const sheet *s,
                         int64_t length, int64_t rows) {
  _Alignas(CACHE_LINE) char stage[4][STAGE * sizeof(float) + TM_VECTOR];
  const char **inputs[] = {&b->tap[0], &b->tap[1], &b->saved};
  for (int k = 0; k < 3; k++) {
    if (!*inputs[k]) continue;
    stage_operand(stage[k], (char *)*inputs[k], s, k < 2 ? TM_SOURCE : TM_SAVED, map->unit, length,
                  rows);
    memset(stage[k] + length * rows * map->unit, 0, TM_VECTOR);
    *inputs[k] = stage[k];
  }
  char *out = b->out;
  b->out = stage[3];
  b->stream = false;
  blend_lines(map, job, b, tm_round_up(length * rows, LANES), 1, s->row_stride);
  stage_operand(stage[3], out, s, TM_OUT, map->unit, length, rows);
  for (int k = 0; k < 2; k++) b->fetch[k] += length * rows * map->unit;
}

static void blend_sheet(const tm_map *map, const tm_job *job, blend *b, const sheet *s) {
  const bool contiguous = s->stride[TM_OUT] == map->unit && s->stride[TM_SOURCE] == map->unit &&
                          (!s->first.at[TM_SAVED] || s->stride[TM_SAVED] == map->unit);
  if (map->dtype[TM_OUT] == TM_FLOAT64) {
    for (int64_t row = 0; row < s->rows; row++) {
      aim(b, job, s, row, 0);
      blend_scalars(map, job, b, s->stride, s->length);
    }
  } else if (contiguous && s->length >= LANES) {
    aim(b, job, s, 0, 0);
    const int64_t bits = tm_address(b->out) | s->length * map->unit | s->row_stride[TM_OUT];
    b->stream = s->stream && LANES * map->unit >= TM_WORD && bits % CACHE_LINE == 0;
    blend_lines(map, job, b, s->length, s->rows, s->row_stride);
  } else {
    const int64_t batch = tm_max(1, STAGE / s->length);
    for (int64_t row = 0; row < s->rows; row += batch) {
      for (int64_t first = 0; first < s->length; first += STAGE) {
        aim(b, job, s, row, first);
        blend_staged(map, job, b, s, tm_min(STAGE, s->length - first),
                     tm_min(batch, s->rows - row));
      }
    }
  }
}

/* Moves the sums of `b` into two products. */
static void collect_sums(blend *b, double *products) {
  for (int k = 0; k < 2; k++) {
    for (int lane = 0; lane < LANES; lane++) b->sum[k] += b->vector_sum[k][lane];
    products[k] += b->sum[k];
    b->sum[k] = 0;
    b->vector_sum[k] = (floats){0};
  }
}

#endif
