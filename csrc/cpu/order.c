#include "cpu/order.h"

#include <string.h>

enum {
  LONG_PIECE = 32 << 10, /* of the source, after which a gap or a jump hardly matters */
  LEAST_PIECE = 8 << 10,
  SHORT_AXIS = 8
};

/* Lists the steps that an axis takes through the source, innermost first. */
static int list_steps(const tm_move *move, const tm_axis *axis, tm_part *steps) {
  if (axis->coord == TM_PLAIN) {
    *steps = (tm_part){axis->size, axis->stride[TM_SOURCE]};
    return 1;
  }
  const tm_coord *coord = &move->coord[axis->coord];
  const int64_t reach = axis->weight * axis->size;
  int count = 0;
  int64_t below = 1;
  for (const tm_part *part = &move->part[coord->first_part];
       part < &move->part[coord->first_part + coord->parts] && below < reach;
       below *= part++->size) {
    const int64_t least = tm_max(below, axis->weight);
    if (least < below * part->size)
      steps[count++] = (tm_part){tm_ceil_div(tm_min(reach, below * part->size), least),
                                 part->stride * (least / below)};
  }
  return count;
}

int64_t tm_source_window(const tm_move *move) {
  int64_t extent = tm_source_unit(move);
  int64_t window = CACHE_LINE;
  int64_t wanted = CACHE_LINE; /* bytes of the lines that it reads within the extent */
  unsigned varied = 0;
  bool sparse = false;
  for (const tm_axis *axis = move->axis; axis < move->axis + move->axes; axis++) {
    tm_part steps[2 * TM_MAX_AXES];
    const int count = list_steps(move, axis, steps);
    for (const tm_part *step = steps; step < steps + count; step++) {
      const int64_t grown = extent + (step->size - 1) * step->stride;
      const bool returns = step->stride < extent;
      if (extent <= LONG_PIECE || returns) {
        wanted = tm_min(wanted * step->size, grown + CACHE_LINE);
        sparse = 2 * grown > 3 * wanted;
      }
      if (returns || (axis->coord != TM_PLAIN && grown <= TM_MAX_WINDOW / 2)) {
        window = grown;
      } else if (axis->coord != TM_PLAIN && varied >> axis->coord & 1) {
        const tm_range offsets = tm_offsets_of(move, axis->coord);
        window += (move->groups ? offsets.end - offsets.begin : step->size) * step->stride;
      }
      extent = grown;
    }
    if (axis->coord == TM_PLAIN) varied |= tm_affected(move, axis);
  }
  return sparse || window > TM_MAX_WINDOW ? 0 : window;
}

int tm_order_axes(tm_move *move, tm_axis_set first) {
  int order[TM_AXIS_ROOM];
  tm_source_order(move, order);
  tm_axis old[TM_AXIS_ROOM];
  memcpy(old, move->axis, (size_t)move->axes * sizeof *old);
  tm_axis *next = move->axis;
  for (int i = 0; i < move->axes; i++)
    if (tm_has_axis(first, i)) *next++ = old[i];
  const int count = (int)(next - move->axis);
  for (int place = 0; place < move->axes; place++)
    if (!tm_has_axis(first, order[place])) *next++ = old[order[place]];
  /* Short axes that interleave in the output come as soon as the source's pieces are long enough.
   * Their stores then meet in one thread's cache: threads that took turns on rows got a third. */
  int place = count;
  while (place < move->axes && tm_volume(move, place) * move->unit < LEAST_PIECE &&
         tm_volume(move, place + 1) * move->unit <= TM_MAX_WINDOW / 2)
    place++;
  for (int i = place; i < move->axes; i++)
    if (move->axis[i].size <= SHORT_AXIS && move->axis[i].stride[TM_OUT] < LONG_PIECE)
      tm_place_axis(move, i, place++);
  return count;
}

void tm_order_rows(tm_move *move, int row_axes) {
  int order[TM_AXIS_ROOM];
  tm_source_order(move, order);
  int kept = row_axes;
  for (int place = 0; place < move->axes && order[place] <= kept; place++)
    kept += order[place] == kept;
  if (kept == move->axes) return;
  const tm_axis *next = &move->axis[order[kept]];
  if (tm_volume(move, kept) * move->unit >= CACHE_LINE ||
      next->size * next->stride[TM_OUT] <= LONG_PIECE)
    tm_order_axes(move, ((tm_axis_set)1 << kept) - 1);
}
