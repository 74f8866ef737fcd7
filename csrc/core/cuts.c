#include "core/cuts.h"

enum { FEW_EDGES = 6 }; /* indices at which groups differ; each takes a move */

void tm_cut_axis(tm_move *move, int axis, int64_t size, tm_move *rest) {
  const tm_axis *cut = &move->axis[axis];
  *rest = *move;
  tm_narrow_axis(rest, axis, size, cut->size - size);
  tm_narrow_axis(move, axis, 0, size);
  if (cut->coord == TM_PLAIN) return;
  tm_coord *coord = &rest->coord[cut->coord];
  const int64_t skipped = size * cut->weight;
  coord->limit -= skipped;
  coord->offset += skipped;
  if (coord->period) coord->offset %= coord->period;
  for (int g = 0; g < move->groups; g++) rest->group[g].offset[cut->coord] += skipped;
}

/* The steps of the axis up to the first edge. */
static int64_t steps_to_edge(const tm_move *move, const tm_axis *axis) {
  const tm_coord *coord = &move->coord[axis->coord];
  const tm_range offsets = tm_offsets_of(move, axis->coord);
  const int64_t inner = tm_last_position(move, axis->coord) - (axis->size - 1) * axis->weight;
  const int64_t lap = coord->parts == 2 ? move->part[coord->first_part].size : 1;
  if (coord->tables || inner >= axis->weight || (lap > 1 && axis->weight > 1) ||
      (move->groups && (coord->period || offsets.end - offsets.begin > FEW_EDGES)))
    return 0;
  if (offsets.begin < 0) return move->groups ? 1 : tm_ceil_div(-offsets.begin, axis->weight);
  if (offsets.begin >= coord->extent && !coord->period) return 0;
  if (offsets.begin % lap) return lap - offsets.begin % lap;
  const int64_t room = tm_min(coord->limit, coord->extent - offsets.end) - inner;
  const int64_t inside = tm_min(tm_ceil_div(tm_max(room, 0), axis->weight), axis->size);
  if (inside >= lap) return inside - inside % lap;
  if (move->groups) return 1;
  return coord->period ? tm_ceil_div(coord->period - coord->offset, axis->weight) : 0;
}

bool tm_cut_edge(tm_move *move, int axis, tm_move *rest) {
  const tm_axis *cut = &move->axis[axis];
  const int64_t size = cut->coord == TM_PLAIN ? 0 : steps_to_edge(move, cut);
  if (size <= 0 || size >= cut->size) return false;
  tm_cut_axis(move, axis, size, rest);
  return true;
}
