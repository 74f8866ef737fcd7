/* The arithmetic: out = source * scale + bias + residual, over a sheet of lines. */
#ifndef TM_CPU_LINES_H
#define TM_CPU_LINES_H

#include "cpu/copy.h"

enum { UNROLL = 4, STAGE = 256 }; /* vectors per dtype decision, and elements per gathered block */

/* Shorter lines are streamed only if they are whole cache lines. Sharing those with plain stores of
 * fill was 2.5 times as slow. */
enum { RAGGED_STREAM = 1024 };

/* Where each operand's line starts, or NULL. */
typedef struct {
  char *at[TM_OPERANDS];
} line;

/* Rows of lines, each operand with a stride along both. */
typedef struct {
  line first;
  const int64_t *stride, *row_stride;
  int64_t length, rows;
  bool stream;
  int64_t ahead[TM_RESIDUAL + 1]; /* from the source and the residual to what is fetched */
  int64_t drift;                  /* of the first of these, from row to row */
} sheet;

static void combine_scalars(const tm_map *map, const sheet *s) {
  for (int64_t row = 0; row < s->rows; row++) {
    for (int64_t i = 0; i < s->length; i++) {
      line l = s->first;
      for (int k = 0; k < TM_OPERANDS; k++)
        if (l.at[k]) l.at[k] += row * s->row_stride[k] + i * s->stride[k];
      tm_combine(map, l.at);
    }
  }
}

/* A line of fp32 or narrower numbers that is contiguous, or else one `constant`. */
typedef struct {
  const char *at;
  tm_dtype dtype;
  bool varies;
  float constant;
  int64_t ahead;
} term;

TM_INLINE term make_term(const char *at, tm_dtype dtype, int64_t stride, int64_t ahead) {
  return (term){at, dtype, stride != 0, at && !stride ? (float)tm_load_real(at, dtype) : 0, ahead};
}

TM_INLINE void load_vectors(floats *values, int count, const term *t, int64_t first, tm_dtype dtype,
                            bool fetch) {
  const char *from = t->at + first * tm_dtype_size(dtype);
  const int64_t step = (int64_t)LANES * tm_dtype_size(dtype);
  for (int64_t at = 0; fetch && at < count * step; at += CACHE_LINE) prefetch(from, at + t->ahead);
  for (int v = 0; v < count; v++) values[v] = load_floats(from + v * step, dtype);
}

TM_INLINE void load_term(floats *values, int count, const term *t, int64_t first, bool fetch) {
  if (!t->varies) {
    for (int v = 0; v < count; v++) values[v] = splat(t->constant);
  } else if (t->dtype == TM_FLOAT32) {
    load_vectors(values, count, t, first, TM_FLOAT32, fetch);
  } else if (t->dtype == TM_BFLOAT16) {
    load_vectors(values, count, t, first, TM_BFLOAT16, fetch);
  } else {
    load_vectors(values, count, t, first, TM_FLOAT16, fetch);
  }
}

TM_INLINE void store_value(char *to, tm_dtype dtype, floats value, bool stream) {
  if (!stream) {
    store_floats(to, dtype, value);
    return;
  }
  vector packed = (vector)value;
  if (dtype == TM_FLOAT32) {
    stream_words(to, packed, TM_VECTOR);
  } else {
    store_floats((char *)&packed, dtype, value);
    stream_words(to, packed, TM_VECTOR / 2);
  }
}

TM_INLINE void store_values(char *to, tm_dtype dtype, const floats *values, int count,
                            int64_t first, bool stream) {
  if (dtype == TM_FLOAT32) {
    for (int v = 0; v < count; v++)
      store_value(to + 4 * (first + (int64_t)v * LANES), TM_FLOAT32, values[v], stream);
  } else if (dtype == TM_BFLOAT16) {
    if (count == UNROLL && store_bfloats(to + 2 * first, values, stream)) return;
    for (int v = 0; v < count; v++)
      store_value(to + 2 * (first + (int64_t)v * LANES), TM_BFLOAT16, values[v], stream);
  } else {
    for (int v = 0; v < count; v++)
      store_value(to + 2 * (first + (int64_t)v * LANES), TM_FLOAT16, values[v], stream);
  }
}

