#include "cpu/order.h"

#include <string.h>

enum {
  MAX_WINDOW = 256 << 10, /* a scout may be twice as far ahead, within the second cache */
  LONG_PIECE = 32 << 10,  /* of the source, after which a gap or a jump hardly matters */
  LONG_ROW = 512,         /* bytes that repay finding a row's own shift */
  FEW_SHIFTS = 64,        /* that the run kernel finds once for many steps */
  SHORT_AXIS = 4          /* 8 made 64 streams of some moves, at half the speed */
};

/* How far apart the groups read the same position. */
static int64_t spread_of_groups(const tm_move *move) {
  int64_t spread = 0;
  for (int k = 0; k < move->coords; k++) {
    const tm_range offsets = tm_offsets_of(move, k);
    if (move->coord[k].parts)
      spread += (offsets.end - offsets.begin) * move->part[move->coord[k].first_part].stride;
  }
  return spread;
}

int64_t tm_source_window(const tm_move *move) {
  int64_t extent = tm_source_unit(move);
  int64_t window = CACHE_LINE;
  int64_t wanted = CACHE_LINE; /* bytes of the lines that it reads within the extent */
  unsigned tabled = 0;         /* coordinates whose shift varies further in */
  bool sparse = false;
  for (const tm_axis *axis = move->axis; axis < move->axis + move->axes; axis++) {
    tm_part steps[TM_AXIS_ROOM];
    const int count = tm_list_steps(move, axis, steps);
    const bool shifted = axis->coord != TM_PLAIN;
    for (const tm_part *step = steps; step < steps + count; step++) {
      const int64_t grown = extent + (step->size - 1) * step->stride;
      const bool returns = step->stride < extent || (shifted && tabled >> axis->coord & 1);
      if (extent <= LONG_PIECE || returns) {
        wanted = tm_min(wanted * step->size, grown + CACHE_LINE);
        sparse = 2 * grown > 3 * wanted;
      }
      if (returns || (shifted && grown <= MAX_WINDOW / 2)) window = grown;
      extent = grown;
    }
    if (!shifted && move->tables) tabled |= tm_affected(move, axis);
  }
  window += spread_of_groups(move);
  return sparse || window > MAX_WINDOW ? 0 : window;
}

bool tm_is_gapped_stream(const tm_move *move, int row_axes) {
  const tm_axis *axis = &move->axis[row_axes];
  tm_part steps[TM_AXIS_ROOM];
  if (row_axes == move->axes || axis->stride[TM_TABLE] || axis->stride[TM_CHANNEL] ||
      tm_list_steps(move, axis, steps) != 1)
    return false;
  const int64_t gap = steps->stride - tm_volume(move, row_axes) * move->unit;
  return gap > 0 && gap < CACHE_LINE && steps->size * steps->stride >= LONG_PIECE;
}

int tm_order_axes(tm_move *move, tm_axis_set first, int64_t piece) {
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
  /* Short axes that interleave in the output come early, though not among the rows that share a
   * cache line of the source. Their stores then meet in one thread's cache: threads that took turns
   * on rows got a third. */
  int place = count;
  while (place < move->axes && tm_source_stride(move, &move->axis[place]) < CACHE_LINE) place++;
  while (place < move->axes && tm_volume(move, place) * move->unit < piece &&
         tm_volume(move, place + 1) * move->unit <= MAX_WINDOW / 2)
    place++;
  for (int i = place; i < move->axes; i++)
    if (move->axis[i].size <= SHORT_AXIS && move->axis[i].stride[TM_OUT] < LONG_PIECE)
      tm_place_axis(move, i, place++);
  return count;
}

/* Where neighbouring rows each have their own shift along an axis further out, walks that axis
 * first, since its steps are even: 2.5 to 18 times as fast. */
static bool lead_with_shifted_axis(tm_move *move, int row_axes) {
  if (row_axes >= move->axes || tm_volume(move, row_axes) * move->unit >= LONG_ROW ||
      move->axis[row_axes].size <= FEW_SHIFTS || move->axis[row_axes].coord != TM_PLAIN)
    return false;
  const unsigned coords = tm_affected(move, &move->axis[row_axes]);
  for (int i = row_axes + 1; i < move->axes; i++) {
    if (move->axis[i].coord == TM_PLAIN || !(coords >> move->axis[i].coord & 1)) continue;
    tm_place_axis(move, i, row_axes);
    return true;
  }
  return false;
}

bool tm_order_rows(tm_move *move, int row_axes) {
  if (move->tables && lead_with_shifted_axis(move, row_axes)) return true;
  int order[TM_AXIS_ROOM];
  tm_source_order(move, order);
  int kept = row_axes;
  for (int place = 0; place < move->axes && order[place] <= kept; place++)
    kept += order[place] == kept;
  if (kept == move->axes) return false;
  const tm_axis *next = &move->axis[order[kept]];
  if (tm_volume(move, kept) * move->unit < CACHE_LINE &&
      next->size * next->stride[TM_OUT] > LONG_PIECE)
    return false;
  // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a count of axes is not negative
  tm_order_axes(move, ((tm_axis_set)1 << kept) - 1, 0);
  return true;
}
