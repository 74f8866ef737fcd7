/* The two-tap kernel of temporal_interlace. */
#ifndef TM_CPU_INTERLACE_H
#define TM_CPU_INTERLACE_H

#include "cpu/lines.h"

typedef struct {
  char *out;
  const char *tap[2], *saved; /* NULL where missing */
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

TM_INLINE void blend_vectors(tm_dtype dtype, const tm_job *job, blend *b, int64_t bytes) {
  const blend in = *b;
  const float near = (float)job->factor[0];
  const float far = (float)job->factor[1];
  const float gain = (float)job->gain;
  floats near_sum = in.vector_sum[0];
  floats far_sum = in.vector_sum[1];
  for (int64_t at = 0; at < bytes; at += (int64_t)LANES * tm_dtype_size(dtype)) {
    const floats first = in.tap[0] ? load_floats(in.tap[0] + at, dtype) : (floats){0};
    const floats second = in.tap[1] ? load_floats(in.tap[1] + at, dtype) : (floats){0};
    store_floats(in.out + at, dtype, gain * (near * first + far * second));
    if (!in.saved) continue;
    const floats saved = load_floats(in.saved + at, dtype);
    near_sum += first * saved;
    far_sum += second * saved;
  }
  b->vector_sum[0] = near_sum;
  b->vector_sum[1] = far_sum;
}

static void blend_line(const tm_map *map, const tm_job *job, blend *b, int64_t length) {
  const tm_dtype dtype = map->dtype[TM_OUT];
  if (dtype == TM_FLOAT32) blend_vectors(TM_FLOAT32, job, b, length * map->unit);
  if (dtype == TM_BFLOAT16) blend_vectors(TM_BFLOAT16, job, b, length * map->unit);
  if (dtype == TM_FLOAT16) blend_vectors(TM_FLOAT16, job, b, length * map->unit);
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
  blend_line(map, job, b, length * rows);
  stage_operand(stage[3], out, s, TM_OUT, map->unit, length, rows);
}

static void blend_sheet(const tm_map *map, const tm_job *job, blend *b, const sheet *s) {
  const bool scalars = map->dtype[TM_OUT] == TM_FLOAT64;
  const bool contiguous = s->stride[TM_OUT] == map->unit && s->stride[TM_SOURCE] == map->unit &&
                          (!s->first.at[TM_SAVED] || s->stride[TM_SAVED] == map->unit);
  const int64_t whole = scalars ? s->length : contiguous ? s->length - s->length % LANES : 0;
  for (int64_t row = 0; whole && row < s->rows; row++) {
    aim(b, job, s, row, 0);
    if (scalars) {
      blend_scalars(map, job, b, s->stride, whole);
    } else {
      blend_line(map, job, b, whole);
    }
  }
  if (whole == s->length) return;
  const int64_t batch = tm_max(1, STAGE / (s->length - whole));
  for (int64_t row = 0; row < s->rows; row += batch) {
    for (int64_t first = whole; first < s->length; first += STAGE) {
      aim(b, job, s, row, first);
      blend_staged(map, job, b, s, tm_min(STAGE, s->length - first), tm_min(batch, s->rows - row));
    }
  }
}

static void interlace_task(void *argument, int64_t begin, int64_t end) {
  const tm_map *map = ((const tm_cpu_job *)argument)->map;
  const tm_taps *taps = ((const tm_cpu_job *)argument)->taps;
  const tm_walk *rows = ((const tm_cpu_job *)argument)->rows;
  const tm_lines *lines = &taps->lines;
  for (int64_t number = begin; number < end; number++) {
    const tm_job job = tm_job_at(map, taps, number);
    blend b = {0};
    for (int64_t bundle = job.begin, stop = 0; bundle < job.end; bundle = stop) {
      const int64_t row = tm_divide(bundle, &lines->bundles);
      const int64_t start = row * lines->bundles.size;
      stop = tm_min(job.end, start + lines->bundles.size);
      const int64_t first = (bundle - start) * TM_BUNDLE;
      const int64_t length = tm_min((stop - start) * TM_BUNDLE, lines->length) - first;
      if (length <= 0) continue;
      const int64_t index = row * lines->length + first;
      sheet s = {.stride = lines->stride, .row_stride = rows->stride, .length = length, .rows = 1};
      if (stop - bundle == lines->bundles.size) {
        s.rows = tm_min(tm_divide(job.end, &lines->bundles) - row, tm_stretch(map, rows, index));
        stop = start + s.rows * lines->bundles.size;
      }
      for (int i = 0; i <= (taps->backward ? TM_SAVED : TM_SOURCE); i++)
        s.first.at[i] = tm_operand_at(map, i, index);
      blend_sheet(map, &job, &b, &s);
    }
    for (int k = 0; taps->backward && k < 2; k++) {
      for (int lane = 0; lane < LANES; lane++) b.sum[k] += b.vector_sum[k][lane];
      taps->products[2 * number + k] = b.sum[k];
    }
  }
}

#endif
