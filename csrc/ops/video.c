/* tin_shift and temporal_shift: groups of channels shifted through the frames of a clip. */
#include <limits.h>

#include "core/inplace.h"
#include "ops/check.h"

static void add_trailing_axes(tm_move *move, const tm_tensor *out, const tm_tensor *input,
                              int first) {
  for (int axis = first; axis < input->rank; axis++)
    tm_add_axis(move, input->shape[axis], tm_step(out, axis), tm_step(input, axis));
}

static tm_status tin_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                           const tm_tensor *shift, bool reverse) {
  TM_TRY(tm_check_rank(context, "input", input, 3, INT_MAX, "[N, T, C, ...]"));
  TM_TRY(tm_check_integer(context, "shift", shift));
  TM_REQUIRE(context, shift->rank == 2 && shift->shape[0] == input->shape[0],
             "shift has shape %s: expected [N, G] with N = %" PRId64, TM_SHAPE(shift),
             input->shape[0]);
  const int64_t groups = shift->shape[1];
  TM_REQUIRE(context, groups > 0 && input->shape[2] > 0 && input->shape[2] % groups == 0,
             "input has %" PRId64 " channels: expected a positive multiple of the %" PRId64
             " groups of shift",
             input->shape[2], groups);
  TM_TRY(tm_check_out_like(context, out, input));
  TM_TRY(tm_check_disjoint(context, "out", out, "shift", shift));
  if (tm_is_empty(out)) return TM_OK;

  const int64_t width = input->shape[2] / groups;
  tm_move move;
  tm_move_init(&move, out, input);
  move.reverse = reverse;
  tm_add_axis(&move, input->shape[0], tm_step(out, 0), tm_step(input, 0))->stride[TM_TABLE] =
      tm_step(shift, 0);
  tm_add_shifted_axis(&move, input->shape[1], tm_step(out, 1), tm_step(input, 1), 0, false);
  tm_add_table(&move, shift);
  tm_add_axis(&move, groups, width * tm_step(out, 2), width * tm_step(input, 2))->stride[TM_TABLE] =
      tm_step(shift, 1);
  tm_add_axis(&move, width, tm_step(out, 2), tm_step(input, 2));
  add_trailing_axes(&move, out, input, 3);
  return tm_run(context, &move);
}

tm_status tm_tin_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                       const tm_tensor *shift) {
  return tin_shift(context, out, input, shift, false);
}

tm_status tm_tin_shift_backward(tm_context *context, const tm_tensor *out, const tm_tensor *grad,
                                const tm_tensor *shift) {
  return tin_shift(context, out, grad, shift, true);
}

static tm_status check_folds(tm_context *context, const tm_tensor *input, const tm_folds *folds) {
  TM_TRY(tm_check_rank(context, "input", input, 2, INT_MAX, "[N * T, C, ...]"));
  TM_REQUIRE(context, folds->segments > 0 && input->shape[0] % folds->segments == 0,
             "segments is %" PRId64 ": expected a positive divisor of the %" PRId64 " frames",
             folds->segments, input->shape[0]);
  TM_REQUIRE(context, folds->fold_div >= 2, "fold_div is %" PRId64 ": expected at least 2",
             folds->fold_div);
  return TM_OK;
}

/* The frame offset of fold 0 or 1. */
static int64_t fold_offset(const tm_folds *folds, int fold) {
  return (fold == 1) == folds->reverse ? 1 : -1;
}

tm_status tm_temporal_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                            const tm_folds *folds) {
  TM_TRY(check_folds(context, input, folds));
  TM_TRY(tm_check_out_like(context, out, input));
  if (tm_is_empty(out)) return TM_OK;

  const int64_t frames = folds->segments;
  const int64_t channels = input->shape[1];
  const int64_t fold = channels / folds->fold_div;
  tm_move move;
  tm_move_init(&move, out, input);
  tm_add_axis(&move, input->shape[0] / frames, frames * tm_step(out, 0),
              frames * tm_step(input, 0));
  tm_add_shifted_axis(&move, frames, tm_step(out, 0), tm_step(input, 0), 0, false);
  tm_add_axis(&move, channels, tm_step(out, 1), tm_step(input, 1))->stride[TM_CHANNEL] = fold > 0;
  add_trailing_axes(&move, out, input, 2);
  if (fold > 0) {
    move.group[0] = (tm_group){fold, {fold_offset(folds, 0)}};
    move.group[1] = (tm_group){2 * fold, {fold_offset(folds, 1)}};
    move.group[2] = (tm_group){channels, {0}};
    move.groups = 2 * fold < channels ? 3 : 2;
  }
  return tm_run(context, &move);
}

tm_status tm_temporal_shift_inplace(tm_context *context, const tm_tensor *tensor,
                                    const tm_folds *folds, const void *fill) {
  TM_TRY(check_folds(context, tensor, folds));
  TM_TRY(tm_check_writable(context, "input", tensor));
  const int64_t frames = folds->segments;
  const int64_t fold = tensor->shape[1] / folds->fold_div;
  if (fold == 0 || tm_is_empty(tensor)) return TM_OK;

  /* With one frame to a clip both folds just empty, so they can go as one. */
  tm_view view;
  tm_view_init(&view, tensor, false, fill);
  view.twin = frames > 1 ? fold * tm_step(tensor, 1) : 0;
  tm_view_add(&view, tensor->shape[0] / frames, frames * tm_step(tensor, 0), 0);
  tm_view_add(&view, frames, tm_step(tensor, 0), fold_offset(folds, 0));
  tm_view_add(&view, frames > 1 ? fold : 2 * fold, tm_step(tensor, 1), 0);
  for (int axis = 2; axis < tensor->rank; axis++)
    tm_view_add(&view, tensor->shape[axis], tm_step(tensor, axis), 0);
  return tm_run_inplace(context, &view);
}
