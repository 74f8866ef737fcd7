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
                          int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i++) {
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

static void blend_line(const tm_map *map, const tm_job *job, blend *b, const int64_t *stride,
                       int64_t length) {
  const tm_dtype dtype = map->dtype[TM_OUT];
  const bool contiguous = stride[TM_OUT] == map->unit && stride[TM_SOURCE] == map->unit &&
                          (!b->saved || stride[TM_SAVED] == map->unit);
  const int64_t whole = contiguous && dtype != TM_FLOAT64 ? length - length % LANES : 0;
  if (dtype == TM_FLOAT32) blend_vectors(TM_FLOAT32, job, b, whole * map->unit);
  if (dtype == TM_BFLOAT16) blend_vectors(TM_BFLOAT16, job, b, whole * map->unit);
  if (dtype == TM_FLOAT16) blend_vectors(TM_FLOAT16, job, b, whole * map->unit);
  if (whole < length) blend_scalars(map, job, b, stride, whole, length);
}

static void interlace_task(void *argument, int64_t begin, int64_t end) {
  const tm_map *map = ((const tm_cpu_job *)argument)->map;
  const tm_taps *taps = ((const tm_cpu_job *)argument)->taps;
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
      const char *source = tm_operand_at(map, TM_SOURCE, index);
      b.out = tm_operand_at(map, TM_OUT, index) + job.out;
      b.saved = taps->backward ? tm_operand_at(map, TM_SAVED, index) + job.saved : NULL;
      for (int k = 0; k < 2; k++) b.tap[k] = job.tap[k] < 0 ? NULL : source + job.tap[k];
      blend_line(map, &job, &b, lines->stride, length);
    }
    for (int k = 0; taps->backward && k < 2; k++) {
      for (int lane = 0; lane < LANES; lane++) b.sum[k] += b.vector_sum[k][lane];
      taps->products[2 * number + k] = b.sum[k];
    }
  }
}

#endif
