/* Walks a move along one axis. The map is evaluated once for each stretch over which every address
 * advances by a constant, which spreads its cost over many short rows. */
#ifndef TM_CPU_WALK_H
#define TM_CPU_WALK_H

#include "core/map.h"

enum { TM_LEVELS = 4 }; /* neighbouring axes that one table of offsets follows */

typedef struct {
  tm_divider below, size; /* the axis's place in the index */
  tm_divider carry;       /* the coordinate leaves its part at multiples of this, unless it is 0 */
  int64_t stride[TM_OPERANDS];
  int64_t table_stride; /* in the first table */
  int64_t weight;
  /* If the coordinate has two parts, the steps in a lap of the first, or else 0. */
  int64_t lap, lap_stride[TM_OPERANDS];
  int coord;
  bool grouped, erratic;
  bool apart;  /* no axis further in changes its coordinate */
  bool nested; /* they do, but by less than one of its steps */
} tm_walk;

/* `axis` may be past the last. */
void tm_walk_init(tm_walk *walk, const tm_move *move, int axis);

TM_INLINE int64_t tm_remainder(int64_t n, const tm_divider *by) {
  return n - tm_divide(n, by) * by->size;
}

/* Steps to the end of the walk's axis. */
TM_INLINE int64_t tm_steps_left(const tm_walk *walk, int64_t index) {
  return walk->size.size - tm_remainder(tm_divide(index, &walk->below), &walk->size);
}

/* Steps until the walk's coordinate wraps, fills or (unless `past_parts`) carries into another
 * part. */
TM_INLINE int64_t tm_coord_stretch(const tm_map *map, const tm_walk *walk, int64_t index,
                                   bool past_parts) {
  const tm_cell *c = &map->cell[walk->coord];
  const int64_t position = tm_evaluate(map, c->coord.position, index);
  if (position >= c->coord.limit) return INT64_MAX;
  int64_t value = position + tm_coord_offset(map, walk->coord, index);
  if (value >= c->coord.period) value -= c->coord.period;
  int64_t room = c->coord.limit - position;
  if (c->coord.period) room = tm_min(room, c->coord.period - value);
  if (value < 0) {
    room = tm_min(room, -value);
  } else if (value < c->coord.extent) {
    room = tm_min(room, c->coord.extent - value);
    if (!past_parts && walk->carry.size)
      room = tm_min(room, walk->carry.size - tm_remainder(value, &walk->carry));
  }
  return walk->weight == 1 ? room : tm_ceil_div(room, walk->weight);
}

/* How many steps from `index`, itself included, advance by the walk's strides. */
TM_INLINE int64_t tm_stretch(const tm_map *map, const tm_walk *walk, int64_t index) {
  if (walk->erratic) return 1;
  const int64_t left = tm_steps_left(walk, index);
  const int64_t digit = walk->size.size - left;
  if (walk->grouped) return map->cell[tm_group_cell(map, digit)].group.end - digit;
  return walk->coord == TM_PLAIN ? left : tm_min(left, tm_coord_stretch(map, walk, index, false));
}

/* How many whole laps, up to `most` steps, follow each other from `index`. */
TM_INLINE int64_t tm_laps(const tm_map *map, const tm_walk *walk, int64_t index, int64_t most) {
  most = tm_min(most, tm_steps_left(walk, index));
  return tm_min(most, tm_coord_stretch(map, walk, index, true)) / walk->lap;
}

/* Points `tables` at the rows of `at`, for the operands that the map has, and else at NULL. */
TM_INLINE void tm_pick_tables(int64_t **tables, const tm_map *map, int size, int64_t (*at)[size]) {
  for (int i = 0; i < TM_OPERANDS; i++) tables[i] = i == TM_SOURCE || map->data[i] ? at[i] : NULL;
}

/* Writes the offsets of steps [first, first + count) to each operand's table that is not NULL. The
 * source's count only the coordinates in `mask`, and are TM_FILLED where there is no source.
 * `walk` is the first of TM_LEVELS. */
void tm_walk_offsets(const tm_map *map, const tm_walk *walk, unsigned mask, int64_t first,
                     int64_t count, int64_t *const *tables);

#endif
