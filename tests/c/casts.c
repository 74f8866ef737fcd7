/* Casts from fp64 to 16 bits round once. The trials' numbers are exact in every dtype, so they
 * cannot show that. */
#include <stdio.h>

#include "tensormove.h"

typedef struct cast {
  double value;
  tm_dtype dtype;
  uint16_t wanted;
} cast;

/* Each lies so near a tie that rounding to fp32 first would land on it, or is such a tie. */
static const cast casts[] = {
    {1 + 0x1p-11 + 0x1p-40, TM_FLOAT16, 0x3c01},
    {1 + 0x1p-11, TM_FLOAT16, 0x3c00},
    {-1 - 0x3p-11 + 0x1p-40, TM_FLOAT16, 0xbc01},
    {65520 - 0x1p-20, TM_FLOAT16, 0x7bff},
    {0x1p-25 + 0x1p-60, TM_FLOAT16, 0x0001},
    {1 + 0x1p-8 + 0x1p-40, TM_BFLOAT16, 0x3f81},
    {0x1p-134 + 0x1p-170, TM_BFLOAT16, 0x0001},
    {0x1.ffp127 - 0x1p90, TM_BFLOAT16, 0x7f7f},
    {-1e300, TM_BFLOAT16, 0xff80},
    {-1e-300, TM_FLOAT16, 0x8000},
};

int main(void) {
  const int64_t ones[] = {1, 1, 1};
  for (const cast *c = casts; c < casts + sizeof casts / sizeof *casts; c++) {
    double value = c->value;
    uint16_t got = 0x1234;
    tm_context context = {0};
    tm_tensor image = {&value, TM_FLOAT64, 3, ones, ones}, tokens = {&got, c->dtype, 3, ones, ones};
    if (tm_spatial2seqlen(&context, &tokens, &image) == TM_OK && got == c->wanted) continue;
    fprintf(stderr, "%a became 0x%04x, not 0x%04x\n", value, got, c->wanted);
    return 1;
  }
  return 0;
}
