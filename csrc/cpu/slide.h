/* The run kernel for slides in place. A thread takes many neighbouring chunks, which keeps its
 * accesses in sequence and its waits rare. */
#ifndef TM_CPU_SLIDE_H
#define TM_CPU_SLIDE_H

#include "cpu/runs.h"

typedef struct {
  mover mover;
  char *chunk; /* NULL if a chunk reads nothing that it writes */
  char *wrapped;
} slider;

/* Earlier tickets are held by running threads, which wait only for still earlier ones. */
static void wait_for_readers(const tm_runs *runs, int64_t first, int64_t count) {
  const int64_t end = tm_min(first, first + count - runs->waits.near);
  for (int64_t reader = tm_max(0, first - runs->waits.far); reader < end; reader++)
    while (!__atomic_load_n(&runs->waits.flags[1 + reader], __ATOMIC_ACQUIRE)) sched_yield();
}

/* Earlier batches read the first chunks of this one, which it keeps back in the scratch if it may.
 * Otherwise it waits for them before it starts. */
static void slide_batch(slider *s, int64_t number) {
  mover *m = &s->mover;
  const tm_runs *runs = m->job->runs;
  const int64_t first = number * m->job->batch;
  const int64_t count = tm_min(m->job->batch, runs->count - first);
  const int64_t kept = first ? tm_min(count, m->job->kept / runs->chunk) : 0;
  char *buffer = (char *)(runs->waits.flags + 1 + runs->count) + number * m->job->kept;
  if (kept) move_span(m, span_of(runs, first, kept), SOURCE_TO_BUFFER, buffer);
  if (!kept) wait_for_readers(runs, first, count);
  march(m, span_of(runs, first + kept, count - kept), s->chunk);
  drain(&m->queue);
  for (int64_t i = 0; i < count; i++)
    __atomic_store_n(&runs->waits.flags[1 + first + i], 1, __ATOMIC_RELEASE);
  if (!kept) return;
  wait_for_readers(runs, first, kept);
  move_span(m, span_of(runs, first, kept), BUFFER_TO_OUT, buffer);
}

/* Slides a whole slab, and keeps back the piece that wraps. */
static void slide_slab(slider *s, int64_t number) {
  mover *m = &s->mover;
  const tm_runs *runs = m->job->runs;
  const int64_t kept = m->job->kept;
  const int64_t begin = number * runs->slab;
  const int64_t cut = begin + (runs->waits.descending ? kept : runs->slab - kept);
  const tm_range sides[] = {{begin, cut}, {cut, begin + runs->slab}};
  if (kept) move_span(m, sides[!runs->waits.descending], SOURCE_TO_BUFFER, s->wrapped);
  march(m, sides[runs->waits.descending], s->chunk);
  if (kept) move_span(m, sides[!runs->waits.descending], BUFFER_TO_OUT, s->wrapped);
}

static void slide_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_runs *runs = job->runs;
  _Alignas(CACHE_LINE) char buffer[TM_SLIDE_BYTES];
  slider s;
  start_mover(&s.mover, job);
  s.chunk = runs->waits.near > 1 ? NULL : buffer;
  s.wrapped = buffer + runs->chunk;
  for (int64_t item = begin; item < end; item++) {
    if (runs->slab) {
      slide_slab(&s, runs->waits.descending ? begin + end - 1 - item : item);
    } else {
      slide_batch(&s, __atomic_fetch_add(runs->waits.flags, 1, __ATOMIC_RELAXED));
    }
  }
  drain(&s.mover.queue);
}

#endif
