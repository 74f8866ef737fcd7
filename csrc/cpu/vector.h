/* The few operations that differ between instruction sets. TM_VECTOR is the register width in
 * bytes: 16 (SSE2 or NEON), 32 (AVX2) or 64 (AVX-512). */
#ifndef TM_CPU_VECTOR_H
#define TM_CPU_VECTOR_H

#include "cpu/isa.h"

enum { LANES = TM_VECTOR / 4, CACHE_LINE = 64 };

typedef uint8_t word __attribute__((vector_size(TM_WORD), aligned(1), may_alias));
typedef uint8_t vector __attribute__((vector_size(TM_VECTOR), aligned(1), may_alias));
typedef float floats __attribute__((vector_size(TM_VECTOR), aligned(1), may_alias));
typedef uint32_t float_bits __attribute__((vector_size(TM_VECTOR)));
typedef uint16_t halves __attribute__((vector_size(TM_VECTOR / 2), aligned(1), may_alias));

/* Words side by side in one register, each shuffled within itself. */
enum { TWINS = TM_VECTOR > TM_WORD ? 2 : 1 };
typedef uint8_t twins __attribute__((vector_size(TWINS * TM_WORD), aligned(1), may_alias));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (twins){__VA_ARGS__})
#endif

/* A single word is the first. */
TM_INLINE twins load_twins(const char *first, const char *second) {
#if TM_VECTOR > 16
  return (twins)_mm256_inserti128_si256(_mm256_castsi128_si256((__m128i)(*(const word *)first)),
                                        (__m128i)(*(const word *)second), 1);
#else
  (void)second;
  return *(const twins *)first;
#endif
}

TM_INLINE word twin(twins value, int which) {
#if TM_VECTOR > 16
  return (word)(which ? _mm256_extracti128_si256((__m256i)value, 1)
                      : _mm256_castsi256_si128((__m256i)value));
#else
  (void)which;
  return (word)value;
#endif
}

/* Byte i is bytes[picks[i]], or zero where the pick is 0x80. */
TM_INLINE twins pick_bytes(twins bytes, twins picks) {
#if TM_VECTOR > 16
  return (twins)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)picks);
#elif defined(__aarch64__)
  return (twins)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)picks);
#else
  twins result;
  for (int i = 0; i < TM_WORD; i++) result[i] = picks[i] < TM_WORD ? bytes[picks[i]] : 0;
  return result;
#endif
}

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
  if (dtype == TM_BFLOAT16) return (floats)((float_bits)_mm256_cvtepu16_epi32((__m128i)bits) << 16);
  return (floats)_mm256_cvtph_ps((__m128i)bits);
#else
  if (dtype == TM_BFLOAT16) return (floats)(__builtin_convertvector(bits, float_bits) << 16);
  floats result;
  for (int i = 0; i < LANES; i++) result[i] = tm_widen_half(bits[i]);
  return result;
#endif
}

/* Wrong for NaN. */
TM_INLINE float_bits round_bfloats(floats value) {
  const float_bits bits = (float_bits)value;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Stores four vectors as bf16 in half the instructions, or returns false if it cannot, as for NaN.
 * With `stream`, `to` is a word's address. */
TM_INLINE bool store_bfloats(char *to, const floats *values, bool stream) {
#if TM_VECTOR == 32
  const __m256 nan =
      _mm256_or_ps(_mm256_cmp_ps((__m256)values[0], (__m256)values[1], _CMP_UNORD_Q),
                   _mm256_cmp_ps((__m256)values[2], (__m256)values[3], _CMP_UNORD_Q));
  if (_mm256_movemask_ps(nan)) return false;
  for (int64_t v = 0; v < 4; v += 2) {
    const __m256i pair = _mm256_packus_epi32((__m256i)round_bfloats(values[v]),
                                             (__m256i)round_bfloats(values[v + 1]));
    const twins words = (twins)_mm256_permute4x64_epi64(pair, 0xd8);
    if (stream) {
      for (int k = 0; k < TWINS; k++) stream_word(to + (v + k) * TM_WORD, twin(words, k));
    } else {
      *(twins *)(to + v * TM_WORD) = words;
    }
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
