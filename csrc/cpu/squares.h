/* Transposes a square of one cache line a side, in registers. */
#ifndef TM_CPU_SQUARES_H
#define TM_CPU_SQUARES_H

#include "cpu/copy.h"

enum { LINE_VECTORS = CACHE_LINE / TM_VECTOR };

/* In each word, the first halves of a and b and then the second, element by element in turn. */
#if TM_VECTOR == 64
#define ZIP(bits, lanes)                                                                           \
  (vector) _mm512_unpacklo_epi##bits((__m512i)a, (__m512i)b),                                      \
      (vector)_mm512_unpackhi_epi##bits((__m512i)a, (__m512i)b)
#elif TM_VECTOR == 32
#define ZIP(bits, lanes)                                                                           \
  (vector) _mm256_unpacklo_epi##bits((__m256i)a, (__m256i)b),                                      \
      (vector)_mm256_unpackhi_epi##bits((__m256i)a, (__m256i)b)
#elif defined(__aarch64__)
#define ZIP(bits, lanes)                                                                           \
  (vector) vzip1q_u##bits((uint##bits##x##lanes##_t)a, (uint##bits##x##lanes##_t)b),               \
      (vector)vzip2q_u##bits((uint##bits##x##lanes##_t)a, (uint##bits##x##lanes##_t)b)
#else
#define ZIP(bits, lanes)                                                                           \
  (vector) _mm_unpacklo_epi##bits((__m128i)a, (__m128i)b),                                         \
      (vector)_mm_unpackhi_epi##bits((__m128i)a, (__m128i)b)
#endif

TM_INLINE void zip(vector *pair, vector a, vector b, int unit) {
  const vector zipped[] = {ZIP(8, 16), ZIP(16, 8), ZIP(32, 4), ZIP(64, 2)};
  for (int half = 0; half < 2; half++)
    pair[half] = zipped[2 * __builtin_ctz((unsigned)unit) + half];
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
