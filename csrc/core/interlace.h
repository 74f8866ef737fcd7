/* The plan of temporal_interlace. Forward and backward both blend two neighbouring frames (taps)
 * into one. Backward also multiplies each tap with the input, a piece of a group at a time, and a
 * second step adds those products up in a fixed order.
 *
 * On the CPU, a map covers one group of one frame, and a job is a piece of that. On the GPU, it
 * covers the whole frame, which slots.h shares out. */
#ifndef TM_CORE_INTERLACE_H
#define TM_CORE_INTERLACE_H

#include <math.h>

#include "core/lines.h"
#include "core/reals.h"
#include "core/slots.h"

/* The taps come from TM_SOURCE. In backward that is the incoming gradient, and this is the input.
 */
#define TM_SAVED TM_RESIDUAL

/* A small [N, T, G] operand, with byte strides. */
typedef struct {
  char *data;
  tm_dtype dtype;
  int64_t stride[3];
} tm_cube;

enum { TM_PIXEL_GROUPS = 8 }; /* at most */

typedef struct {
  int64_t clips;
  tm_divider frames, pieces, groups;
  int64_t jobs;
  int64_t piece; /* bundles in a piece; on the GPU, slots */
  int64_t stride[TM_SAVED + 1][3];
  tm_slots slots; /* on the GPU */
  tm_lines lines; /* on the CPU */
  /* Unless it is 0, a CPU thread takes whole pixels of so many channels, the ungrouped ones too. A
   * line is then one group of a pixel. */
  int64_t pixel;
  tm_cube offset, weight, offset_grad, weight_grad;
  bool backward;
  double *products; /* two for each job */
} tm_taps;

typedef struct {
  int64_t whole; /* floor(offset), clamped to where every tap is missing */
  double near, far;
} tm_split;

/* out = gain * (factor[0] * tap[0] + factor[1] * tap[1]), where a missing tap is zero. */
typedef struct {
  int64_t begin, end; /* bundles */
  int64_t out, saved, tap[2];
  double factor[2], gain;
} tm_job;

TM_INLINE int64_t tm_dot3(const int64_t *stride, int64_t n, int64_t t, int64_t g) {
  return n * stride[0] + t * stride[1] + g * stride[2];
}

TM_INLINE double tm_cube_load(const tm_cube *cube, int64_t n, int64_t t, int64_t g) {
  return cube->data ? tm_load_real(cube->data + tm_dot3(cube->stride, n, t, g), cube->dtype) : 1;
}

TM_INLINE void tm_cube_store(const tm_cube *cube, int64_t n, int64_t t, int64_t g, double value) {
  if (cube->data) tm_store_real(cube->data + tm_dot3(cube->stride, n, t, g), cube->dtype, value);
}

TM_INLINE tm_split tm_split_offset(const tm_map *map, const tm_taps *taps, int64_t n, int64_t g) {
  const bool wide = tm_is_double(map);
  const double offset = tm_cube_load(&taps->offset, n, 0, g);
  const double whole = floor(offset);
  const double bound = (double)taps->frames.size + 1;
  const double far = wide ? offset - whole : (float)(offset - whole); /* NaN unless finite */
  const tm_split split = {far != far ? 0 : (int64_t)fmin(fmax(whole, -bound), bound), 1 - far, far};
  return split;
}

TM_INLINE int64_t tm_next_digit(int64_t *number, const tm_divider *radix) {
  const int64_t whole = *number;
  *number = tm_divide(whole, radix);
  return whole - *number * radix->size;
}

TM_INLINE int64_t tm_tap_frame(bool backward, const tm_split *split, int64_t t, int i) {
  return backward ? t + split->whole + i : t - split->whole - i;
}

TM_INLINE tm_job tm_job_of(const tm_taps *taps, bool backward, tm_split split, int64_t n, int64_t t,
                           int64_t g, int64_t piece) {
  tm_job job;
  job.begin = piece * taps->piece;
  job.end = tm_min(job.begin + taps->piece, taps->lines.rows * taps->lines.bundles.size);
  job.out = tm_dot3(taps->stride[TM_OUT], n, t, g);
  job.saved = tm_dot3(taps->stride[TM_SAVED], n, t, g);
  job.gain = backward ? 1 : tm_cube_load(&taps->weight, n, t, g);
  for (int i = 0; i < 2; i++) {
    const int64_t frame = tm_tap_frame(backward, &split, t, i);
    const bool exists = frame >= 0 && frame < taps->frames.size;
    job.tap[i] = exists ? tm_dot3(taps->stride[TM_SOURCE], n, frame, g) : TM_FILLED;
    job.factor[i] = i ? split.far : split.near;
    if (exists && backward) job.factor[i] *= tm_cube_load(&taps->weight, n, frame, g);
  }
  return job;
}

/* Blends one element, and adds its products to `sum`. Missing operands are NULL. */
TM_INLINE void tm_blend(const tm_map *map, const tm_job *job, char *out, const char *const *tap,
                        const char *saved, double *sum) {
  const bool wide = tm_is_double(map);
  const tm_dtype dtype = map->dtype[TM_OUT];
  const double input = saved ? tm_load_real(saved, dtype) : 0;
  double term[2];
  for (int k = 0; k < 2; k++) {
    const double value = tap[k] ? tm_load_real(tap[k], dtype) : 0;
    term[k] = tm_rounded(tm_times(tm_rounded(job->factor[k], wide), value), wide);
    sum[k] += value * input;
  }
  tm_store_real(out, dtype, tm_rounded(job->gain, wide) * tm_rounded(term[0] + term[1], wide));
}

/* A job's products with its two taps. `pair` is n * G + g. */
TM_INLINE double *tm_products_at(const tm_taps *taps, int64_t pair, int64_t piece, int64_t t) {
  return taps->products + 2 * ((pair * taps->pieces.size + piece) * taps->frames.size + t);
}

/* Adds every `step`-th piece, from `first`, of the products of the gradient's frame t with its two
 * taps to `sum`. */
TM_INLINE void tm_sum_products(const tm_taps *taps, int64_t pair, const tm_split *split, int64_t t,
                               int first, int step, double *sum) {
  for (int64_t piece = first; taps->jobs > 0 && piece < taps->pieces.size; piece += step) {
    for (int i = 0; i < 2; i++) {
      const int64_t frame = tm_tap_frame(false, split, t, i);
      if (frame >= 0 && frame < taps->frames.size)
        sum[i] += tm_products_at(taps, pair, piece, frame)[i];
    }
  }
}

/* Stores the weight's gradient for frame t, and returns that frame's share of the offset's. */
TM_INLINE double tm_finish_frame(const tm_taps *taps, const tm_split *split, int64_t n, int64_t t,
                                 int64_t g, const double *product) {
  tm_cube_store(&taps->weight_grad, n, t, g, split->near * product[0] + split->far * product[1]);
  return tm_cube_load(&taps->weight, n, t, g) * (product[1] - product[0]);
}

/* Plans and launches. The caller has set the taps' sizes, strides, cubes and pixel, and the slots'
 * groups, width and row. `move` is what the map covers, unless the tensors are empty. */
tm_status tm_run_interlace(tm_context *context, tm_move *move, tm_taps *taps, bool empty);

#endif
