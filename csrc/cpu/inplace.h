/* The run kernel in place. A chunk goes through a buffer that stays in cache, unless its source is
 * far enough away. A thread takes a batch of neighbouring chunks, which keeps its accesses in
 * sequence and its waits rare. */
#ifndef TM_CPU_INPLACE_H
#define TM_CPU_INPLACE_H

#include "cpu/runs.h"

/* The part of the tape that `count` tickets cover. */
static tape tape_of(const tm_cpu_job *job, int64_t ticket, int64_t count, route way, char *buffer) {
  const tm_runs *runs = job->runs;
  const int64_t chunk = tm_chunk_of_ticket(runs, runs->descending ? ticket + count - 1 : ticket);
  return (tape){job, tm_chunk_start(runs, chunk), tm_chunk_start(runs, chunk + count), way, buffer};
}

static void store_tape(tape t, const fill_block *fill) {
  t.way = BUFFER_TO_OUT;
  if (t.job->runs->dense) {
    copy_bytes(t.job->map->data[TM_OUT] + t.begin, t.buffer, t.end - t.begin);
  } else {
    move_tape(&t, fill);
  }
}

static void mark_loaded(const tm_runs *runs, int64_t ticket) {
  __atomic_store_n(&runs->flags[1 + ticket], 1, __ATOMIC_RELEASE);
}

/* Earlier tickets are held by running threads, which wait only for still earlier ones. */
static void wait_for_readers(const tm_runs *runs, int64_t first, int64_t count) {
  for (int64_t reader = tm_max(0, first - runs->far); reader < first + count - runs->near; reader++)
    while (!__atomic_load_n(&runs->flags[1 + reader], __ATOMIC_ACQUIRE)) sched_yield();
}

/* Other batches read the first chunks of this one, which therefore wait in the buffer. */
static void slide_batch(const tm_cpu_job *job, int64_t first, int64_t count, char *buffer,
                        const fill_block *fill) {
  const tm_runs *runs = job->runs;
  const int64_t held = tm_min(count, runs->far);
  for (int64_t i = 0; i < count; i++) {
    const tape t =
        tape_of(job, first + i, 1, SOURCE_TO_BUFFER, buffer + tm_min(i, held) * runs->chunk);
    move_tape(&t, fill);
    mark_loaded(runs, first + i);
    if (i >= held) store_tape(t, fill);
  }
  wait_for_readers(runs, first, held);
  for (int64_t i = 0; i < held; i++)
    store_tape(tape_of(job, first + i, 1, BUFFER_TO_OUT, buffer + i * runs->chunk), fill);
}

static void inplace_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_runs *runs = job->runs;
  _Alignas(CACHE_LINE) char buffer[TM_SLIDE_BYTES];
  fill_block fill;
  make_fill(&fill, job->map);
  for (int64_t item = begin; item < end; item++) {
    if (runs->order == TM_HOLD) {
      const tape t = tape_of(job, item, 1, SOURCE_TO_BUFFER, buffer);
      move_tape(&t, &fill);
      store_tape(t, &fill);
      continue;
    }
    const int64_t first = __atomic_fetch_add(runs->flags, 1, __ATOMIC_RELAXED) * job->batch;
    const int64_t count = tm_min(job->batch, runs->count - first);
    if (!job->direct) {
      slide_batch(job, first, count, buffer, &fill);
      continue;
    }
    const tape t = tape_of(job, first, count, SOURCE_TO_OUT, NULL);
    wait_for_readers(runs, first, count);
    move_tape(&t, &fill);
    for (int64_t i = 0; i < count; i++) mark_loaded(runs, first + i);
  }
}

#endif
