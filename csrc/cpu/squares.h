/* Transposes a square of one cache line a side, in registers. */
#ifndef TM_CPU_SQUARES_H
#define TM_CPU_SQUARES_H

#include "cpu/copy.h"

enum { LINE_VECTORS = CACHE_LINE / TM_VECTOR };

/* In each word, the first (`half` 0) or second (8) halves of a and b, element by element in turn.
 */
#define ZIP_PICK(i, unit, half)                                                                    \
  ((half) + (i) / (2 * (unit)) * (unit) + (i) % (unit) + (i) / (unit) % 2 * TM_VECTOR)
#define ZIP_PICKS(i, unit, half)                                                                   \
  ZIP_PICK(i, unit, half), ZIP_PICK((i) + 1, unit, half), ZIP_PICK((i) + 2, unit, half),           \
      ZIP_PICK((i) + 3, unit, half)
#define ZIP_16(unit, half)                                                                         \
  ZIP_PICKS(0, unit, half), ZIP_PICKS(4, unit, half), ZIP_PICKS(8, unit, half),                    \
      ZIP_PICKS(12, unit, half)
#define ZIP_32(unit, half) ZIP_16(unit, half), ZIP_16(unit, (half) + 16)
#define ZIP_64(unit, half) ZIP_32(unit, half), ZIP_32(unit, (half) + 32)
#define ZIP_OF(width) ZIP_##width
#define ZIP_ALL(width, unit, half) ZIP_OF(width)(unit, half)
#ifdef __clang__
#define ZIP(a, b, unit, half) __builtin_shufflevector(a, b, ZIP_ALL(TM_VECTOR, unit, half))
#else
#define ZIP(a, b, unit, half) __builtin_shuffle(a, b, (vector){ZIP_ALL(TM_VECTOR, unit, half)})
#endif

TM_INLINE void zip(vector *pair, vector a, vector b, int unit) {
  if (unit == 1) {
    pair[0] = ZIP(a, b, 1, 0), pair[1] = ZIP(a, b, 1, 8);
  } else if (unit == 2) {
    pair[0] = ZIP(a, b, 2, 0), pair[1] = ZIP(a, b, 2, 8);
  } else if (unit == 4) {
    pair[0] = ZIP(a, b, 4, 0), pair[1] = ZIP(a, b, 4, 8);
  } else {
    pair[0] = ZIP(a, b, 8, 0), pair[1] = ZIP(a, b, 8, 8);
  }
}

/* Takes one word from each of TM_VECTOR / unit lines that follow each other, and gives a register
 * for each element of a word. log2(lanes) perfect shuffles do that. */
TM_INLINE void transpose_words(vector *rows, const char *lines, int unit) {
  const int lanes = TM_WORD / unit;
  const int64_t gap = (int64_t)CACHE_LINE * lanes;
  const int64_t offsets[] = {0, gap, 2 * gap, 3 * gap};
  vector next[TM_WORD];
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; i++) rows[i] = load_words(lines + i * CACHE_LINE, offsets);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz((unsigned)lanes); round++) {
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; i++) zip(next + i + i, rows[i], rows[i + lanes / 2], unit);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++) rows[i] = next[i];
  }
}

/* One word of each of `lines` becomes a band of rows, of which the first `count` are stored, with
 * `bytes` each, at their offsets from `to`. Only whole, aligned lines are streamed. */
TM_INLINE void transpose_band(char *to, const int64_t *offsets, int64_t count, int64_t bytes,
                              const char *lines, int unit, bool stream) {
  const int lanes = TM_WORD / unit;
  vector rows[LINE_VECTORS][TM_WORD];
#pragma GCC unroll 4
  for (int64_t v = 0; v < LINE_VECTORS; v++)
    transpose_words(rows[v], lines + v * TM_VECTOR / unit * CACHE_LINE, unit);
#pragma GCC unroll 16
  for (int i = 0; i < lanes; i++) {
    if (i == count) return;
    vector row[LINE_VECTORS];
    for (int v = 0; v < LINE_VECTORS; v++) row[v] = rows[v][i];
    if (bytes == CACHE_LINE) {
      copy_line(to + offsets[i], (const char *)row, stream);
    } else if (HAS_MASKS) {
      store_masked(to + offsets[i], row[0], first_bytes(bytes));
    } else {
      copy_short(to + offsets[i], (const char *)row, bytes);
    }
  }
}

#endif
