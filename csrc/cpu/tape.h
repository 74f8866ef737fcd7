/* Finds the runs in a span of the tape of rows, a stretch of like rows at a time. */
#ifndef TM_CPU_TAPE_H
#define TM_CPU_TAPE_H

#include "cpu/copy.h"

typedef enum { SOURCE_TO_OUT, SOURCE_TO_BUFFER, BUFFER_TO_OUT } route;

typedef struct {
  char *to;
  const char *from; /* NULL: fill */
  int64_t bytes;
} run;

/* Makes one run of rows that touch on both sides. Returns how many rows are left. */
TM_INLINE int64_t join_touching(run *pieces, int piece_count, int64_t count, step by) {
  if (piece_count != 1 || pieces->bytes != by.to || (pieces->from && pieces->bytes != by.from))
    return count;
  pieces->bytes *= count;
  return 1;
}

/* Bytes [begin, end) of the tape. The buffer holds them from its start. */
typedef struct {
  const tm_cpu_job *job;
  int64_t begin, end;
  route way;
  char *buffer;
} tape;

/* Writes the runs of a row to `found`, and returns how many there are. Lowers `count` to the number
 * of rows that repeat them. */
TM_INLINE int find_runs(const tape *t, int64_t row, int64_t *count, run *found) {
  const tm_map *map = t->job->map;
  const tm_runs *runs = t->job->runs;
  const int64_t start = row * runs->pitch.size;
  const int64_t index = row * runs->line;
  char *out = runs->dense ? map->data[TM_OUT] + start : tm_operand_at(map, TM_OUT, index);
  run *r = found;
  for (int p = 0; p < (t->way == BUFFER_TO_OUT ? 1 : runs->pieces); p++) {
    const tm_piece piece = t->way == BUFFER_TO_OUT ? (tm_piece){0, runs->pitch.size, index}
                                                   : tm_piece_at(map, runs, row, p);
    const int64_t low = tm_max(piece.begin, t->begin - start);
    const int64_t high = tm_min(piece.end, t->end - start);
    if (low >= high) continue;
    /* Each group has its own shift, so its stretch may end sooner. */
    if (*count > 1 && (r == found || map->groups))
      *count = tm_min(*count, tm_stretch(map, t->job->rows, piece.index));
    r->bytes = high - low;
    r->to = t->way == SOURCE_TO_BUFFER ? t->buffer + (start + low - t->begin) : out + low;
    if (t->way == BUFFER_TO_OUT) {
      r->from = t->buffer + (start + low - t->begin);
    } else {
      const int64_t source = tm_source_offset(map, TM_ALL_COORDS, piece.index);
      r->from = source < 0 ? NULL : map->data[TM_SOURCE] + source + (low - piece.begin);
    }
    r++;
  }
  return (int)(r - found);
}

/* What one step of a walk over `rows` rows adds to a run's addresses. */
TM_INLINE step step_of(const tape *t, const int64_t *stride, int64_t rows) {
  const int64_t along_tape = rows * t->job->runs->pitch.size;
  return (step){t->way == SOURCE_TO_BUFFER ? along_tape : stride[TM_OUT],
                t->way == BUFFER_TO_OUT ? along_tape : stride[TM_SOURCE]};
}

/* Adds the runs of `rows` like rows to a list, joined where they touch, and returns its length. */
TM_INLINE int append_rows(run *list, int used, run *pieces, int piece_count, int64_t rows,
                          step by) {
  rows = join_touching(pieces, piece_count, rows, by);
  for (int64_t i = 0; i < rows; i++) {
    for (const run *r = pieces; r < pieces + piece_count; r++) {
      const run next = {r->to + i * by.to, r->from ? r->from + i * by.from : NULL, r->bytes};
      run *last = list + used - (used > 0);
      if (used && next.to == last->to + last->bytes &&
          next.from == (last->from ? last->from + last->bytes : NULL)) {
        last->bytes += next.bytes;
      } else {
        list[used++] = next;
      }
    }
  }
  return used;
}

/* The same as find_runs for a whole period of rows. */
static int find_period(const tape *t, int64_t first, int64_t *count, run *found) {
  const tm_cpu_job *job = t->job;
  const tm_walk *outer = job->rows + 1;
  const step by = step_of(t, job->rows->stride, 1);
  int used = 0;
  for (int64_t row = first, rows = 0; row < first + job->period; row += rows) {
    run pieces[TM_MAX_GROUPS];
    rows = job->period;
    const int piece_count = find_runs(t, row, &rows, pieces);
    /* The last row of a stretch is the first to reach a coordinate's next edge. */
    const int asked =
        !outer->apart && job->map->groups ? job->runs->pieces : row == first || !outer->apart;
    for (int p = 0; p < asked; p++) {
      const int64_t index = tm_piece_at(job->map, job->runs, row + rows - 1, p).index;
      *count = tm_min(*count, tm_stretch(job->map, outer, index));
    }
    used = append_rows(found, used, pieces, piece_count, rows, by);
  }
  return used;
}

#endif
