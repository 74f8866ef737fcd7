/* Blends narrow groups of temporal_interlace that lie side by side in a pixel. A column is the same
 * vector of channels in each of a sheet's pixels, and each lane has its own group's taps. */
#ifndef TM_CPU_COLUMNS_H
#define TM_CPU_COLUMNS_H

#include "cpu/blend.h"

typedef struct {
  const char *at;
  float_bits lanes;
} tap_part;

typedef struct {
  char *out;
  const char *saved;
  int parts[2]; /* the groups that have each tap */
  tap_part part[2][TM_PIXEL_GROUPS];
} column;

TM_INLINE void blend_pixels(const column *c, mixer *m, tm_dtype dtype, const int64_t *stride,
                            int64_t row, int count) {
  const int64_t bytes = (int64_t)LANES * tm_dtype_size(dtype);
  floats tap[2][UNROLL];
  floats values[UNROLL];
#pragma GCC unroll 2
  for (int k = 0; k < 2; k++) {
    float_bits bits[UNROLL] = {{0}};
    for (int i = 0; i < c->parts[k]; i++) {
      const char *from = c->part[k][i].at + row * stride[TM_SOURCE];
      for (int v = 0; v < count; v++)
        bits[v] |=
            (float_bits)load_floats(from + v * stride[TM_SOURCE], dtype) & c->part[k][i].lanes;
    }
    for (int v = 0; v < count; v++) tap[k][v] = (floats)bits[v];
  }
  mix_taps(values, count, m, tap);
  vector stored[UNROLL];
  store_values((char *)stored, dtype, values, count, 0, false);
  for (int v = 0; v < count; v++)
    copy_ends(c->out + (row + v) * stride[TM_OUT], (char *)stored + v * bytes, bytes,
              (size_t)bytes);
  if (!c->saved) return;
  for (int v = 0; v < count; v++)
    values[v] = load_floats(c->saved + (row + v) * stride[TM_SAVED], dtype);
  add_products(m, tap, values, count, ~(float_bits){0});
}

TM_INLINE void blend_typed_column(const column *c, mixer *result, tm_dtype dtype, const blend *b,
                                  const sheet *s) {
  const int64_t stride[] = {s->row_stride[TM_OUT], s->row_stride[TM_SOURCE],
                            s->row_stride[TM_SAVED]};
  const int64_t rows = s->rows;
  mixer m = *result;
  int64_t row = 0;
  for (; row + UNROLL <= rows; row += UNROLL) {
    for (int k = 0; k < (c->saved ? 2 : 1); k++)
      for (int v = 0; v < UNROLL; v++) prefetch(NULL, b->fetch[k] + (row + v) * b->fetch_stride[k]);
    blend_pixels(c, &m, dtype, stride, row, UNROLL);
  }
  for (; row < rows; row++) blend_pixels(c, &m, dtype, stride, row, 1);
  *result = m;
}

/* The lanes that a group has, in a vector that starts at channel `start`. */
TM_INLINE float_bits group_lanes(int64_t group, int64_t width, int64_t start) {
  return lanes_from(group * width - start) & ~lanes_from((group + 1) * width - start);
}

TM_INLINE void set_lanes(floats *values, float_bits lanes, double value) {
  *values = (floats)((float_bits)*values | ((float_bits)splat((float)value) & lanes));
}

/* Blends a vector of channels from `first` on, and adds to their groups' products. One that would
 * pass the pixel's end overlaps its neighbour. Ungrouped channels get numbers to be overwritten.
 * `s` has the first group's lines. */
static void blend_column(const tm_cpu_job *job, const tm_job *jobs, const blend *b, const sheet *s,
                         int64_t first, double *const *products) {
  const tm_dtype dtype = job->map->dtype[TM_OUT];
  const int64_t width = s->length;
  const int64_t start = tm_min(first, job->taps->pixel - LANES);
  const int64_t at = start * job->map->unit;
  const tm_range groups = {start / width,
                           tm_min(tm_ceil_div(start + LANES, width), job->taps->groups.size)};
  column c;
  c.out = s->first.at[TM_OUT] + jobs->out + at;
  c.saved = s->first.at[TM_SAVED] ? s->first.at[TM_SAVED] + jobs->saved + at : NULL;
  c.parts[0] = c.parts[1] = 0;
  mixer m = {0};
  for (int64_t g = groups.begin; g < groups.end; g++) {
    const float_bits lanes = group_lanes(g, width, start);
    set_lanes(&m.gain, lanes, jobs[g].gain);
    for (int k = 0; k < 2; k++) {
      set_lanes(&m.factor[k], lanes, jobs[g].factor[k]);
      if (jobs[g].tap[k] < 0) continue;
      const int64_t offset = jobs[g].tap[k] + at - g * width * job->map->unit;
      c.part[k][c.parts[k]++] = (tap_part){s->first.at[TM_SOURCE] + offset, lanes};
    }
  }
  if (dtype == TM_FLOAT32) blend_typed_column(&c, &m, TM_FLOAT32, b, s);
  if (dtype == TM_BFLOAT16) blend_typed_column(&c, &m, TM_BFLOAT16, b, s);
  if (dtype == TM_FLOAT16) blend_typed_column(&c, &m, TM_FLOAT16, b, s);
  for (int64_t g = groups.begin; c.saved && g < groups.end; g++) {
    const float_bits lanes = group_lanes(g, width, start) & lanes_from(first - start);
    for (int k = 0; k < 2; k++) products[g][k] += sum_lanes((floats)((float_bits)m.sum[k] & lanes));
  }
}

#endif
