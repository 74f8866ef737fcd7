#include "cpu/dealing.h"

/* Groups are the pieces of a row, or rows that each have an entry in a table. */
static bool find_groups(tm_dealing *plan, const tm_move *move, const tm_runs *runs) {
  plan->axes = runs->axes;
  if (move->groups) {
    plan->groups = runs->pieces;
    for (int g = 0; g < move->groups; g++) plan->start[g + 1] = move->group[g].end * runs->block;
    return runs->pieces > 1 && runs->cut_coord == TM_PLAIN;
  }
  if (move->tables != 1 || runs->pieces > 1 || plan->axes == move->axes) return false;
  const tm_axis *axis = &move->axis[plan->axes++];
  const int64_t row = runs->line * move->unit;
  if (!axis->stride[TM_TABLE] || axis->size > TM_MAX_GROUPS || axis->stride[TM_OUT] != row ||
      axis->stride[TM_SOURCE] != row)
    return false;
  plan->groups = (int)axis->size;
  for (int g = 0; g <= plan->groups; g++) plan->start[g] = g * runs->line;
  return true;
}

bool tm_plan_dealing(tm_dealing *plan, const tm_move *move, const tm_runs *runs) {
  *plan = (tm_dealing){0};
  if (move->coords > TM_GROUP_COORDS || !find_groups(plan, move, runs) || plan->axes == move->axes)
    return false;
  int shifted = 0;
  for (const tm_axis *axis = move->axis; axis < move->axis + move->axes; axis++) {
    if (axis->coord == TM_PLAIN) continue;
    const tm_coord *coord = &move->coord[axis->coord];
    if (axis->weight != 1 || coord->parts != 1 || coord->extent != axis->size ||
        coord->limit < axis->size || (coord->period && coord->period != axis->size))
      return false;
    plan->stride[axis->coord][TM_OUT] = axis->stride[TM_OUT];
    plan->stride[axis->coord][TM_SOURCE] = move->part[coord->first_part].stride;
    shifted++;
  }
  const tm_axis *line = &move->axis[plan->axes];
  plan->pixel = plan->start[plan->groups];
  plan->line = line->size;
  plan->line_coord = line->coord;
  plan->step[TM_OUT] = line->stride[TM_OUT];
  plan->step[TM_SOURCE] = tm_source_stride(move, line);
  if (plan->step[TM_SOURCE] > 2 * plan->pixel * move->unit) return false;
  const int64_t gap = tm_max(plan->step[TM_SOURCE] - plan->pixel * move->unit, 0);
  for (int g = 0; g < plan->groups; g++)
    plan->share[g] = (plan->start[g + 1] - plan->start[g]) * move->unit + (g ? 0 : gap);
  return shifted == move->coords && !line->stride[TM_TABLE] && !line->stride[TM_CHANNEL];
}
