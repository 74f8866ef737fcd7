/* Sums of an image's channels. Each work item has its own row of sums, so threads change no bit. */
#ifndef TM_CPU_SUMS_H
#define TM_CPU_SUMS_H

#include "cpu/lines.h"

enum {
  WIDE_SUMS = 256 * LANES, /* the most that are kept apart, and added up at the end, */
  LEAST_REPEATS = 4        /* if each has so many terms */
};

/* Returns the sum of a contiguous line. Its last vector overlaps its neighbour. */
TM_INLINE float sum_line(const char *from, tm_dtype dtype, int64_t length) {
  const term line = make_term(from, dtype, 1, TM_AHEAD_BYTES);
  const int64_t size = tm_dtype_size(dtype);
  floats sums[UNROLL] = {{0}};
  int64_t i = 0;
  if (length < LANES) {
    float sum = 0;
    for (; i < length; i++) sum += (float)tm_load_real(from + i * size, dtype);
    return sum;
  }
  for (; i + (int64_t)UNROLL * LANES < length; i += (int64_t)UNROLL * LANES) {
    floats values[UNROLL];
    load_vectors(values, UNROLL, &line, i, dtype, true);
    for (int v = 0; v < UNROLL; v++) sums[v] += values[v];
  }
  prefetch(from, i * size + TM_AHEAD_BYTES);
  for (; i + LANES < length; i += LANES) sums[0] += load_floats(from + i * size, dtype);
  sums[1] += (floats)((float_bits)load_floats(from + (length - LANES) * size, dtype) &
                      unseen_lanes(length));
  for (int v = 1; v < UNROLL; v++) sums[0] += sums[v];
  return sum_lanes(sums[0]);
}

/* Adds one position's channels, which are `stride` bytes apart, to `sums`. */
TM_INLINE void add_channels(float *sums, const char *from, tm_dtype dtype, int64_t stride,
                            int64_t channels) {
  const term line = make_term(from, dtype, 1, TM_AHEAD_BYTES);
  const int64_t contiguous = stride == tm_dtype_size(dtype) ? channels : 0;
  int64_t c = 0;
  for (; c + (int64_t)UNROLL * LANES <= contiguous; c += (int64_t)UNROLL * LANES) {
    floats values[UNROLL];
    load_vectors(values, UNROLL, &line, c, dtype, true);
    for (int64_t v = 0; v < UNROLL; v++) *(floats *)(sums + c + v * LANES) += values[v];
  }
  prefetch(from, c * stride + TM_AHEAD_BYTES);
  for (; c + LANES <= contiguous; c += LANES)
    *(floats *)(sums + c) += load_floats(from + c * stride, dtype);
  for (; c < channels; c++) sums[c] += (float)tm_load_real(from + c * stride, dtype);
}

/* Adds `count` positions. Few channels would leave vectors half empty, so positions that follow
 * each other go as one with that many times the channels. */
TM_INLINE void add_positions(float *sums, const char *from, tm_dtype dtype, const int64_t *step,
                             int64_t channels, int64_t count) {
  const int64_t joined = tm_min(WIDE_SUMS / channels, count / LEAST_REPEATS) & -LANES;
  int64_t done = 0;
  if (joined && step[1] == tm_dtype_size(dtype) && step[2] == channels * step[1]) {
    float wide[WIDE_SUMS];
    memset(wide, 0, (size_t)(joined * channels) * sizeof *wide);
    for (; done + joined <= count; done += joined)
      add_channels(wide, from + done * step[2], dtype, step[1], joined * channels);
    for (int64_t i = 0; i < joined; i++)
      for (int64_t c = 0; c < channels; c++) sums[c] += wide[i * channels + c];
  }
  for (; done < count; done++) add_channels(sums, from + done * step[2], dtype, step[1], channels);
}

TM_INLINE void sum_share(float *sums, const tm_tensor *image, tm_dtype dtype, tm_range share) {
  const int64_t channels = image->shape[1];
  const int64_t step[] = {tm_step(image, 0), tm_step(image, 1), tm_step(image, 2)};
  const bool seamless = step[0] == image->shape[2] * step[2]; /* the images make one long line */
  const int64_t length = image->shape[2] * (seamless ? image->shape[0] : 1);
  const char *first = (const char *)image->data + share.begin / length * step[0];
  for (int64_t at = share.begin % length, left = share.end - share.begin;; first += step[0]) {
    const char *from = first + at * step[2];
    const int64_t count = tm_min(left, length - at);
    if (step[2] == tm_dtype_size(dtype)) {
      for (int64_t c = 0; c < channels; c++) sums[c] += sum_line(from + c * step[1], dtype, count);
    } else {
      add_positions(sums, from, dtype, step, channels, count);
    }
    left -= count;
    if (!left) return;
    at = 0;
  }
}

static void sums_task(void *argument, int64_t begin, int64_t end) {
  const tm_tensor *out = ((const tm_cpu_job *)argument)->sums;
  const tm_tensor *image = ((const tm_cpu_job *)argument)->image;
  const int64_t positions = image->shape[0] * image->shape[2];
  const int64_t each = tm_ceil_div(positions, out->shape[0]);
  for (int64_t item = begin; item < end; item++) {
    float *sums = (float *)((char *)out->data + item * tm_step(out, 0));
    const tm_range share = {item * each, tm_min(positions, (item + 1) * each)};
    memset(sums, 0, (size_t)image->shape[1] * sizeof *sums);
    if (share.begin >= share.end) continue;
    if (image->dtype == TM_FLOAT16) sum_share(sums, image, TM_FLOAT16, share);
    if (image->dtype == TM_BFLOAT16) sum_share(sums, image, TM_BFLOAT16, share);
  }
}

#endif
