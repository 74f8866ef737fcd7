/* The run kernel: copies contiguous runs, a stretch of like rows at a time. In place, a chunk goes
 * through a buffer that stays in cache. */
#ifndef TM_CPU_RUNS_H
#define TM_CPU_RUNS_H

#include "cpu/copy.h"

enum { ROW_BATCH_BYTES = 2048 }; /* rows copied piece by piece while their lines are in flight */

typedef enum { SOURCE_TO_OUT, SOURCE_TO_BUFFER, BUFFER_TO_OUT } route;

typedef struct {
  char *to;
  const char *from; /* NULL: fill */
  int64_t bytes;
} run;

/* Copies `count` rows that each have these runs. */
static void copy_rows(const run *pieces, int piece_count, int64_t count, int64_t to_stride,
                      int64_t from_stride, const fill_block *fill, const char *out, bool stream) {
  int64_t batch = count;
  if (piece_count > 1 && count > 1) batch = tm_ceil_div(ROW_BATCH_BYTES, to_stride);
  for (int64_t first = 0; first < count; first += batch) {
    const int64_t rows = tm_min(batch, count - first);
    for (const run *r = pieces; r < pieces + piece_count; r++) {
      char *to = r->to + first * to_stride;
      if (!r->from) {
        for (int64_t i = 0; i < rows; i++) fill_bytes(to + i * to_stride, fill, out, r->bytes);
      } else if (stream && r->bytes >= STREAM_RUN) {
        for (int64_t i = 0; i < rows; i++)
          stream_bytes(to + i * to_stride, r->from + (first + i) * from_stride, r->bytes);
      } else {
        copy_strided(to, to_stride, r->from + first * from_stride, from_stride, r->bytes, rows);
      }
    }
  }
}

/* Moves bytes [begin, end) of the tape of rows. The buffer holds them from its start. */
static void move_tape(const tm_cpu_job *job, int64_t begin, int64_t end, route way, char *buffer,
                      const fill_block *fill) {
  const tm_map *map = job->map;
  const tm_runs *runs = job->runs;
  const int64_t pitch = runs->pitch.size;
  const int64_t whole_end = tm_divide(end, &runs->pitch);
  for (int64_t row = tm_divide(begin, &runs->pitch), count = 0; row * pitch < end; row += count) {
    const int64_t start = row * pitch;
    const int64_t index = row * runs->line;
    const bool whole = start >= begin && row < whole_end;
    count = whole ? tm_min(whole_end - row, tm_stretch(map, &job->rows, index)) : 1;
    char *out = runs->dense ? map->data[TM_OUT] + start : tm_operand_at(map, TM_OUT, index);
    run pieces[TM_MAX_GROUPS];
    int used = 0;
    for (int p = 0; p < (way == BUFFER_TO_OUT ? 1 : runs->pieces); p++) {
      const tm_piece piece =
          way == BUFFER_TO_OUT ? (tm_piece){0, pitch, index} : tm_piece_at(map, runs, row, p);
      const int64_t low = tm_max(piece.begin, begin - start);
      const int64_t high = tm_min(piece.end, end - start);
      if (low >= high) continue;
      /* Each group has its own shift, so its stretch may end sooner. */
      if (p > 0 && count > 1 && map->groups)
        count = tm_min(count, tm_stretch(map, &job->rows, piece.index));
      run *r = &pieces[used++];
      r->bytes = high - low;
      r->to = way == SOURCE_TO_BUFFER ? buffer + (start + low - begin) : out + low;
      if (way == BUFFER_TO_OUT) {
        r->from = buffer + (start + low - begin);
      } else {
        const int64_t source = tm_source_offset(map, TM_ALL_COORDS, piece.index);
        r->from = source < 0 ? NULL : map->data[TM_SOURCE] + source + (low - piece.begin);
      }
    }
    copy_rows(pieces, used, count, way == SOURCE_TO_BUFFER ? pitch : job->rows.stride[TM_OUT],
              way == BUFFER_TO_OUT ? pitch : job->rows.stride[TM_SOURCE], fill, map->data[TM_OUT],
              job->stream && way == SOURCE_TO_OUT);
  }
}

/* Earlier tickets are held by running threads that do not wait before they load. */
static void wait_for_readers(const tm_runs *runs, int64_t ticket) {
  __atomic_store_n(&runs->flags[1 + ticket], 1, __ATOMIC_RELEASE);
  for (int64_t reader = tm_max(0, ticket - runs->far); reader <= ticket - runs->near; reader++)
    while (!__atomic_load_n(&runs->flags[1 + reader], __ATOMIC_ACQUIRE)) sched_yield();
}

static __attribute__((noinline)) void move_in_place(const tm_cpu_job *job, int64_t item,
                                                    const fill_block *fill) {
  const tm_runs *runs = job->runs;
  _Alignas(CACHE_LINE) char buffer[TM_MAX_CHUNK];
  const int64_t ticket =
      runs->order == TM_SLIDE ? __atomic_fetch_add(runs->flags, 1, __ATOMIC_RELAXED) : item;
  const int64_t chunk = tm_chunk_of_ticket(runs, ticket);
  const int64_t begin = tm_chunk_start(runs, chunk);
  const int64_t end = tm_chunk_start(runs, chunk + 1);
  move_tape(job, begin, end, SOURCE_TO_BUFFER, buffer, fill);
  if (runs->order == TM_SLIDE) wait_for_readers(runs, ticket);
  if (runs->dense) {
    copy_bytes(job->map->data[TM_OUT] + begin, buffer, end - begin);
  } else {
    move_tape(job, begin, end, BUFFER_TO_OUT, buffer, fill);
  }
}

static void runs_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_runs *runs = job->runs;
  fill_block fill;
  make_fill(&fill, job->map);
  if (runs->order != TM_COPY) {
    for (int64_t item = begin; item < end; item++) move_in_place(job, item, &fill);
    return;
  }
  move_tape(job, tm_chunk_start(runs, runs->first + begin), tm_chunk_start(runs, runs->first + end),
            SOURCE_TO_OUT, NULL, &fill);
  if (job->stream) finish_streaming();
}

#endif
