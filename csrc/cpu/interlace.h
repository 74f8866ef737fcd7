/* The two-tap kernel of temporal_interlace. */
#ifndef TM_CPU_INTERLACE_H
#define TM_CPU_INTERLACE_H

#include "cpu/lines.h"

typedef struct {
  char *out;
  const char *tap[2], *saved;     /* NULL where missing */
  int64_t tap_ahead, saved_ahead; /* to the next frame, which is fetched meanwhile */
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

/* Loads a vector, or its first `part` bytes unless that is 0. */
TM_INLINE floats load_tap(const char *from, int64_t at, int64_t ahead, tm_dtype dtype,
                          int64_t part) {
  if (!from) return (floats){0};
  prefetch(from, at + ahead);
  if (!part) return load_floats(from + at, dtype);
  const vector bytes = load_masked(from + at, first_bytes(part));
  return load_floats((const char *)&bytes, dtype);
}

/* Blends `rows` contiguous lines, which are shorter than a vector if and only if `part` has their
 * bytes. The last vector of a line overlaps its neighbour, so only its new lanes count in the sums.
 */
TM_INLINE void blend_vectors(tm_dtype dtype, const tm_job *job, blend *b, int64_t length,
                             int64_t rows, const int64_t *row_stride, int64_t part) {
  const blend in = *b;
  const float near = (float)job->factor[0];
  const float far = (float)job->factor[1];
  const float gain = (float)job->gain;
  if (part) length = LANES;
  float_bits fresh;
  for (int lane = 0; lane < LANES; lane++) fresh[lane] = -(lane >= (int)(-length & (LANES - 1)));
  floats near_sum = in.vector_sum[0];
  floats far_sum = in.vector_sum[1];
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < length; i += LANES) {
      const int64_t at = tm_min(i, length - LANES) * tm_dtype_size(dtype);
      const int64_t source = row * row_stride[TM_SOURCE] + at;
      const floats first = load_tap(in.tap[0], source, in.tap_ahead, dtype, part);
      const floats second = load_tap(in.tap[1], source, in.tap_ahead, dtype, part);
      char *out = in.out + row * row_stride[TM_OUT] + at;
      vector bytes = {0};
      store_value(part ? (char *)&bytes : out, dtype, gain * (near * first + far * second),
                  !part && in.stream);
      if (part) store_masked(out, bytes, first_bytes(part));
      if (!in.saved) continue;
      const floats saved =
          load_tap(in.saved, row * row_stride[TM_SAVED] + at, in.saved_ahead, dtype, part);
      const float_bits counted = i + LANES > length ? fresh : ~(float_bits){0};
      near_sum += (floats)((float_bits)(first * saved) & counted);
      far_sum += (floats)((float_bits)(second * saved) & counted);
    }
  }
  b->vector_sum[0] = near_sum;
  b->vector_sum[1] = far_sum;
}

TM_INLINE void blend_typed(tm_dtype dtype, const tm_job *job, blend *b, int64_t length,
                           int64_t rows, const int64_t *row_stride) {
  if (HAS_MASKS && length > 0 && length < LANES) {
    blend_vectors(dtype, job, b, length, rows, row_stride, length * tm_dtype_size(dtype));
  } else {
    blend_vectors(dtype, job, b, length, rows, row_stride, 0);
  }
}

static void blend_lines(const tm_map *map, const tm_job *job, blend *b, int64_t length,
                        int64_t rows, const int64_t *row_stride) {
  const tm_dtype dtype = map->dtype[TM_OUT];
  if (dtype == TM_FLOAT32) blend_typed(TM_FLOAT32, job, b, length, rows, row_stride);
  if (dtype == TM_BFLOAT16) blend_typed(TM_BFLOAT16, job, b, length, rows, row_stride);
  if (dtype == TM_FLOAT16) blend_typed(TM_FLOAT16, job, b, length, rows, row_stride);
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
  blend_lines(map, job, b, tm_round_up(length * rows, LANES), 1, s->row_stride);
  stage_operand(stage[3], out, s, TM_OUT, map->unit, length, rows);
}

