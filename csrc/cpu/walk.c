#include "cpu/walk.h"

void tm_walk_init(tm_walk *walk, const tm_move *move, int axis) {
  const tm_axis none = {.size = 1, .coord = TM_PLAIN};
  const tm_axis *a = axis < move->axes ? &move->axis[axis] : &none;
  *walk = (tm_walk){.below = tm_make_divider(tm_volume(move, axis)),
                    .size = tm_make_divider(a->size),
                    .coord = a->coord,
                    .weight = a->weight,
                    .grouped = a->stride[TM_CHANNEL] != 0};
  for (int operand = 0; operand < TM_OPERANDS; operand++)
    walk->stride[operand] = a->stride[operand];
  for (int t = 0; t < move->tables; t++) walk->erratic |= a->stride[TM_TABLE + t] != 0;
  if (a->coord == TM_PLAIN) return;
  const tm_coord *coord = &move->coord[a->coord];
  const tm_part *part = &move->part[coord->first_part];
  if (coord->parts && a->weight < part->size) walk->stride[TM_SOURCE] = a->weight * part->stride;
  /* A longer step always leaves the first part, however the form has merged it. */
  walk->erratic |= coord->parts && a->weight >= part->size;
}

void tm_walk_offsets(const tm_map *map, const tm_walk *walk, unsigned mask, int64_t first,
                     int64_t count, int64_t *const *tables) {
  for (int64_t done = 0, steps = 0; done < count; done += steps) {
    const int64_t index = (first + done) * walk->below.size;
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
