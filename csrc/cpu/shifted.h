/* Short rows that each take a shift from a table. A row is laid between two copies of itself, or of
 * the fill, and cut out again, so that no size depends on the shift: mispredicted sizes cost
 * several times the copy. Where a row fits a lane, the same is done once, to the picks of a
 * shuffle. */
#ifndef TM_CPU_SHIFTED_H
#define TM_CPU_SHIFTED_H

#include "cpu/copy.h"

enum {
  SHIFTED_ROW = 512,   /* the longest row */
  SHIFTED_BYTES = 2048 /* and the most to take at once */
};

/* Whether rows are short, and each takes the move's only shift from its only table. */
TM_INLINE bool has_shifted_rows(const tm_cpu_job *job) {
  const tm_cell *c = job->map->cell;
  return job->rows->table_stride && job->map->coords == 1 && job->runs->cut_coord != TM_PLAIN &&
         c->coord.end_table == c->coord.first_table + 1 && !c->coord.offset &&
         job->runs->pitch.size <= SHIFTED_ROW;
}

typedef struct {
  char *to;
  const char *from, *entry;
  step by;
  int64_t entry_stride, count;
  int64_t bytes, size, shift_bytes; /* of a row, its axis, and one step along that */
  bool wide, wraps;
} shifted_rows;

/* Within [-size, size]. */
TM_INLINE int64_t shift_of(const shifted_rows *r, int64_t i) {
  int64_t shift = tm_table_entry(r->entry + i * r->entry_stride, r->wide);
  if ((uint64_t)shift + (uint64_t)r->size > 2 * (uint64_t)r->size)
    shift = r->wraps ? shift % r->size : tm_clamp(shift, -r->size, r->size);
  return shift;
}

/* Where row i starts within its three copies. */
TM_INLINE int64_t start_of(const shifted_rows *r, int64_t i) {
  return r->bytes + shift_of(r, i) * r->shift_bytes;
}

static void cut_rows(shifted_rows r, const char *fill) {
  char laid[3 * SHIFTED_BYTES];
  for (int side = 0; side < 3; side++) {
    const bool filled = !r.wraps && side != 1;
    copy_strided(laid + side * r.bytes, filled ? fill : r.from,
                 (step){3 * r.bytes, filled ? 0 : r.by.from}, r.bytes, r.count, false);
  }
  for (int64_t i = 0; i < r.count; i++)
    copy_bytes(r.to + i * r.by.to, laid + 3 * i * r.bytes + start_of(&r, i), r.bytes, false);
}

typedef struct {
  char picks[2 * LANE_BYTES + TM_VECTOR], filled[2 * LANE_BYTES + TM_VECTOR];
} laid_picks;

static void lay_picks(laid_picks *laid, const tm_cpu_job *job, const char *fill) {
  const int64_t bytes = job->runs->pitch.size;
  for (int64_t i = 0, at = 0; i < (int64_t)sizeof laid->picks;
       i++, at = at + 1 < bytes ? at + 1 : 0) {
    const bool picked = job->map->cell->coord.period || i - at == bytes;
    laid->picks[i] = (char)(picked ? at : NO_PICK);
    laid->filled[i] = (char)(picked ? 0 : fill[at]);
  }
}

/* A register's worth can be read at each row. */
static void shuffle_rows(shifted_rows r, const laid_picks *laid) {
  for (int64_t i = 0; i < r.count; i++) {
    const int64_t at = start_of(&r, i);
    const vector value =
        pick_bytes(*(const vector *)(laid->filled + at), *(const vector *)(r.from + i * r.by.from),
                   *(const vector *)(laid->picks + at));
    if (HAS_MASKS) store_masked(r.to + i * r.by.to, value, first_bytes(r.bytes));
    if (!HAS_MASKS) copy_short(r.to + i * r.by.to, (const char *)&value, tm_min(r.bytes, TM_WORD));
  }
}

/* The samples from that row of the tape on. */
TM_INLINE shifted_rows rows_from(const tm_cpu_job *job, const tm_walk *samples, int64_t row) {
  const tm_map *map = job->map;
  const int64_t index = row * job->runs->line;
  const tm_cell *table = &map->cell[map->cell->coord.first_table];
  return (shifted_rows){.to = tm_operand_at(map, TM_OUT, index),
                        .from = tm_operand_at(map, TM_SOURCE, index),
                        .entry = table->table.data + tm_evaluate(map, table->table.offset, index),
                        .by = {samples->stride[TM_OUT], samples->stride[TM_SOURCE]},
                        .entry_stride = samples->table_stride,
                        .bytes = job->runs->pitch.size,
                        .size = map->cell->coord.extent,
                        .shift_bytes = (map->reverse ? 1 : -1) * job->runs->block * map->unit,
                        .wide = table->table.wide,
                        .wraps = map->cell->coord.period};
}

/* Copies `count` rows that are evenly spaced. */
static void copy_shifted_rows(const tm_cpu_job *job, const char *fill, int64_t row, int64_t count) {
  const tm_map *map = job->map;
  shifted_rows r = rows_from(job, job->rows, row);
  const int64_t batch = SHIFTED_BYTES / (r.bytes + (int64_t)sizeof(int64_t));
  const bool shuffled = r.bytes <= LANE_BYTES && count >= LANE_BYTES;
  laid_picks laid;
  if (shuffled) lay_picks(&laid, job, fill);
  for (; count > 0; count -= r.count) {
    r.count = tm_min(count, batch);
    fetch_runs(r.from, 4 * batch * r.by.from, r.by.from, r.bytes, r.count);
    fetch_runs(r.entry, 4 * batch * r.entry_stride, r.entry_stride, 1, r.count);
    if (shuffled && map->source_end - r.from >= (r.count - 1) * r.by.from + TM_VECTOR) {
      shuffle_rows(r, &laid);
    } else {
      cut_rows(r, fill);
    }
    r.to += r.count * r.by.to;
    r.from += r.count * r.by.from;
    r.entry += r.count * r.entry_stride;
  }
}

/* Copies `count` samples whose shifted axis is a strand of rows, as the two parts between which it
 * wraps. */
static void copy_shifted_strands(const tm_cpu_job *job, const char *fill, int64_t row,
                                 int64_t count) {
  const step along = {job->rows->stride[TM_OUT], job->rows->stride[TM_SOURCE]};
  const shifted_rows r = rows_from(job, job->rows + 1, row);
  for (int64_t i = 0; i < count; i++) {
    const int64_t offset = job->map->reverse ? shift_of(&r, i) : -shift_of(&r, i);
    const int64_t first = offset < 0 ? offset + r.size : offset;
    const tm_range parts[] = {{first, r.size}, {0, first}};
    char *to = r.to + i * r.by.to;
    for (int p = 0; p < 2; p++) {
      const bool filled = !r.wraps && p == (offset >= 0);
      const int64_t rows = parts[p].end - parts[p].begin;
      const char *from = filled ? fill : r.from + i * r.by.from + parts[p].begin * along.from;
      copy_strided(to, from, (step){along.to, filled ? 0 : along.from}, r.bytes, rows, false);
      to += rows * along.to;
    }
  }
}

#endif