static void blend_sheet(const tm_map *map, const tm_job *job, blend *b, const sheet *s) {
  const bool contiguous = s->stride[TM_OUT] == map->unit && s->stride[TM_SOURCE] == map->unit &&
                          (!s->first.at[TM_SAVED] || s->stride[TM_SAVED] == map->unit);
  /* Masked stores that overlap each other were a third as fast as staging. */
  const int64_t shortest = !HAS_MASKS ? LANES : s->rows > 1 ? LANES / 2 : 1;
  if (map->dtype[TM_OUT] == TM_FLOAT64) {
    for (int64_t row = 0; row < s->rows; row++) {
      aim(b, job, s, row, 0);
      blend_scalars(map, job, b, s->stride, s->length);
    }
  } else if (contiguous && s->length >= shortest) {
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

/* The lines of a piece from `bundle` on, as far as they are evenly spaced. Advances `bundle`. */
TM_INLINE sheet next_sheet(const tm_cpu_job *job, int64_t *bundle, int64_t end) {
  const tm_lines *lines = &job->taps->lines;
  const int64_t row = tm_divide(*bundle, &lines->bundles);
  const int64_t start = row * lines->bundles.size;
  const int64_t stop = tm_min(end, start + lines->bundles.size);
  const int64_t first = (*bundle - start) * TM_BUNDLE;
  const int64_t index = row * lines->length + first;
  sheet s = {.stride = lines->stride,
             .row_stride = job->rows->stride,
             .length = tm_min((stop - start) * TM_BUNDLE, lines->length) - first,
             .rows = 1,
             .stream = job->stream};
  if (stop - *bundle == lines->bundles.size)
    s.rows = tm_min(tm_divide(end, &lines->bundles) - row, tm_stretch(job->map, job->rows, index));
  *bundle = stop + (s.rows - 1) * lines->bundles.size;
  for (int i = 0; s.length > 0 && i <= (job->taps->backward ? TM_SAVED : TM_SOURCE); i++)
    s.first.at[i] = tm_operand_at(job->map, i, index);
  return s;
}

/* Takes a piece of one group through all frames, fetching each frame's taps during the one before.
 */
static void blend_piece(const tm_cpu_job *cpu_job, int64_t n, int64_t g, int64_t piece) {
  const tm_map *map = cpu_job->map;
  const tm_taps *taps = cpu_job->taps;
  const int64_t frames = taps->frames.size;
  const int64_t first_job = ((n * taps->groups.size + g) * taps->pieces.size + piece) * frames;
  const tm_split split = tm_split_offset(map, taps, n, g);
  const tm_job whole = tm_job_of(taps, split, n, 0, g, piece);
  double *products = taps->backward ? taps->products + 2 * first_job : NULL;
  if (products) memset(products, 0, 2 * (size_t)frames * sizeof *products);
  for (int64_t bundle = whole.begin; bundle < whole.end;) {
    const sheet s = next_sheet(cpu_job, &bundle, whole.end);
    for (int64_t t = 0; s.length > 0 && t < frames; t++) {
      const tm_job job = tm_job_of(taps, split, n, t, g, piece);
      blend b = {.tap_ahead = taps->stride[TM_SOURCE][1], .saved_ahead = taps->stride[TM_SAVED][1]};
      blend_sheet(map, &job, &b, &s);
      for (int k = 0; products && k < 2; k++) {
        for (int lane = 0; lane < LANES; lane++) b.sum[k] += b.vector_sum[k][lane];
        products[2 * t + k] += b.sum[k];
      }
    }
  }
}

/* An item is a piece of a group. Groups go fastest, since they may share the piece's lines. */
static void interlace_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  for (int64_t item = begin; item < end; item++) {
    int64_t n = item;
    const int64_t g = tm_next_digit(&n, &job->taps->groups);
    const int64_t piece = tm_next_digit(&n, &job->taps->pieces);
    blend_piece(job, n, g, piece);
  }
  if (job->stream) finish_streaming();
}

#endif
