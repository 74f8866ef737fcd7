/* The run kernel: copies contiguous runs, or holds them in a buffer on their way back in place. */
#ifndef TM_CPU_RUNS_H
#define TM_CPU_RUNS_H

#include "cpu/queue.h"
#include "cpu/scout.h"
#include "cpu/shifted.h"
#include "cpu/tape.h"

enum {
  LIBRARY_RUN = 32 << 10,   /* from here memcpy gained up to 20 points, if not streaming */
  LIBRARY_PART = 256 << 10, /* it was a fifth slower on many megabytes at once */
  PAGE = 4096,
  PART_BYTES = 1024, /* of a long run in one errand; 512 gave the same */
  BATCH_BYTES = 2048 /* of short rows in one errand: 8 points over 1024 where they have groups */
};

_Static_assert(PART_BYTES + CACHE_LINE <= FILL_BYTES, "a filled errand copies from one fill_block");

/* What a thread needs to move spans of the tape of rows. */
typedef struct {
  const tm_cpu_job *job;
  fill_block fill;
  queue queue;
  scout scout;
} mover;

static void start_mover(mover *m, const tm_cpu_job *job) {
  m->job = job;
  m->queue.head = m->queue.tail = 0;
  m->queue.fetched = 0;
  m->scout = (scout){.window = job->window, .flip = job->runs->waits.descending ? -1 : 0};
  make_fill(&m->fill, job->map);
}

/* Memory is fastest when it is read in sequence, whatever that does to the stores. */
TM_INLINE void sort_by_source(run *list, int count) {
  for (int i = 1; i < count; i++) {
    const run next = list[i];
    run *r = list + i;
    for (; r > list && tm_address(r[-1].from) > tm_address(next.from); r--) *r = r[-1];
    *r = next;
  }
}

TM_INLINE int flags_of(const tm_cpu_job *job, route way, const run *r, step by) {
  const int source = r->from && way != BUFFER_TO_OUT ? FETCH_FROM : 0;
  if (way != SOURCE_TO_OUT) return source | BUFFERED;
  const bool stream = job->stream && job->runs->order == TM_COPY;
  return source | (stream && is_worth_streaming(r->to, r->bytes, by) ? STREAM : 0);
}

/* Through a buffer, the scout goes half its way on each leg. */
TM_INLINE void run_behind_scout(scout *s, const errand *e) {
  const int64_t bytes = (int64_t)e->count * e->bytes;
  if (e->flags & FETCH_FROM) aim_scout(s, e->from, (e->count - 1) * e->by.from + e->bytes, bytes);
  const int64_t behind = s->goal - s->at;
  advance_scout(s, e->flags & BUFFERED ? tm_max(bytes / 2, behind - TM_AHEAD_BYTES / 2) : behind);
  copy_strided(e->to, e->from, e->by, e->bytes, e->count, e->flags & STREAM);
}

/* On AMD, memcpy is nine times as slow where the output lies 1 to 31 bytes further into its page
 * than the source, as after a roll by a few elements. */
TM_INLINE bool suits_memcpy(const errand *e) {
  const int64_t lead = (tm_address(e->to) - tm_address(e->from)) & (PAGE - 1);
  return e->count == 1 && (lead == 0 || lead >= 2L * TM_WORD);
}

/* Queues a run in parts that end on the output's cache lines. */
TM_INLINE void queue_run(mover *m, errand e, int64_t bytes, bool filled) {
  if (bytes >= LIBRARY_RUN && suits_memcpy(&e) && !filled && !m->job->stream &&
      m->job->runs->order == TM_COPY) {
    for (int64_t done = 0; done < bytes; done += LIBRARY_PART)
      memcpy(e.to + done, e.from + done, (size_t)tm_min(LIBRARY_PART, bytes - done));
    return;
  }
  for (int64_t done = 0; done < bytes; done += e.bytes) {
    const int64_t part = PART_BYTES + (-tm_address(e.to) & (CACHE_LINE - 1));
    e.bytes = (int)tm_min(bytes - done, part);
    if (m->job->unfetched) {
      copy_strided(e.to, e.from, e.by, e.bytes, e.count, e.flags & STREAM);
    } else if (m->scout.window) {
      run_behind_scout(&m->scout, &e);
    } else {
      enqueue(&m->queue, e);
    }
    e.to += e.bytes;
    e.from += filled ? (done + e.bytes) % TM_WORD - done % TM_WORD : e.bytes;
  }
}

/* Copies `count` rows of `bytes` that each have these runs. Short rows go several at once, a run at
 * a time. */
