/* The few operations that differ between instruction sets. TM_VECTOR is the register width in
 * bytes: 16 (SSE2 or NEON), 32 (AVX2) or 64 (AVX-512). */
#ifndef TM_CPU_VECTOR_H
#define TM_CPU_VECTOR_H

#include "cpu/isa.h"

enum { LANES = TM_VECTOR / 4 };

typedef uint8_t word __attribute__((vector_size(TM_WORD), aligned(1), may_alias));
typedef uint8_t vector __attribute__((vector_size(TM_VECTOR), aligned(1), may_alias));
typedef float floats __attribute__((vector_size(TM_VECTOR), aligned(1), may_alias));
typedef uint32_t float_bits __attribute__((vector_size(TM_VECTOR)));
typedef uint16_t halves __attribute__((vector_size(TM_VECTOR / 2), aligned(1), may_alias));

/* A register of words, of which the i-th is at `from + offsets[i]`. */
TM_INLINE vector load_words(const char *from, const int64_t *offsets) {
#define WORD_AT(i) (*(const word *)(from + offsets[i]))
#if TM_VECTOR == 64
  __m512i value = _mm512_castsi128_si512((__m128i)WORD_AT(0));
  value = _mm512_inserti32x4(value, (__m128i)WORD_AT(1), 1);
  value = _mm512_inserti32x4(value, (__m128i)WORD_AT(2), 2);
  return (vector)_mm512_inserti32x4(value, (__m128i)WORD_AT(3), 3);
#elif TM_VECTOR == 32
  return (vector)_mm256_inserti128_si256(_mm256_castsi128_si256((__m128i)WORD_AT(0)),
                                         (__m128i)WORD_AT(1), 1);
#else
  return WORD_AT(0);
#endif
#undef WORD_AT
}

TM_INLINE word word_of(vector value, int i) {
#if TM_VECTOR == 64
#define PART(i) (word) _mm512_extracti32x4_epi32((__m512i)value, i)
  const word words[] = {PART(0), PART(1), PART(2), PART(3)};
#undef PART
#elif TM_VECTOR == 32
  const word words[] = {(word)_mm256_castsi256_si128((__m256i)value),
                        (word)_mm256_extracti128_si256((__m256i)value, 1)};
#else
  const word words[] = {value};
#endif
  return words[i];
}

/* A lane is the part of a register that a shuffle of bytes can reach across. */
enum {
  LANE_BYTES = TM_VECTOR == 64 ? 64 : TM_WORD,
  TWINS = TM_VECTOR / LANE_BYTES,
  NO_PICK = 0x80
};

/* A register of lanes, each at its own offset. */
TM_INLINE vector load_lanes(const char *from, const int64_t *offsets) {
  return TWINS == 1 ? *(const vector *)(from + *offsets) : load_words(from, offsets);
}

/* Adds to `value`, which is zero there, the bytes of each lane that `picks` names. */
TM_INLINE vector pick_bytes(vector value, vector bytes, vector picks) {
#if TM_VECTOR == 64
  const __mmask64 picked = _mm512_testn_epi8_mask((__m512i)picks, _mm512_set1_epi8((char)NO_PICK));
  return value | (vector)_mm512_maskz_permutexvar_epi8(picked, (__m512i)picks, (__m512i)bytes);
#elif TM_VECTOR == 32
  return value | (vector)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)picks);
#elif defined(__aarch64__)
  return value | (vector)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)picks);
#else
  for (int i = 0; i < TM_WORD; i++) value[i] |= picks[i] < TM_WORD ? bytes[picks[i]] : 0;
  return value;
#endif
}

/* Loads and stores of the bytes that a mask has a bit for; a load zeros the others. HAS_MASKS
 * guards every use. */
enum { HAS_MASKS = TM_VECTOR == 64 };

TM_INLINE uint64_t first_bytes(int64_t bytes) { return ~UINT64_C(0) >> (64 - bytes); }

#if TM_VECTOR == 64
TM_INLINE vector load_masked(const char *from, uint64_t mask) {
  return (vector)_mm512_maskz_loadu_epi8(mask, from);
}

TM_INLINE void store_masked(char *to, vector value, uint64_t mask) {
  _mm512_mask_storeu_epi8(to, mask, (__m512i)value);
}
#else
#define load_masked(from, mask) ((void)(from), (void)(mask), (vector){0})
#define store_masked(to, value, mask) ((void)(to), (void)(value), (void)(mask))
#endif

/* Stores past the cache, which saves reading the line first. `to` is aligned. */
TM_INLINE void stream_vector(char *to, vector value) {
#if TM_VECTOR == 64
  _mm512_stream_si512((void *)to, (__m512i)value);
#elif TM_VECTOR == 32
  _mm256_stream_si256((__m256i *)to, (__m256i)value);
#elif defined(__x86_64__)
  _mm_stream_si128((__m128i *)to, (__m128i)value);
#else
  *(vector *)to = value;
#endif
}

TM_INLINE void stream_word(char *to, word value) {
#ifdef __x86_64__
  _mm_stream_si128((__m128i *)to, (__m128i)value);
#else
  *(word *)to = value;
#endif
}

/* Streams a register's first bytes to a word's address. */
TM_INLINE void stream_words(char *to, vector value, int64_t bytes) {
  if (bytes == TM_VECTOR && tm_address(to) % TM_VECTOR == 0) {
    stream_vector(to, value);
    return;
  }
  for (int64_t at = 0; at < bytes; at += TM_WORD)
    stream_word(to + at, *(const word *)((const char *)&value + at));
}