TM_INLINE void combine_step(char *out, tm_dtype dtype, const term *terms, int64_t first, int count,
                            bool stream) {
  floats values[UNROLL];
  floats other[UNROLL];
  load_term(values, count, &terms[TM_SOURCE], first, true);
  if (terms[TM_SCALE].at) {
    load_term(other, count, &terms[TM_SCALE], first, false);
    for (int v = 0; v < count; v++) values[v] *= other[v];
  }
  if (terms[TM_BIAS].at) {
    load_term(other, count, &terms[TM_BIAS], first, false);
    for (int v = 0; v < count; v++) values[v] += other[v];
  }
  if (terms[TM_RESIDUAL].at) {
    load_term(other, count, &terms[TM_RESIDUAL], first, true);
    for (int v = 0; v < count; v++) values[v] += other[v];
  }
  store_values(out, dtype, values, count, first, stream);
}

/* Every operand is contiguous or constant, and a line has at least LANES. The last vector overlaps
 * its neighbour, which is harmless since no operand is the output. */
TM_INLINE void combine_typed(const tm_map *map, const sheet *s, tm_dtype dtype, bool alike) {
  term terms[TM_OPERANDS];
#pragma GCC unroll 4
  for (int i = TM_SOURCE; i < TM_OPERANDS; i++)
    terms[i] =
        make_term(s->first.at[i], map->dtype[i], s->stride[i], i <= TM_RESIDUAL ? s->ahead[i] : 0);
  char *out = s->first.at[TM_OUT];
  const int64_t count = s->length;
  const int64_t bytes = count * map->unit;
  const bool may_stream = s->stream && LANES * map->unit >= TM_WORD && count % LANES == 0;
  const int64_t grain = bytes < RAGGED_STREAM ? CACHE_LINE : TM_WORD;
  for (int64_t row = 1;; row++) {
    for (int i = TM_SOURCE; alike && i <= TM_RESIDUAL; i++) {
      terms[i].dtype = dtype;
      terms[i].varies = true;
    }
    const bool stream = may_stream && !((tm_address(out) | bytes) & (grain - 1));
    int64_t first = 0;
    for (; first + (int64_t)UNROLL * LANES <= count; first += (int64_t)UNROLL * LANES)
      combine_step(out, dtype, terms, first, UNROLL, stream);
    for (; first < count; first += LANES)
      combine_step(out, dtype, terms, tm_min(first, count - LANES), 1, stream);
    const term *residual = &terms[TM_RESIDUAL];
    if (residual->at) /* the steps miss an unaligned row's last cache line */
      prefetch(residual->at, count * s->stride[TM_RESIDUAL] - 1 + residual->ahead);
    if (row == s->rows) return;
    out += s->row_stride[TM_OUT];
    terms[TM_SOURCE].ahead += s->drift;
#pragma GCC unroll 4
    for (int i = TM_SOURCE; i < TM_OPERANDS; i++)
      if (terms[i].at && s->row_stride[i])
        terms[i] =
            make_term(terms[i].at + s->row_stride[i], map->dtype[i], s->stride[i], terms[i].ahead);
  }
}

/* Most often the large operands have one dtype, which saves deciding on it for every vector. */
static void combine_vectors(const tm_map *map, const sheet *s) {
  const tm_dtype dtype = map->dtype[TM_OUT];
  bool alike = true;
  for (int i = TM_SOURCE; i <= TM_RESIDUAL; i++)
    alike &= !s->first.at[i] || (map->dtype[i] == dtype && s->stride[i]);
  if (!alike) {
    combine_typed(map, s, dtype, false);
  } else if (dtype == TM_FLOAT32) {
    combine_typed(map, s, TM_FLOAT32, true);
  } else if (dtype == TM_BFLOAT16) {
    combine_typed(map, s, TM_BFLOAT16, true);
  } else {
    combine_typed(map, s, TM_FLOAT16, true);
  }
}

/* Which operands must be gathered before vectors can read them. */
TM_INLINE unsigned scattered_operands(const tm_map *map, const int64_t *stride) {
  unsigned mask = 0;
  for (int i = 0; i < TM_OPERANDS; i++)
    mask |= (unsigned)(stride[i] && stride[i] != tm_dtype_size(map->dtype[i])) << i;
  return mask;
}

TM_INLINE bool needs_scalars(const tm_map *map, const int64_t *stride) {
  for (int i = 0; i < TM_OPERANDS; i++)
    if (stride[i] && map->dtype[i] == TM_FLOAT64) return true;
  return tm_is_double(map);
}

