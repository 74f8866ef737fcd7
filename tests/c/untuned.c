/* Moves in place with the default tuning, on threads. Trials shrink the chunks to reach the slide,
 * so they never fill a thread's buffer, and a sanitizer would not see what happens when one does.
 */
#include <stdio.h>
#include <stdlib.h>

#include "ranges.h"

enum { THREADS = 3 };

typedef struct plane_shift {
  int64_t shape[2], amounts[2];
} plane_shift;

/* Elements take 8 bytes, so a chunk has 1024. A thread's stack keeps 27 chunks of a slab that
 * wraps, and the scratch keeps 298 for each of the three batches of a slide. */
static const plane_shift cases[] = {
    {{500009, 1}, {27L * 1024, 0}},       /* the most that a slab may wrap */
    {{500009, 1}, {27L * 1024 + 1, 0}},   /* just past that */
    {{1000003, 1}, {298L * 1024 - 2, 0}}, /* the farthest readers that a batch keeps chunks for */
    {{1000003, 1}, {298L * 1024 + 1, 0}}, /* just past them: batches wait before they start */
    {{4, 40009}, {1, 3}},                 /* readers beyond the next batch: it is kept whole */
    {{4, 160001}, {1, -3}},               /* readers both near and too far: one thread slides */
    {{9, 57344}, {4, 0}},       /* strips, which would fill the buffer if there were fewer */
    {{521, 2051}, {200, 1001}}, /* chains, whose strips wrap */
    {{35, 8192}, {16, 0}},      /* closed chains, whose first links fill a strip's buffer */
};

static void parallel_for(void *user, int64_t count, tm_task task, void *argument) {
  (void)user;
  run_ranges(count, task, argument, THREADS, true);
}

static void *scratch(void *user, int64_t bytes) { return *(void **)user = malloc((size_t)bytes); }

/* Elements are numbered from 1, which leaves 0 for the fill. */
static int64_t wanted_at(const plane_shift *c, int64_t index, bool wraps, bool reverse) {
  int64_t at[] = {index / c->shape[1], index % c->shape[1]};
  for (int i = 0; i < 2; i++) {
    int64_t place = at[i] + (reverse ? c->amounts[i] : -c->amounts[i]);
    at[i] = (place + c->shape[i]) % c->shape[i];
    if (!wraps && at[i] != place) return 0;
  }
  return 1 + at[0] * c->shape[1] + at[1];
}

static bool is_right(const plane_shift *c, bool wraps, bool reverse, int claimed_threads) {
  int64_t count = c->shape[0] * c->shape[1], *data = malloc((size_t)count * sizeof *data);
  if (!data) abort();
  for (int64_t i = 0; i < count; i++) data[i] = 1 + i;
  void *lent = NULL;
  tm_context context = {.parallel_for = parallel_for,
                        .threads = claimed_threads,
                        .scratch = scratch,
                        .user = (void *)&lent};
  const int64_t strides[] = {c->shape[1], 1}, dims[] = {0, 1};
  tm_tensor x = {data, TM_INT64, 2, c->shape, strides};
  tm_shifts shifts = {{c->amounts, 2}, NULL, {dims, 2}, reverse};
  bool right = TM_OK == (wraps ? tm_roll_inplace(&context, &x, &shifts)
                               : tm_shift_inplace(&context, &x, &shifts, NULL));
  for (int64_t i = 0; right && i < count; i++) right = data[i] == wanted_at(c, i, wraps, reverse);
  free(lent);
  free(data);
  return right;
}

int main(void) {
  int calls = 0;
  for (const plane_shift *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
    for (int variant = 0; variant < 8; variant++, calls++) {
      bool wraps = variant & 1, reverse = variant & 2;
      int claimed_threads = variant & 4 ? THREADS : 1;
      if (is_right(c, wraps, reverse, claimed_threads)) continue;
      fprintf(stderr, "case %d is wrong with wraps %d, reverse %d, threads %d\n", (int)(c - cases),
              wraps, reverse, claimed_threads);
      return 1;
    }
  }
  printf("%d untuned calls right\n", calls);
  return 0;
}
