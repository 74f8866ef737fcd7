/* Small helpers that both the C and the CUDA compiler read. */
#ifndef TM_CORE_BASE_H
#define TM_CORE_BASE_H

#include <stddef.h>

#include "tensormove.h"

#ifdef __CUDACC__
#define TM_INLINE static __host__ __device__ __forceinline__
#else
#define TM_INLINE static inline __attribute__((always_inline))
#endif

/* Returns the status of a call that fails. */
#define TM_TRY(call)                                                                               \
  do {                                                                                             \
    const tm_status tm_result = (call);                                                            \
    if (tm_result != TM_OK) return tm_result;                                                      \
  } while (0)

/* No size or byte offset passes this, so that sums of a few of them cannot overflow. */
#define TM_MAX_SIZE (INT64_C(1) << 60)

enum { TM_WORD = 16 }; /* bytes in the widest access that every device has */

TM_INLINE int64_t tm_min(int64_t a, int64_t b) { return a < b ? a : b; }
TM_INLINE int64_t tm_max(int64_t a, int64_t b) { return a > b ? a : b; }
TM_INLINE int64_t tm_abs(int64_t a) { return a < 0 ? -a : a; }
TM_INLINE int64_t tm_clamp(int64_t a, int64_t low, int64_t high) {
  return tm_min(tm_max(a, low), high);
}
TM_INLINE int64_t tm_ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
TM_INLINE int64_t tm_round_up(int64_t a, int64_t b) { return tm_ceil_div(a, b) * b; }

/* The exponent of the first power of two from `a` on. */
TM_INLINE int tm_log2_up(int64_t a) {
  int exponent = 0;
  while (INT64_C(1) << exponent < a) exponent++;
  return exponent;
}

/* The remainder in [0, period). Most shifts are shorter than the period and skip the division. */
TM_INLINE int64_t tm_modulo(int64_t a, int64_t period) {
  if (a <= -period || a >= period) a %= period;
  return a < 0 ? a + period : a;
}

/* The largest power of two, up to `most`, that divides everything or-ed into `bits`. */
TM_INLINE int tm_alignment_up_to(int64_t bits, int most) {
  bits |= most;
  return (int)(bits & -bits);
}

TM_INLINE int tm_alignment(int64_t bits) { return tm_alignment_up_to(bits, TM_WORD); }

TM_INLINE int64_t tm_address(const void *pointer) { return (int64_t)(intptr_t)pointer; }

TM_INLINE int tm_dtype_size(tm_dtype dtype) {
  switch (dtype) {
  case TM_BYTES1:
    return 1;
  case TM_BYTES2:
  case TM_FLOAT16:
  case TM_BFLOAT16:
    return 2;
  case TM_BYTES4:
  case TM_INT32:
  case TM_FLOAT32:
    return 4;
  case TM_BYTES16:
    return 16;
  default:
    return 8;
  }
}

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the context's message and returns `status`. */
tm_status tm_fail(tm_context *context, tm_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Gets scratch from the context's callback. */
tm_status tm_get_scratch(tm_context *context, int64_t bytes, char **scratch);

#ifdef __cplusplus
}
#endif

#endif
