/* The kernel for small moves with no coordinates: nested loops, which take no time to plan. */
#ifndef TM_CPU_LOOPS_H
#define TM_CPU_LOOPS_H

#include "cpu/copy.h"

/* The axes from `first` on step from run to run. All is in cache, so the longest goes innermost. */
static void copy_in_loops(const tm_move *move, int first) {
  const tm_axis *begin = move->axis + first;
  const tm_axis *end = move->axis + move->axes;
  const tm_axis *longest = begin;
  int64_t index[TM_AXIS_ROOM];
  for (const tm_axis *axis = begin; axis < end; axis++) {
    if (axis->size > longest->size) longest = axis;
    index[axis - begin] = 0;
  }
  const int64_t bytes = tm_volume(move, first) * move->unit;
  const step by = {longest->stride[TM_OUT], longest->stride[TM_SOURCE]};
  step at = {0, 0};
  for (const tm_axis *axis = begin; axis < end;) {
    copy_strided(move->data[TM_OUT] + at.to, move->data[TM_SOURCE] + at.from, by, bytes,
                 longest->size, false);
    for (axis = begin; axis < end; axis++) {
      if (axis == longest) continue;
      int64_t *i = &index[axis - begin];
      const int64_t steps = *i + 1 < axis->size ? 1 : -*i;
      *i += steps;
      at.to += steps * axis->stride[TM_OUT];
      at.from += steps * axis->stride[TM_SOURCE];
      if (*i) break;
    }
  }
}

#endif
