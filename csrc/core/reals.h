/* One number at a time between the four float dtypes, in portable code. Narrowing rounds to the
 * nearest even. */
#ifndef TM_CORE_REALS_H
#define TM_CORE_REALS_H

#include <string.h>

#include "core/base.h"

TM_INLINE float tm_float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

TM_INLINE uint32_t tm_bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

TM_INLINE float tm_widen_half(uint16_t half) {
  const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
  const uint32_t rest = half & 0x7fffU;
  if (rest < 0x400) return tm_float_of_bits(sign | tm_bits_of_float((float)rest * 0x1p-24F));
  return tm_float_of_bits(sign | ((rest << 13) + (rest >= 0x7c00 ? 0x70000000U : 0x38000000U)));
}

TM_INLINE uint16_t tm_narrow_half(float value) {
  const uint32_t bits = tm_bits_of_float(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t rest = bits & 0x7fffffff;
  if (rest >= 0x477ff000) return (uint16_t)(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
  /* Near 0.5 an fp32 has the spacing of the subnormal halves, so the addition does the rounding. */
  if (rest < 0x38800000)
    return (uint16_t)(sign | (tm_bits_of_float(tm_float_of_bits(rest) + 0.5F) - 0x3f000000));
  return (uint16_t)(sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13);
}

TM_INLINE uint16_t tm_narrow_bfloat(float value) {
  const uint32_t bits = tm_bits_of_float(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return 0x7fc0;
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* A product that is never fused with an addition, so that both devices give the same bits. */
TM_INLINE double tm_times(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

TM_INLINE double tm_load_real(const char *at, tm_dtype dtype) {
  if (dtype == TM_FLOAT64) return *(const double *)at;
  if (dtype == TM_FLOAT32) return *(const float *)at;
  const uint16_t bits = *(const uint16_t *)at;
  return dtype == TM_FLOAT16 ? tm_widen_half(bits) : tm_float_of_bits((uint32_t)bits << 16);
}

/* tm_store_real narrows to 16 bits by way of fp32. A number that is first cut to an fp32 with an
 * odd last bit, if it had more, is then rounded only once. Older versions of PyTorch round twice,
 * and a build for one of them defines TM_ROUND_TWICE to give the same bits. */
TM_INLINE double tm_ready_to_store(double value, tm_dtype dtype) {
#ifndef TM_ROUND_TWICE
  const float nearest = (float)value;
  if (tm_dtype_size(dtype) == 2 && nearest != value) {
    const bool grew = value > 0 ? nearest > value : nearest < value;
    return tm_float_of_bits((tm_bits_of_float(nearest) - grew) | 1);
  }
#endif
  (void)dtype;
  return value;
}

TM_INLINE void tm_store_real(char *at, tm_dtype dtype, double value) {
  if (dtype == TM_FLOAT64) {
    *(double *)at = value;
  } else if (dtype == TM_FLOAT32) {
    *(float *)at = (float)value;
  } else {
    *(uint16_t *)at =
        dtype == TM_FLOAT16 ? tm_narrow_half((float)value) : tm_narrow_bfloat((float)value);
  }
}

#endif
