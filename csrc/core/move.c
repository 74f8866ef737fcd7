/* Building moves, and questions about them. */
#include "core/move.h"

#include <string.h>

int64_t tm_span(const tm_tensor *tensor) {
  int64_t span = tm_dtype_size(tensor->dtype);
  for (int dim = 0; dim < tensor->rank; dim++) {
    if (tensor->shape[dim] == 0) return 0;
    span += (tensor->shape[dim] - 1) * tm_step(tensor, dim);
  }
  return span;
}

void tm_move_init(tm_move *move, const tm_tensor *out, const tm_tensor *source) {
  memset(move, 0, offsetof(tm_move, axis));
  move->data[TM_OUT] = out->data;
  move->dtype[TM_OUT] = out->dtype;
  move->data[TM_SOURCE] = source->data;
  move->dtype[TM_SOURCE] = source->dtype;
  move->unit = tm_dtype_size(out->dtype);
  move->arithmetic = out->dtype != source->dtype;
  move->source_begin = source->data;
  move->source_end = source->data ? move->source_begin + tm_span(source) : NULL;
}

void tm_move_fill(tm_move *move, const void *element) {
  if (!element) return;
  for (int i = 0; i < TM_WORD; i++) {
    move->fill[(tm_address(move->data[TM_OUT]) + i) & (TM_WORD - 1)] =
        ((const unsigned char *)element)[i & (move->unit - 1)];
  }
}

void tm_move_operand(tm_move *move, tm_operand operand, const tm_tensor *tensor) {
  if (!tensor) return;
  move->data[operand] = tensor->data;
  move->dtype[operand] = tensor->dtype;
  move->arithmetic = true;
}

tm_axis *tm_add_axis(tm_move *move, int64_t size, int64_t out_stride, int64_t source_stride) {
  tm_axis *axis = &move->axis[move->axes];
  *axis = (tm_axis){.size = size, .coord = TM_PLAIN, .stride = {out_stride, source_stride}};
  move->axes += size > 1;
  return axis;
}

tm_coord *tm_add_coord(tm_move *move, int64_t extent, int64_t period, int64_t offset) {
  if (move->coords > TM_MAX_AXES) {
    move->crowded = true;
    move->parts = move->coord[--move->coords].first_part;
  }
  tm_coord *coord = &move->coord[move->coords++];
  *coord = (tm_coord){.limit = INT64_MAX,
                      .offset = period ? tm_modulo(offset, period) : offset,
                      .period = period,
                      .extent = extent,
                      .first_part = move->parts,
                      .first_table = move->tables};
  return coord;
}

void tm_add_part(tm_move *move, int64_t size, int64_t stride) {
  tm_coord *coord = &move->coord[move->coords - 1];
  tm_part *next = &move->part[move->parts];
  if (size <= 1) return;
  if (coord->parts > 0 && next[-1].size * next[-1].stride == stride) {
    next[-1].size *= size;
    return;
  }
  *next = (tm_part){size, stride};
  move->parts++;
  coord->parts++;
}

void tm_add_table(tm_move *move, const tm_tensor *table) {
  move->table[move->tables++] = table;
  move->coord[move->coords - 1].tables++;
}

tm_axis *tm_add_coord_axis(tm_move *move, int64_t size, int64_t out_stride, int64_t weight) {
  tm_axis *axis = tm_add_axis(move, size, out_stride, 0);
  axis->coord = move->coords - 1;
  axis->weight = weight;
  return axis;
}

tm_axis *tm_add_shifted_axis(tm_move *move, int64_t size, int64_t out_stride, int64_t source_stride,
                             int64_t offset, bool wrap) {
  tm_add_coord(move, size, wrap ? size : 0, offset);
  tm_add_part(move, size, source_stride);
  return tm_add_coord_axis(move, size, out_stride, 1);
}

unsigned tm_affected(const tm_move *move, const tm_axis *axis) {
  if (axis->stride[TM_CHANNEL]) return (1U << move->coords) - 1;
  unsigned mask = axis->coord == TM_PLAIN ? 0 : 1U << axis->coord;
  for (int k = 0; move->tables && k < move->coords; k++) {
    const tm_coord *coord = &move->coord[k];
    for (int t = coord->first_table; t < coord->first_table + coord->tables; t++)
      if (axis->stride[TM_TABLE + t]) mask |= 1U << k;
  }
  return mask;
}

int64_t tm_last_position(const tm_move *move, int k) {
  int64_t last = 0;
  for (const tm_axis *axis = move->axis; axis < move->axis + move->axes; axis++)
    if (axis->coord == k) last += (axis->size - 1) * axis->weight;
  return last;
}

