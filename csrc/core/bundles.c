#include "core/bundles.h"

static bool plan_packed(const tm_context *context, tm_bundles *plan, tm_move *grid) {
  grid->unit = TM_WORD;
  grid->axis->size /= TM_BUNDLE;
  for (int i = 0; i < TM_OPERANDS; i++) grid->axis->stride[i] *= TM_BUNDLE;
  return tm_plan_places(context, &plan->places, grid, 1);
}

static bool plan_loose(const tm_context *context, tm_bundles *plan, tm_move *grid) {
  tm_gather *places = &plan->places;
  for (int i = TM_SOURCE; i <= TM_RESIDUAL && grid->data[i]; i++)
    grid->unit = (int)tm_min(grid->unit, tm_dtype_size(grid->dtype[i]));
  if (!tm_plan_places(context, places, grid, TM_BUNDLE)) return false;
  plan->lines.lanes.size = 1;
  for (int i = 0; i < TM_OPERANDS; i++)
    plan->lines.stride[i] = tm_operand_bytes(places, places->step, i);
  return true;
}

bool tm_plan_bundles(const tm_context *context, tm_bundles *plan, const tm_move *move) {
  tm_move grid = *move;
  tm_plan_lines(&plan->lines, move);
  return (plan->lines.packed ? plan_packed : plan_loose)(context, plan, &grid);
}