/* Copies `rows` lines of `length` elements of `size` bytes between an operand and a dense stage. */
static void stage_operand(char *stage, char *at, const sheet *s, int operand, int64_t size,
                          int64_t length, int64_t rows) {
  const bool by_rows = s->stride[operand] == size;
  const bool across = by_rows || length < rows;
  const int64_t bytes = by_rows ? length * size : size;
  const int64_t passes = by_rows ? 1 : across ? length : rows;
  const int64_t near = across ? s->row_stride[operand] : s->stride[operand];
  const int64_t far = across ? s->stride[operand] : s->row_stride[operand];
  const int64_t stage_near = across ? length * size : size;
  const int64_t stage_far = across ? size : length * size;
  const int64_t count = across ? rows : length;
  for (int64_t p = 0; p < passes; p++) {
    if (operand == TM_OUT) {
      copy_strided(at + p * far, stage + p * stage_far, (step){near, stage_near}, bytes, count,
                   false);
    } else {
      copy_strided(stage + p * stage_far, at + p * far, (step){stage_near, near}, bytes, count,
                   false);
    }
  }
}

/* Combines short or strided lines as one long line, staging the operands that are not one. */
static void combine_staged(const tm_map *map, const sheet *s, int64_t row, int64_t rows,
                           int64_t first, int64_t length) {
  _Alignas(CACHE_LINE) char stage[TM_OPERANDS][STAGE * sizeof(double)];
  int64_t stride[TM_OPERANDS] = {0};
  line l = {{NULL}};
  char *out = NULL;
  for (int i = 0; i < TM_OPERANDS; i++) {
    if (!s->first.at[i]) continue;
    const int64_t size = tm_dtype_size(map->dtype[i]);
    l.at[i] = s->first.at[i] + row * s->row_stride[i] + first * s->stride[i];
    if (i != TM_OUT && !s->stride[i] && (rows == 1 || !s->row_stride[i])) continue;
    stride[i] = size;
    if ((length == 1 || s->stride[i] == size) && (rows == 1 || s->row_stride[i] == length * size))
      continue;
    if (i == TM_OUT) {
      out = l.at[i];
    } else {
      if (i <= TM_RESIDUAL && s->stride[i] <= CACHE_LINE)
        fetch_runs(l.at[i], s->ahead[i], s->row_stride[i], length * s->stride[i], rows);
      stage_operand(stage[i], l.at[i], s, i, size, length, rows);
    }
    l.at[i] = stage[i];
  }
  const sheet staged = {l,
                        stride,
                        stride,
                        rows * length,
                        1,
                        s->stream && !out,
                        {0, s->ahead[TM_SOURCE], s->ahead[TM_RESIDUAL]},
                        0};
  (staged.length < LANES || needs_scalars(map, stride) ? combine_scalars
                                                       : combine_vectors)(map, &staged);
  if (out) stage_operand(stage[TM_OUT], out, s, TM_OUT, map->unit, length, rows);
}

static void combine_sheet(const tm_map *map, const sheet *s) {
  const bool scalars = needs_scalars(map, s->stride) || s->rows * s->length < LANES;
  if (scalars ||
      (s->length >= (s->rows > 1 ? 2 * LANES : LANES) && !scattered_operands(map, s->stride))) {
    (scalars ? combine_scalars : combine_vectors)(map, s);
    return;
  }
  const int64_t batch = tm_max(1, STAGE / s->length);
  for (int64_t row = 0; row < s->rows; row += batch)
    for (int64_t first = 0; first < s->length; first += STAGE)
      combine_staged(map, s, row, tm_min(batch, s->rows - row), first,
                     tm_min(STAGE, s->length - first));
}

/* Arithmetic moves fill with zero. */
static void zero_sheet(const tm_map *map, const sheet *s) {
  const bool contiguous = s->stride[TM_OUT] == map->unit;
  for (int64_t row = 0; row < s->rows; row++) {
    char *out = s->first.at[TM_OUT] + row * s->row_stride[TM_OUT];
    for (int64_t i = 0; i < (contiguous ? 1 : s->length); i++)
      memset(out + i * s->stride[TM_OUT], 0, (size_t)((contiguous ? s->length : 1) * map->unit));
  }
}

#endif