/* With `stream`, the lanes start on words. */
TM_INLINE void store_lanes(char *to, const int64_t *offsets, vector value, bool stream) {
#if TM_VECTOR == 32
  for (int i = 0; i < TWINS; i++) {
    if (stream) stream_word(to + offsets[i], word_of(value, i));
    if (!stream) *(word *)(to + offsets[i]) = word_of(value, i);
  }
#else
  if (stream) stream_words(to + *offsets, value, TM_VECTOR);
  if (!stream) *(vector *)(to + *offsets) = value;
#endif
}

/* Orders a task's streaming stores before whatever follows it. */
TM_INLINE void finish_streaming(void) {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

/* `dtype` is not TM_FLOAT64. */
TM_INLINE floats load_floats(const char *from, tm_dtype dtype) {
  if (dtype == TM_FLOAT32) return *(const floats *)from;
  const halves bits = *(const halves *)from;
#if TM_VECTOR == 64
  if (dtype == TM_BFLOAT16) return (floats)((float_bits)_mm512_cvtepu16_epi32((__m256i)bits) << 16);
  return (floats)_mm512_cvtph_ps((__m256i)bits);
#elif TM_VECTOR == 32
  /* One shuffle is faster than widening and shifting. */
  const float_bits picks = (float_bits){0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
  if (dtype == TM_BFLOAT16)
    return (floats)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)bits), (__m256i)picks);
  return (floats)_mm256_cvtph_ps((__m128i)bits);
#else
  if (dtype == TM_BFLOAT16) return (floats)(__builtin_convertvector(bits, float_bits) << 16);
  floats result;
  for (int i = 0; i < LANES; i++) result[i] = tm_widen_half(bits[i]);
  return result;
#endif
}

TM_INLINE floats splat(float value) { return value - (floats){0}; }

/* A mask. `first` may lie outside the vector, by less than 2^31. */
TM_INLINE float_bits lanes_from(int64_t first) {
  typedef int32_t numbers __attribute__((vector_size(TM_VECTOR)));
  numbers lanes;
  for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
  return (float_bits)(lanes >= (int32_t)first);
}

/* The lanes of a line's last vector that do not overlap the whole vectors before it. */
TM_INLINE float_bits unseen_lanes(int64_t length) { return lanes_from(-length & (LANES - 1)); }

TM_INLINE float sum_lanes(floats value) {
  typedef float quad __attribute__((vector_size(TM_WORD)));
  quad sum = (quad)word_of((vector)value, 0);
  for (int i = 1; i < TM_VECTOR / TM_WORD; i++) sum += (quad)word_of((vector)value, i);
  return sum[0] + sum[2] + (sum[1] + sum[3]);
}

/* Wrong for NaN. */
TM_INLINE float_bits round_bfloats(floats value) {
  const float_bits bits = (float_bits)value;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Stores four vectors as bf16 in half the instructions, or returns false if it cannot, as for NaN.
 * With `stream`, `to` is a word's address. */
TM_INLINE bool store_bfloats(char *to, const floats *values, bool stream) {
#if TM_VECTOR == 64
  if (_mm512_cmp_ps_mask((__m512)values[0], (__m512)values[1], _CMP_UNORD_Q) |
      _mm512_cmp_ps_mask((__m512)values[2], (__m512)values[3], _CMP_UNORD_Q))
    return false;
  for (int64_t v = 0; v < 4; v += 2) {
    const __m512i pair = _mm512_packus_epi32((__m512i)round_bfloats(values[v]),
                                             (__m512i)round_bfloats(values[v + 1]));
    const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    const int64_t offset = v * TM_VECTOR / 2;
    store_lanes(to, &offset, (vector)_mm512_permutexvar_epi64(order, pair), stream);
  }
  return true;
#elif TM_VECTOR == 32
  const __m256 nan =
      _mm256_or_ps(_mm256_cmp_ps((__m256)values[0], (__m256)values[1], _CMP_UNORD_Q),
                   _mm256_cmp_ps((__m256)values[2], (__m256)values[3], _CMP_UNORD_Q));
  if (_mm256_movemask_ps(nan)) return false;
  for (int64_t v = 0; v < 4; v += 2) {
    const __m256i pair = _mm256_packus_epi32((__m256i)round_bfloats(values[v]),
                                             (__m256i)round_bfloats(values[v + 1]));
    const vector sorted = (vector)_mm256_permute4x64_epi64(pair, 0xd8);
    if (stream) stream_words(to + v * TM_WORD, sorted, TM_VECTOR);
    if (!stream) *(vector *)(to + v * TM_WORD) = sorted;
  }
  return true;
#else
  (void)to, (void)values, (void)stream;
  return false;
#endif
}

TM_INLINE void store_floats(char *to, tm_dtype dtype, floats value) {
  if (dtype == TM_FLOAT32) {
    *(floats *)to = value;
  } else if (dtype == TM_BFLOAT16) {
    const float_bits nan = (float_bits)(value != value);
    const float_bits rounded = (round_bfloats(value) & ~nan) | (nan & 0x7fc0);
#if TM_VECTOR == 32
    *(halves *)to = (halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)rounded),
                                             _mm256_extracti128_si256((__m256i)rounded, 1));
#else
    *(halves *)to = __builtin_convertvector(rounded, halves);
#endif
  } else {
#if TM_VECTOR == 64
    *(halves *)to = (halves)_mm512_cvtps_ph((__m512)value, _MM_FROUND_TO_NEAREST_INT);
#elif TM_VECTOR == 32
    *(halves *)to = (halves)_mm256_cvtps_ph((__m256)value, _MM_FROUND_TO_NEAREST_INT);
#else
    for (int i = 0; i < LANES; i++) ((uint16_t *)to)[i] = tm_narrow_half(value[i]);
#endif
  }
}

#endif
