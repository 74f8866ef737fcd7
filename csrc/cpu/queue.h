/* A delay line for copies. Each is fetched when it joins and made some kilobytes later, in order,
 * so memory is asked for exactly the lines that will be needed, whatever their pattern. */
#ifndef TM_CPU_QUEUE_H
#define TM_CPU_QUEUE_H

#include "cpu/copy.h"

enum { QUEUE_SLOTS = 64 };

/* Whether an errand reads memory, is a leg to or from a buffer, and stores past the cache. */
enum { FETCH_FROM = 1, BUFFERED = 2, STREAM = 4 };

/* Copies `count` runs, each a step further on. */
typedef struct {
  char *to;
  const char *from;
  step by;
  int bytes, count, flags;
} errand;

typedef struct {
  unsigned head, tail;
  int64_t fetched; /* bytes */
  errand slot[QUEUE_SLOTS];
} queue;

TM_INLINE int64_t weight_of(const errand *e) {
  return e->flags & FETCH_FROM ? e->bytes * e->count : 0;
}

TM_INLINE void run_oldest(queue *q) {
  const errand *e = &q->slot[q->head++ % QUEUE_SLOTS];
  q->fetched -= weight_of(e);
  copy_strided(e->to, e->from, e->by, e->bytes, e->count, e->flags & STREAM);
}

TM_INLINE void enqueue(queue *q, errand e) {
  if (e.flags & FETCH_FROM) fetch_runs(e.from, 0, e.by.from, e.bytes, e.count);
  q->slot[q->tail++ % QUEUE_SLOTS] = e;
  q->fetched += weight_of(&e);
  while (q->fetched > TM_AHEAD_BYTES || q->tail - q->head == QUEUE_SLOTS) run_oldest(q);
}

static void drain(queue *q) {
  while (q->head != q->tail) run_oldest(q);
}

#endif
