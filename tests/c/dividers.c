/* Dividers are exact up to their limits, which the trials' small tensors never come near. */
#include <stdio.h>

#include "core/map.h"

/* A quotient is likeliest to be wrong just under and at the last multiple. */
static bool is_exact(int64_t size) {
  const tm_divider by = tm_make_divider(size);
  const int64_t small = INT32_MAX / size * size, large = INT64_MAX / size * size;
  const int64_t numbers[] = {0,         size - 1,  size,     small - (small > 0), small, large,
                             large - 1, INT32_MAX, INT64_MAX};
  for (const int64_t *n = numbers; n < numbers + sizeof numbers / sizeof *numbers; n++) {
    if (tm_divide(*n, &by) != *n / size) return false;
    if (*n <= INT32_MAX && tm_divide_small((int)*n, by.small) != *n / size) return false;
  }
  return true;
}

int main(void) {
  for (int64_t power = 1; power <= TM_MAX_SIZE; power *= 2) {
    for (int64_t size = tm_max(1, power - 1000); size < power + 1000; size++) {
      if (is_exact(size)) continue;
      fprintf(stderr, "dividing by %lld is wrong\n", (long long)size);
      return 1;
    }
  }
  return 0;
}