static void copy_rows(mover *m, route way, run *pieces, int piece_count, int64_t count, step by,
                      int64_t bytes) {
  const char *fill = fill_at(&m->fill, m->job->map->data[TM_OUT]);
  count = join_touching(pieces, piece_count, count, by);
  const int64_t room = tm_clamp((int64_t)piece_count * PART_BYTES, BATCH_BYTES, TM_AHEAD_BYTES);
  const int64_t batch = count > 1 && bytes < room ? room / bytes : 1;
  const bool scouted = m->scout.window && bytes < LIBRARY_RUN;
  if (!m->job->unfetched && !scouted) sort_by_source(pieces, piece_count);
  for (int64_t first = 0; first < count; first += batch) {
    for (const run *r = pieces; r < pieces + piece_count; r++) {
      const errand e = {.to = r->to + first * by.to,
                        .from = r->from ? r->from + first * by.from : fill,
                        .by = {by.to, r->from ? by.from : 0},
                        .count = (int)tm_min(batch, count - first),
                        .flags = flags_of(m->job, way, r, by)};
      queue_run(m, e, r->bytes, !r->from);
    }
  }
}

static void move_span(mover *m, tm_range span, route way, char *buffer) {
  const tm_cpu_job *job = m->job;
  const tape *t = &(tape){job, span.begin, span.end, way, buffer};
  if (way == BUFFER_TO_OUT && job->runs->dense) {
    run whole = {job->map->data[TM_OUT] + span.begin, buffer, span.end - span.begin};
    copy_rows(m, way, &whole, 1, 1, (step){0}, whole.bytes);
    return;
  }
  const int64_t pitch = job->runs->pitch.size;
  const int64_t whole_end = tm_divide(t->end, &job->runs->pitch);
  const bool shifted = has_shifted_rows(job);
  for (int64_t row = tm_divide(t->begin, &job->runs->pitch); row * pitch < t->end;) {
    run found[TM_PERIOD_RUNS];
    const int64_t room = row * pitch >= t->begin ? tm_max(1, whole_end - row) : 1;
    const int64_t index = row * job->runs->line;
    if (shifted && room > 1) {
      const int64_t count = tm_min(room, tm_steps_left(job->rows, index));
      copy_shifted_rows(job, fill_at(&m->fill, job->map->data[TM_OUT]), row, count);
      row += count;
      continue;
    }
    if (job->strand && room >= job->strand && !tm_remainder(index, &job->rows[1].below)) {
      const int64_t count = tm_min(room / job->strand, tm_steps_left(job->rows + 1, index));
      copy_shifted_strands(job, fill_at(&m->fill, job->map->data[TM_OUT]), row, count);
      row += count * job->strand;
      continue;
    }
    const int64_t *stride = job->rows->stride;
    int64_t count = room;
    int64_t rows = 1;
    int used = 0;
    if (job->period && room >= 2 * job->period && !tm_remainder(index, &job->rows[1].below)) {
      rows = job->period;
      count /= rows;
      stride = job->rows[1].stride;
      used = find_period(t, row, &count, found);
    } else {
      used = find_runs(t, row, &count, found);
      if (count == job->rows->lap && used == 1 && count <= TM_SHORT_PERIOD) {
        run first = *found;
        rows = count;
        used = append_rows(found, 0, &first, 1, rows, step_of(t, stride, 1));
        count = tm_laps(job->map, job->rows, index, room);
        stride = job->rows->lap_stride;
      }
    }
    copy_rows(m, way, found, used, count, step_of(t, stride, rows), rows * pitch);
    row += count * rows;
  }
}

/* Moves a span a chunk at a time, in the direction of travel. Without a `buffer`, a chunk goes
 * straight to its place. */
static void march(mover *m, tm_range span, char *buffer) {
  const tm_runs *runs = m->job->runs;
  const int64_t chunk = buffer || runs->order != TM_COPY ? runs->chunk : span.end - span.begin;
  for (int64_t done = 0; done < span.end - span.begin; done += chunk) {
    const int64_t bytes = tm_min(chunk, span.end - span.begin - done);
    const int64_t begin = runs->waits.descending ? span.end - done - bytes : span.begin + done;
    const tm_range part = {begin, begin + bytes};
    move_span(m, part, buffer ? SOURCE_TO_BUFFER : SOURCE_TO_OUT, buffer);
    if (buffer) move_span(m, part, BUFFER_TO_OUT, buffer);
  }
}

/* The part of the tape that `count` tickets cover. */
static tm_range span_of(const tm_runs *runs, int64_t ticket, int64_t count) {
  const int64_t chunk =
      tm_chunk_of_ticket(runs, runs->waits.descending ? ticket + count - 1 : ticket);
  return (tm_range){tm_chunk_start(runs, chunk), tm_chunk_start(runs, chunk + count)};
}

static void runs_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  _Alignas(CACHE_LINE) char buffer[TM_MAX_CHUNK];
  mover m;
  start_mover(&m, job);
  march(&m, span_of(job->runs, begin, end - begin), job->runs->order == TM_HOLD ? buffer : NULL);
  drain(&m.queue);
  if (job->stream) finish_streaming();
}

#endif
