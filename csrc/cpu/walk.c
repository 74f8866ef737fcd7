#include "cpu/walk.h"

void tm_walk_init(tm_walk *walk, const tm_move *move, int axis) {
  const tm_axis none = {.size = 1, .coord = TM_PLAIN};
  axis = (int)tm_min(axis, move->axes);
  const tm_axis *a = axis < move->axes ? &move->axis[axis] : &none;
  *walk = (tm_walk){.below = tm_make_divider(tm_volume(move, axis)),
                    .size = tm_make_divider(a->size),
                    .coord = a->coord,
                    .table_stride = a->stride[TM_TABLE],
                    .weight = a->weight,
                    .grouped = a->stride[TM_CHANNEL] != 0,
                    .apart = true};
  for (int operand = 0; operand < TM_OPERANDS; operand++)
    walk->stride[operand] = a->stride[operand];
  for (int t = 0; t < move->tables; t++) walk->erratic |= a->stride[TM_TABLE + t] != 0;
  if (a->coord == TM_PLAIN) return;
  int64_t inner = 0; /* the highest position that the axes further in give */
  for (const tm_axis *in = move->axis; in < a; in++) {
    walk->apart &= !(tm_affected(move, in) >> a->coord & 1);
    if (in->coord == a->coord) inner += (in->size - 1) * in->weight;
  }
  walk->nested = !walk->apart && inner < a->weight && !move->tables && !move->groups;
  const tm_coord *coord = &move->coord[a->coord];
  const tm_part *part = &move->part[coord->first_part];
  /* A step keeps a constant stride while it changes only one part. */
  int64_t below = 1;
  for (int p = 0; p < coord->parts; below *= part[p++].size) {
    const bool last = p + 1 == coord->parts;
    if (!last && a->weight >= below * part[p].size) continue;
    walk->erratic |= a->weight % below != 0;
    walk->stride[TM_SOURCE] = a->weight / below * part[p].stride;
    if (!last) walk->carry = tm_make_divider(below * part[p].size);
    break;
  }
  if (coord->parts != 2 || a->weight != 1 || walk->erratic || move->groups) return;
  walk->lap = part->size;
  for (int operand = 0; operand < TM_OPERANDS; operand++)
    walk->lap_stride[operand] =
        operand == TM_SOURCE ? part[1].stride : walk->lap * a->stride[operand];
}

/* The next `count` entries of the tables are each the one `period` before, plus `stride`. */
typedef struct {
  int64_t count, period;
  const int64_t *stride;
} repeat;

/* Doubles the period as it goes, so that no entry waits for a recent store. */
static void repeat_table(int64_t *table, int64_t count, int64_t period, int64_t stride) {
  for (int64_t done = 0; done < count; period *= 2, stride *= 2) {
    const int64_t steps = tm_min(period, count - done);
    const int64_t *restrict from = table + done - period;
    int64_t *restrict to = table + done;
    for (int64_t i = 0; i < steps; i++) to[i] = from[i] + (from[i] == TM_FILLED ? 0 : stride);
    done += steps;
  }
}

/* How the `known` steps before `index` repeat: along an outer axis, or else lap by lap. */
static repeat find_repeat(const tm_map *map, const tm_walk *walk, int64_t index, int64_t known) {
  for (const tm_walk *outer = walk + TM_LEVELS - 1; outer > walk; outer--) {
    const int64_t period = tm_divide(outer->below.size, &walk->below);
    if (period > known || !(outer->apart || outer->nested) || tm_remainder(index, &outer->below))
      continue;
    int64_t repeats = tm_stretch(map, outer, index - outer->below.size) - 1;
    if (outer->nested) repeats = tm_min(repeats, tm_stretch(map, outer, index - 1) - 1);
    if (repeats) return (repeat){repeats * period, period, outer->stride};
  }
  if (!walk->lap || walk->lap > known) return (repeat){0};
  const int64_t laps = tm_laps(map, walk, index - walk->lap * walk->below.size, INT64_MAX);
  return (repeat){tm_max(laps - 1, 0) * walk->lap, walk->lap, walk->lap_stride};
}

void tm_walk_offsets(const tm_map *map, const tm_walk *walk, unsigned mask, int64_t first,
                     int64_t count, int64_t *const *tables) {
  for (int64_t done = 0, steps = 0; done < count; done += steps) {
    const int64_t index = (first + done) * walk->below.size;
    const repeat r = find_repeat(map, walk, index, done);
    steps = tm_min(count - done, r.count);
    for (int operand = 0; steps && operand < TM_OPERANDS; operand++)
      if (tables[operand]) repeat_table(tables[operand] + done, steps, r.period, r.stride[operand]);
    if (steps) continue;
    steps = tm_min(count - done, tm_stretch(map, walk, index));
    for (int operand = 0; operand < TM_OPERANDS; operand++) {
      if (!tables[operand]) continue;
      const int64_t start = operand == TM_SOURCE ? tm_source_offset(map, mask, index)
                                                 : tm_evaluate(map, map->offset[operand], index);
      const int64_t stride = start == TM_FILLED ? 0 : walk->stride[operand];
      for (int64_t i = 0; i < steps; i++) tables[operand][done + i] = start + i * stride;
    }
  }
}