tm_range tm_offsets_of(const tm_move *move, int k) {
  const int64_t first = move->groups ? move->group->offset[k] : move->coord[k].offset;
  tm_range range = {first, first};
  for (int g = 1; g < move->groups; g++) {
    range.begin = tm_min(range.begin, move->group[g].offset[k]);
    range.end = tm_max(range.end, move->group[g].offset[k]);
  }
  return range;
}

bool tm_may_fill(const tm_move *move) {
  for (int k = 0; k < move->coords; k++) {
    const tm_coord *coord = &move->coord[k];
    if (coord->period != coord->extent ||
        tm_last_position(move, k) >= tm_min(coord->limit, coord->period))
      return true;
  }
  return false;
}

bool tm_fills_evenly(const tm_move *move) {
  return memcmp(move->fill, move->fill + move->unit, TM_WORD - move->unit) == 0;
}

int tm_list_steps(const tm_move *move, const tm_axis *axis, tm_part *steps) {
  *steps = (tm_part){axis->size, axis->stride[TM_SOURCE]};
  if (axis->coord == TM_PLAIN) return 1;
  const tm_coord *coord = &move->coord[axis->coord];
  const int64_t reach = axis->weight * axis->size;
  int count = 0;
  int64_t below = 1;
  for (int p = 0; p < coord->parts && below < reach; p++) {
    const tm_part *part = &move->part[coord->first_part + p];
    const int64_t least = tm_max(below, axis->weight);
    if (least < below * part->size)
      steps[count++] = (tm_part){tm_ceil_div(tm_min(reach, below * part->size), least),
                                 part->stride * (least / below)};
    below *= part->size;
  }
  return count;
}

int64_t tm_source_stride(const tm_move *move, const tm_axis *axis) {
  tm_part steps[TM_AXIS_ROOM];
  int64_t shortest = 0;
  for (int i = 0, count = tm_list_steps(move, axis, steps); i < count; i++)
    if (!shortest || steps[i].stride < shortest) shortest = steps[i].stride;
  return shortest;
}

bool tm_has_one_cut(const tm_move *move, const tm_axis *axis) {
  if (axis->coord == TM_PLAIN || axis->weight != 1) return false;
  const tm_coord *coord = &move->coord[axis->coord];
  for (int i = 0; i < move->axes; i++)
    if (move->axis[i].coord == axis->coord && &move->axis[i] != axis) return false;
  return coord->parts == 1 && coord->extent == axis->size && coord->limit >= axis->size &&
         (coord->period ? coord->period == axis->size : tm_abs(coord->offset) <= axis->size);
}

void tm_source_order(const tm_move *move, int *order) {
  int64_t key[TM_AXIS_ROOM];
  for (int i = 0; i < move->axes; i++) {
    const int64_t stride = tm_source_stride(move, &move->axis[i]);
    key[i] = stride ? stride : INT64_MAX;
    int place = i;
    for (; place > 0 && key[order[place - 1]] > key[i]; place--) order[place] = order[place - 1];
    order[place] = i;
  }
}

int64_t tm_part_bits(const tm_move *move) {
  int64_t bits = 0;
  for (const tm_coord *coord = move->coord; coord < move->coord + move->coords; coord++)
    for (int p = 0; p < coord->parts; p++) bits |= move->part[coord->first_part + p].stride;
  return bits;
}

int64_t tm_start_bits(const tm_move *move, int operand, tm_range skipped) {
  int64_t bits = tm_address(move->data[operand]) | (operand == TM_SOURCE ? tm_part_bits(move) : 0);
  for (int i = 0; i < move->axes; i++)
    if (i < skipped.begin || i >= skipped.end) bits |= move->axis[i].stride[operand];
  return bits;
}

int64_t tm_volume(const tm_move *move, int end) {
  int64_t volume = 1;
  for (int i = 0; i < end; i++) volume *= move->axis[i].size;
  return volume;
}

void tm_narrow_axis(tm_move *move, int axis, int64_t begin, int64_t size) {
  for (int operand = 0; operand < TM_OPERANDS; operand++)
    if (move->data[operand]) move->data[operand] += begin * move->axis[axis].stride[operand];
  move->axis[axis].size = size;
}

void tm_split_axis(tm_move *move, int axis, int64_t inner) {
  tm_axis *outer = &move->axis[axis + 1];
  memmove(outer, outer - 1, (size_t)(move->axes++ - axis) * sizeof *outer);
  outer[-1].size = inner;
  outer->size /= inner;
  outer->weight *= inner;
  for (int s = 0; s < TM_STRIDES; s++) outer->stride[s] *= inner;
}

void tm_place_axis(tm_move *move, int axis, int place) {
  const tm_axis taken = move->axis[axis];
  memmove(&move->axis[place + 1], &move->axis[place], (size_t)(axis - place) * sizeof taken);
  move->axis[place] = taken;
}
