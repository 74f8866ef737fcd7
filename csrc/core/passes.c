#include "core/passes.h"

#include "core/gpu.h"

/* The twins are the two groups of one more axis. They are shifts along one axis. */
static void add_twin(tm_move *move, const tm_view *view) {
  tm_add_axis(move, 2, view->twin, view->twin)->stride[TM_CHANNEL] = 1;
  move->group[0] = (tm_group){1, {move->coord->offset}};
  move->group[1] = (tm_group){2, {-move->coord->offset}};
  move->groups = 2;
}

/* These two set `held` if slabs of `slab` bytes suit them. */
static tm_status hold(tm_inplace *j, tm_move *move, tm_runs *runs, int64_t slab, bool *held) {
  if (j->context->device == TM_CUDA)
    return tm_gpu_hold(j->context, move, runs, slab, j->rehearsal, held);
  *held = tm_plan_hold(j->context, runs, move, slab);
  if (!*held || j->rehearsal || tm_cpu_try_held_slabs(j->context, move)) return TM_OK;
  return tm_launch_runs(j->context, move, runs);
}

static tm_status hold_in_teams(tm_inplace *j, tm_move *move, tm_runs *runs, int64_t slab,
                               bool *held) {
  *held = tm_gpu_suits_runs(j->context, move, runs) &&
          tm_plan_team(j->context, runs, move, slab, j->processors);
  if (!*held) return TM_OK;
  runs->waits.flags = j->flags;
  if (!j->rehearsal) return tm_launch_runs(j->context, move, runs);
  j->flag_bytes = tm_max(j->flag_bytes, 4L * TM_TEAM_FLAGS);
  return TM_OK;
}

tm_status tm_hold_pass(tm_inplace *j, const tm_view *view, int inner, int64_t strip, bool team,
                       bool *held) {
  tm_move move;
  tm_view_start_move(&move, view);
  const tm_view_axis first = {strip, view->axis[0].stride, view->axis[0].offset};
  tm_view_add_to_move(&move, view, &first);
  for (int i = 1; i < view->axes; i++)
    if (i < inner || view->axis[i].offset) tm_view_add_to_move(&move, view, &view->axis[i]);
  const int64_t slab = tm_volume(&move, move.axes) * move.unit;
  *held = slab <= (int64_t)TM_MAX_CHUNK * (team ? j->processors : 1);
  if (!*held) return TM_OK;
  if (view->twin) add_twin(&move, view);
  tm_add_axis(&move, view->axis[0].size / strip, strip * first.stride, strip * first.stride);
  for (int i = inner; i < view->axes; i++)
    if (!view->axis[i].offset) tm_view_add_to_move(&move, view, &view->axis[i]);

  tm_runs runs;
  tm_simplify(&move);
  tm_plan_runs(j->context, &runs, &move);
  return (team ? hold_in_teams : hold)(j, &move, &runs, slab, held);
}

tm_status tm_slide_pass(tm_inplace *j, const tm_view *view, int outer) {
  const tm_view_axis *axis = &view->axis[outer];
  tm_move move;
  tm_view_start_move(&move, view);
  for (int i = 0; i < view->axes; i++) {
    if (i == outer && view->wrap) {
      tm_add_axis(&move, axis->size - tm_abs(axis->offset), axis->stride, axis->stride);
      move.data[axis->offset > 0 ? TM_SOURCE : TM_OUT] += tm_abs(axis->offset) * axis->stride;
    } else {
      tm_view_add_to_move(&move, view, &view->axis[i]);
    }
  }
  tm_runs runs;
  tm_view_plan_slide(j->context, &runs, &move, view, outer);
  runs.waits.flags = j->flags;
  if (!j->rehearsal) return tm_launch_runs(j->context, &move, &runs);
  const int64_t chunks = tm_min(runs.chunks, TM_MAX_SLIDE);
  const int64_t kept = j->context->device == TM_CPU ? tm_cpu_slide_scratch(j->context, &runs) : 0;
  j->flag_bytes = tm_max(j->flag_bytes, (chunks + 1) * 4 + kept);
  return TM_OK;
}

tm_status tm_stash_pass(tm_inplace *j, const tm_view *view, bool back) {
  tm_move move;
  tm_view_start_move(&move, view);
  int64_t bytes = move.unit;
  for (const tm_view_axis *a = view->axis; a < view->axis + view->axes; bytes *= a++->size) {
    if (back && a->offset) {
      tm_add_shifted_axis(&move, a->size, a->stride, bytes, a->offset, view->wrap);
    } else {
      tm_add_axis(&move, a->size, back ? a->stride : bytes, back ? bytes : a->stride);
    }
  }
  if (j->rehearsal) {
    tm_need_saved(j, bytes);
    return TM_OK;
  }
  move.data[back ? TM_SOURCE : TM_OUT] = j->saved;
  if (back) {
    move.source_begin = j->saved;
    // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): the rehearsal asked for the scratch
    move.source_end = j->saved + bytes;
  }
  tm_simplify(&move);
  return tm_launch(j->context, &move);
}

tm_status tm_fill_pass(tm_inplace *j, const tm_view *view) {
  if (j->rehearsal) return TM_OK;
  tm_move move;
  tm_view_start_move(&move, view);
  tm_add_coord(&move, 0, 0, 0);
  for (int i = 0; i < view->axes; i++)
    tm_add_axis(&move, view->axis[i].size, view->axis[i].stride, view->axis[i].stride);
  return tm_run(j->context, &move);
}
