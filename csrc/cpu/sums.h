/* Sums of an image's channels. Each work item has its own row of sums, so threads change no bit. */
#ifndef TM_CPU_SUMS_H
#define TM_CPU_SUMS_H

#include "cpu/lines.h"

enum { FEW_CHANNELS = 256 };

/* Returns the sum of a contiguous line. */
static float sum_line(const char *from, tm_dtype dtype, int64_t length) {
  const term line = make_term(from, dtype, 1, TM_AHEAD_BYTES);
  floats sums[UNROLL] = {{0}};
  int64_t i = 0;
  for (; i + (int64_t)UNROLL * LANES <= length; i += (int64_t)UNROLL * LANES) {
    floats values[UNROLL];
    load_term(values, UNROLL, &line, i, true);
    for (int v = 0; v < UNROLL; v++) sums[v] += values[v];
  }
  for (; i + LANES <= length; i += LANES)
    sums[0] += load_floats(from + i * tm_dtype_size(dtype), dtype);
  for (int v = 1; v < UNROLL; v++) sums[0] += sums[v];
  float sum = 0;
  for (int lane = 0; lane < LANES; lane++) sum += sums[0][lane];
  for (; i < length; i++) sum += (float)tm_load_real(from + i * tm_dtype_size(dtype), dtype);
  return sum;
}

/* Adds one position's channels, which are `stride` bytes apart, to `sums`. */
TM_INLINE void add_channels(float *sums, const char *from, tm_dtype dtype, int64_t stride,
                            int64_t channels) {
  int64_t c = 0;
  for (; stride == tm_dtype_size(dtype) && c + LANES <= channels; c += LANES) {
    prefetch(from, c * stride + TM_AHEAD_BYTES);
    *(floats *)(sums + c) += load_floats(from + c * stride, dtype);
  }
  for (; c < channels; c++) sums[c] += (float)tm_load_real(from + c * stride, dtype);
}

/* Adds `count` positions. Few channels would leave vectors half empty, so LANES positions that
 * follow each other go as one with that many times the channels. */
static void add_positions(float *sums, const char *from, tm_dtype dtype, const int64_t *step,
                          int64_t channels, int64_t count) {
  int64_t done = 0;
  if (channels <= FEW_CHANNELS && step[1] == tm_dtype_size(dtype) &&
      step[2] == channels * step[1]) {
    float wide[LANES * FEW_CHANNELS];
    memset(wide, 0, (size_t)(LANES * channels) * sizeof *wide);
    for (; done + LANES <= count; done += LANES)
      add_channels(wide, from + done * step[2], dtype, step[1], LANES * channels);
    for (int64_t i = 0; i < LANES; i++)
      for (int64_t c = 0; c < channels; c++) sums[c] += wide[i * channels + c];
  }
  for (; done < count; done++) add_channels(sums, from + done * step[2], dtype, step[1], channels);
}

static void sums_task(void *argument, int64_t begin, int64_t end) {
  const tm_tensor *out = ((const tm_cpu_job *)argument)->sums;
  const tm_tensor *image = ((const tm_cpu_job *)argument)->image;
  const tm_dtype dtype = image->dtype;
  const int64_t channels = image->shape[1];
  const int64_t length = image->shape[2];
  const int64_t step[] = {tm_step(image, 0), tm_step(image, 1), tm_step(image, 2)};
  const int64_t positions = image->shape[0] * length;
  const int64_t share = tm_ceil_div(positions, out->shape[0]);
  for (int64_t item = begin; item < end; item++) {
    float *sums = (float *)((char *)out->data + item * tm_step(out, 0));
    memset(sums, 0, (size_t)channels * sizeof *sums);
    const int64_t last = tm_min(positions, (item + 1) * share);
    for (int64_t at = item * share, count = 0; at < last; at += count) {
      const char *from = (const char *)image->data + at / length * step[0] + at % length * step[2];
      count = tm_min(last - at, length - at % length);
      if (step[2] == tm_dtype_size(dtype)) {
        for (int64_t c = 0; c < channels; c++)
          sums[c] += sum_line(from + c * step[1], dtype, count);
      } else {
        add_positions(sums, from, dtype, step, channels, count);
      }
    }
  }
}

#endif
