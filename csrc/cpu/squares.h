/* Transposes squares of one cache line or one word a side, in registers. */
#ifndef TM_CPU_SQUARES_H
#define TM_CPU_SQUARES_H

#include "cpu/copy.h"

enum { LINE_VECTORS = CACHE_LINE / TM_VECTOR, WORDS = TM_VECTOR / TM_WORD };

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

/* Transposes the square that each word of the registers is a row of, by log2(lanes) perfect
 * shuffles. */
TM_INLINE void transpose_words(vector *rows, int unit) {
  const int lanes = TM_WORD / unit;
  vector next[TM_WORD];
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz((unsigned)lanes); round++) {
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; i++) zip(next + i + i, rows[i], rows[i + lanes / 2], unit);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++) rows[i] = next[i];
  }
}

/* Rows or columns, each at its offset from `data`. */
typedef struct {
  char *data;
  const int64_t *at;
  int64_t count;
} listing;

/* One word of each column becomes a band of rows, each a cache line long. Without offsets, the
 * columns are lines that follow each other. */
TM_INLINE void transpose_band(listing to, const char *from, const int64_t *cols, int unit,
                              bool stream) {
  const int64_t lanes = TM_WORD / unit;
  vector rows[LINE_VECTORS][TM_WORD];
#pragma GCC unroll 4
  for (int64_t v = 0; v < LINE_VECTORS; v++) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; i++) {
      int64_t offsets[WORDS];
      for (int64_t w = 0, col = v * WORDS * lanes + i; w < WORDS; w++, col += lanes)
        offsets[w] = cols ? cols[col] : col * CACHE_LINE;
      rows[v][i] = load_words(from, offsets);
    }
    transpose_words(rows[v], unit);
  }
#pragma GCC unroll 16
  for (int i = 0; i < lanes; i++) {
    if (i == to.count) return;
    vector row[LINE_VECTORS];
    for (int v = 0; v < LINE_VECTORS; v++) row[v] = rows[v][i];
    copy_line(to.data + to.at[i], (const char *)row, stream);
  }
}

TM_INLINE void transpose_elements(listing to, listing from, int unit) {
  for (int64_t row = 0; row < to.count; row++)
    for (int64_t col = 0; col < from.count; col++)
      memcpy(to.data + to.at[row] + col * unit, from.data + from.at[col] + row * unit,
             (size_t)unit);
}

/* Where a square of one word a side lies. */
typedef struct {
  int64_t row, col;
} corner;

/* Moves a register of such squares from `next` on, which goes down the rows first. The last of a
 * row overlaps its neighbour, so there must be a word of columns. Those are read up to a whole
 * word. */
TM_INLINE void transpose_corners(listing to, listing from, corner *next, int unit) {
  const int64_t lanes = TM_WORD / unit;
  corner corners[WORDS];
  for (int w = 0; w < WORDS; w++) {
    corners[w] = (corner){next->row, tm_min(next->col, from.count - lanes)};
    next->row += lanes;
    if (next->row >= to.count) *next = (corner){0, next->col + lanes};
  }
  vector rows[TM_WORD];
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; i++) {
    int64_t offsets[WORDS];
    for (int w = 0; w < WORDS; w++)
      offsets[w] = from.at[corners[w].col + i] + corners[w].row * unit;
    rows[i] = load_words(from.data, offsets);
  }
  transpose_words(rows, unit);
#pragma GCC unroll 4
  for (int w = 0; w < WORDS; w++) {
    char *out = to.data + corners[w].col * unit;
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; i++) {
      if (i && corners[w].row + i == to.count) break;
      *(word *)(out + to.at[corners[w].row + i]) = word_of(rows[i], w);
    }
  }
}

#endif
