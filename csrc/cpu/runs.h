/* The run kernel: copies contiguous runs, or holds them in a buffer on their way back in place. */
#ifndef TM_CPU_RUNS_H
#define TM_CPU_RUNS_H

#include "cpu/queue.h"
#include "cpu/tape.h"

enum {
  SHIFTED_ROW = 512,        /* the longest row that copy_shifted_rows takes */
  SHIFTED_BYTES = 2048,     /* and the most that it takes at once */
  LIBRARY_PART = 256 << 10, /* memcpy was a fifth slower on many megabytes at once */
  PIECED_ROW = 4096,        /* fetching the output gained up to 15 points on shorter rows */
  PART_BYTES = 1024,        /* of a long run in one errand; 512 gave the same */
  BATCH_BYTES = 2048 /* of short rows in one errand: 8 points over 1024 where they have groups */
};

_Static_assert(PART_BYTES + CACHE_LINE <= FILL_BYTES, "a filled errand copies from one fill_block");

/* What a thread needs to move spans of the tape of rows. */
typedef struct {
  const tm_cpu_job *job;
  fill_block fill;
  queue queue;
} mover;

static void start_mover(mover *m, const tm_cpu_job *job) {
  m->job = job;
  m->queue.head = m->queue.tail = 0;
  m->queue.fetched = 0;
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
  if (way == SOURCE_TO_BUFFER) return source;
  if (job->runs->order != TM_COPY) return source | (way == SOURCE_TO_OUT ? FETCH_TO : 0);
  const bool lines = (tm_address(r->to) | r->bytes | by.to) % CACHE_LINE == 0;
  if (job->stream && (lines || r->bytes >= STREAM_RUN)) return source | STREAM;
  /* The hardware foresees a dense output, unless short rows are written a piece at a time. */
  const bool in_order = job->runs->pieces == 1 || job->runs->pitch.size > PIECED_ROW;
  return source | (job->runs->dense && in_order ? 0 : FETCH_TO);
}

/* Queues a run in parts that end on the output's cache lines. */
TM_INLINE void queue_run(mover *m, errand e, int64_t bytes, bool filled) {
  if (bytes >= TM_LIBRARY_RUN && e.count == 1 && !filled && !m->job->stream &&
      m->job->runs->order == TM_COPY) {
    for (int64_t done = 0; done < bytes; done += LIBRARY_PART)
      memcpy(e.to + done, e.from + done, (size_t)tm_min(LIBRARY_PART, bytes - done));
    return;
  }
  for (int64_t done = 0; done < bytes; done += e.bytes) {
    const int64_t part = PART_BYTES + (-tm_address(e.to) & (CACHE_LINE - 1));
    e.bytes = (int)tm_min(bytes - done, part);
    if (m->job->cached) {
      copy_strided(e.to, e.from, e.by, e.bytes, e.count, false);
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
  if (!m->job->cached) sort_by_source(pieces, piece_count);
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

/* Whether rows are short, and each takes the move's only shift from its only table. */
TM_INLINE bool has_shifted_rows(const tm_cpu_job *job) {
  const tm_cell *c = job->map->cell;
  return job->rows->table_stride && job->map->coords == 1 && job->runs->cut_coord != TM_PLAIN &&
         c->coord.end_table == c->coord.first_table + 1 && !c->coord.offset &&
         job->runs->pitch.size <= SHIFTED_ROW;
}

/* Copies such rows. A row is laid between two copies
 * of itself, or of the fill, and cut out again, so that no size depends on the shift: mispredicted
 * sizes cost several times the copy. */
static void copy_shifted_rows(mover *m, int64_t row, int64_t count) {
  const tm_map *map = m->job->map;
  const tm_runs *runs = m->job->runs;
  const int64_t *stride = m->job->rows->stride;
  const int64_t bytes = runs->pitch.size;
  const int64_t size = map->cell[0].coord.extent;
  const bool wraps = map->cell[0].coord.period;
  const tm_cell *table = &map->cell[map->cell[0].coord.first_table];
  const char *entry = table->table.data + tm_evaluate(map, table->table.offset, row * runs->line);
  char *to = tm_operand_at(map, TM_OUT, row * runs->line);
  const char *from = tm_operand_at(map, TM_SOURCE, row * runs->line);
  char laid[3 * SHIFTED_BYTES];
  fetch_runs(from, 2 * count * stride[TM_SOURCE], stride[TM_SOURCE], bytes, count);
  for (int side = 0; side < 3; side++) {
    const bool filled = !wraps && side != 1;
    copy_strided(laid + side * bytes, filled ? fill_at(&m->fill, map->data[TM_OUT]) : from,
                 (step){3 * bytes, filled ? 0 : stride[TM_SOURCE]}, bytes, count, false);
  }
  const int64_t step_bytes = (map->reverse ? 1 : -1) * runs->block * map->unit;
  const int64_t entry_stride = m->job->rows->table_stride;
  const int64_t to_stride = stride[TM_OUT];
  const bool wide = table->table.wide;
  for (int64_t i = 0; i < count; i++) {
    int64_t shift = tm_table_entry(entry + i * entry_stride, wide);
    if (wraps && (uint64_t)shift + (uint64_t)size > 2 * (uint64_t)size) shift %= size;
    shift = tm_clamp(shift, -size, size);
    copy_bytes(to + i * to_stride, laid + (3 * i + 1) * bytes + shift * step_bytes, bytes, false);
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
      const int64_t count =
          tm_min(tm_min(room, SHIFTED_BYTES / pitch), tm_steps_left(job->rows, index));
      copy_shifted_rows(m, row, count);
      row += count;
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
      if (count == job->rows->lap && used == 1 && count <= TM_PERIOD_RUNS) {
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
