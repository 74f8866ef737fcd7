/* Rewrites a move into an equal one with fewer axes, fewer coordinates and wider elements. */
#include <string.h>

#include "core/move.h"

void tm_sort_axes(tm_move *move) {
  /* Ops add axes outermost first, so reversing leaves the insertion sort little to do. */
  for (int low = 0, high = move->axes - 1; low < high; low++, high--) {
    const tm_axis axis = move->axis[low];
    move->axis[low] = move->axis[high];
    move->axis[high] = axis;
  }
  for (int i = 1; i < move->axes; i++) {
    int place = i;
    while (place > 0 && move->axis[place - 1].stride[TM_OUT] > move->axis[i].stride[TM_OUT])
      place--;
    if (place < i) tm_place_axis(move, i, place);
  }
}

static bool continues(const tm_move *move, const tm_axis *inner, const tm_axis *outer) {
  if (inner->coord != outer->coord || inner->weight * inner->size != outer->weight) return false;
  for (int s = 0; s < TM_TABLE + move->tables; s++)
    if (inner->stride[s] * inner->size != outer->stride[s]) return false;
  return true;
}

void tm_merge_axes(tm_move *move) {
  int kept = 0;
  for (int i = 0; i < move->axes; i++) {
    const tm_axis *axis = &move->axis[i];
    if (axis->size == 1) continue;
    if (kept > 0 && continues(move, &move->axis[kept - 1], axis)) {
      move->axis[kept - 1].size *= axis->size;
    } else if (kept++ != i) {
      move->axis[kept - 1] = *axis;
    }
  }
  move->axes = kept;
}

static void make_plain(tm_axis *axis, int64_t source_stride) {
  axis->coord = TM_PLAIN;
  axis->weight = 0;
  axis->stride[TM_SOURCE] = source_stride;
}

/* Turns a coordinate that never wraps or fills into strides, where its parts allow that.
 * Returns whether it is then idle, which it is not if it has the groups' offsets to add. */
static bool resolve_coord(tm_move *move, int k) {
  const tm_coord *coord = &move->coord[k];
  if (coord->tables || coord->parts > (move->groups ? 1 : 2)) return false;
  const int64_t last = tm_last_position(move, k);
  int feeders = 0;
  int feeder = 0;
  for (int i = 0; i < move->axes; i++) {
    if (move->axis[i].coord != k) continue;
    feeders++;
    feeder = i;
  }
  const tm_range offsets = tm_offsets_of(move, k);
  if (last >= coord->limit || offsets.begin < 0 || last + offsets.end >= coord->extent)
    return false;

  const tm_part *part = &move->part[coord->first_part];
  int64_t start = 0;
  if (coord->parts == 2) {
    tm_axis *axis = &move->axis[feeder];
    if (feeders != 1 || axis->weight != 1 || axis->size % part->size || coord->offset % part->size)
      return false;
    tm_split_axis(move, feeder, part->size);
    make_plain(axis, part[0].stride);
    make_plain(axis + 1, part[1].stride);
    start = coord->offset / part->size * part[1].stride;
  } else {
    const int64_t stride = coord->parts ? part->stride : 0;
    for (int i = 0; i < move->axes; i++)
      if (move->axis[i].coord == k) make_plain(&move->axis[i], move->axis[i].weight * stride);
    if (move->groups) return false;
    start = coord->offset * stride;
  }
  if (move->data[TM_SOURCE]) move->data[TM_SOURCE] += start;
  return true;
}

static bool resolve_coords(tm_move *move) {
  const int before = move->coords;
  for (int k = before - 1; k >= 0; k--) {
    if (!resolve_coord(move, k)) continue;
    move->coord[k] = move->coord[--move->coords];
    for (int i = 0; i < move->axes; i++)
      if (move->axis[i].coord == move->coords) move->axis[i].coord = k;
  }
  return move->coords < before;
}

/* Whether the innermost axis is contiguous in every operand, and cut only where groups end. */
static bool is_contiguous(const tm_move *move) {
  const tm_axis *inner = move->axis;
  if (move->axes == 0 || inner->coord != TM_PLAIN) return false;
  if (!inner->stride[TM_CHANNEL] && !tm_is_plain(move, inner)) return false;
  for (int i = 1; i < move->axes; i++)
    if (inner->stride[TM_CHANNEL] && move->axis[i].stride[TM_CHANNEL]) return false;
  return inner->stride[TM_OUT] == move->unit && inner->stride[TM_SOURCE] == move->unit &&
         (!move->data[TM_FILLER] || inner->stride[TM_FILLER] == move->unit);
}

/* Recuts the innermost contiguous bytes into the widest elements that every address allows. They
 * come out narrower than the dtype only for complex numbers at half their alignment. */
static void choose_unit(tm_move *move) {
  tm_axis *inner = move->axis;
  const bool contiguous = is_contiguous(move);
  const int groups = contiguous && inner->stride[TM_CHANNEL] ? move->groups : 0;
  const int64_t bytes = move->unit * (contiguous ? inner->size : 1);
  int64_t bits = bytes;
  for (int g = 0; g < groups; g++) bits |= move->group[g].end * move->unit;
  for (int operand = TM_OUT; operand <= TM_FILLER; operand++)
    bits |= tm_start_bits(move, operand, (tm_range){0, contiguous});

  const int unit = tm_alignment(bits);
  if (unit == move->unit) return;
  if (!contiguous) memmove(inner + 1, inner, (size_t)move->axes++ * sizeof *inner);
  *inner = (tm_axis){.size = bytes / unit, .coord = TM_PLAIN, .stride = {unit, unit}};
  inner->stride[TM_FILLER] = move->data[TM_FILLER] ? unit : 0;
  inner->stride[TM_CHANNEL] = groups > 0;
  for (int g = 0; g < groups; g++) move->group[g].end = move->group[g].end * move->unit / unit;
  move->unit = unit;
  if (inner->size == 1) tm_merge_axes(move);
}

int tm_simplify(tm_move *move) {
  if (move->crowded) return TM_MAX_AXES + 1;
  tm_merge_axes(move);
  if (resolve_coords(move) || move->groups) tm_merge_axes(move);
  const int axes = (int)tm_max(move->axes, move->coords);
  if (!move->arithmetic) choose_unit(move);
  return move->parts > 2 * TM_MAX_AXES ? move->parts : axes;
}

tm_status tm_check_axes(tm_context *context, int axes) {
  if (axes <= TM_MAX_AXES) return TM_OK;
  return tm_fail(context, TM_BAD_VALUE,
                 "the call has too many axes after untouched neighbours are merged: expected at "
                 "most %d",
                 TM_MAX_AXES);
}

tm_status tm_prepare(tm_context *context, tm_move *move) {
  tm_sort_axes(move);
  return tm_check_axes(context, tm_simplify(move));
}
