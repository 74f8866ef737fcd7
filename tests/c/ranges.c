#include "ranges.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct range {
  tm_task task;
  void *argument;
  int64_t begin, end;
} range;

static void *run_range(void *pointer) {
  range *r = pointer;
  if (r->begin < r->end) r->task(r->argument, r->begin, r->end);
  return NULL;
}

void run_ranges(int64_t count, tm_task task, void *argument, int parts, bool threaded) {
  range ranges[MAX_THREADS];
  pthread_t threads[MAX_THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#ifdef TASK_STACK /* what the header promises, which a sanitizer's frames would exceed */
  pthread_attr_setstacksize(&attributes, TASK_STACK);
  pthread_attr_setguardsize(&attributes, TASK_STACK);
#endif
  for (int i = parts - 1; i >= 0; i--) {
    ranges[i] = (range){task, argument, count * i / parts, count * (i + 1) / parts};
    if (!threaded)
      run_range(&ranges[i]);
    else if (pthread_create(&threads[i], &attributes, run_range, &ranges[i]))
      abort();
  }
  for (int i = 0; threaded && i < parts; i++) pthread_join(threads[i], NULL);
  pthread_attr_destroy(&attributes);
}
