/* shift_append: an in-place shift, then a copy into the gap that it leaves. Where slabs are
 * small, one pass does both. */
#include "core/gpu.h"
#include "core/inplace.h"
#include "ops/check.h"

static tm_status check_entries(tm_context *context, const tm_tensor *buffer,
                               const tm_tensor *entries, int axis) {
  TM_TRY(tm_check_tensor(context, "new", entries));
  const int omitted = entries->rank == buffer->rank - 1;
  bool fits = omitted || entries->rank == buffer->rank;
  for (int dim = 0; fits && dim < buffer->rank; dim++)
    fits = dim == axis || buffer->shape[dim] == entries->shape[dim - (dim > axis ? omitted : 0)];
  TM_REQUIRE(context, fits,
             "new has shape %s: expected the buffer's shape %s, with any size on axis %d or "
             "without that axis",
             TM_SHAPE(entries), TM_SHAPE(buffer), axis);
  if (entries->dtype != buffer->dtype) {
    TM_TRY(tm_check_float(context, "new, which needs a cast,", entries));
    TM_TRY(tm_check_float(context, "the buffer of a cast", buffer));
  }
  return tm_check_disjoint(context, "buffer", buffer, "new", entries);
}

/* The step of the entries along an axis of the buffer. */
static int64_t entry_step(const tm_tensor *buffer, const tm_tensor *entries, int axis, int dim) {
  if (entries->rank == buffer->rank) return tm_step(entries, dim);
  return dim == axis ? 0 : tm_step(entries, dim - (dim > axis));
}

/* Describes both steps as one shift, whose fill comes from the entries. Their address is given
 * as if they began at index 0 of the axis, so it lies before them. False if it has too many
 * axes. */
static bool describe_fused(tm_move *move, const tm_tensor *buffer, const tm_tensor *entries,
                           int axis, int64_t taken) {
  tm_move_init(move, buffer, buffer);
  for (int d = 0; d < buffer->rank; d++) {
    const int64_t step = tm_step(buffer, d);
    tm_axis *added = d == axis
                         ? tm_add_shifted_axis(move, buffer->shape[d], step, step, taken, false)
                         : tm_add_axis(move, buffer->shape[d], step, step);
    added->stride[TM_FILLER] = entry_step(buffer, entries, axis, d);
  }
  const int64_t skipped = (buffer->shape[axis] - taken) * entry_step(buffer, entries, axis, axis);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its object
  move->data[TM_FILLER] = (char *)(tm_address(entries->data) - skipped);
  tm_sort_axes(move);
  return tm_simplify(move) <= TM_MAX_AXES;
}

tm_status tm_shift_append(tm_context *context, const tm_tensor *buffer, const tm_tensor *entries,
                          int64_t dim) {
  TM_TRY(tm_check_writable(context, "buffer", buffer));
  if (buffer->rank == 0)
    return tm_fail(context, TM_BAD_AXIS, "buffer has shape (): expected at least one axis");
  int axis = 0;
  TM_TRY(tm_check_dim(context, "dim", buffer, dim, &axis));
  TM_TRY(check_entries(context, buffer, entries, axis));
  if (tm_is_empty(buffer) || tm_is_empty(entries)) return TM_OK;

  const int64_t length = buffer->shape[axis];
  const int64_t offered = entries->rank < buffer->rank ? 1 : entries->shape[axis];
  const int64_t taken = tm_min(offered, length);
  tm_view view;
  tm_move move;
  if (context->device != TM_CHECK_ONLY && taken < length && entries->dtype == buffer->dtype &&
      length <= TM_GATHER_SLAB && tm_span(entries) <= INT32_MAX &&
      describe_fused(&move, buffer, entries, axis, taken)) {
    tm_gather gather;
    if (context->device == TM_CPU && tm_cpu_try_held_slabs(context, &move)) return TM_OK;
    if (context->device == TM_CUDA && tm_gpu_try_filler(context, &gather, &move))
      return tm_launch_gather(context, &gather);
  }
  tm_view_init(&view, buffer, false, NULL);
  tm_move_init(&move, buffer, entries);
  for (int d = 0; d < buffer->rank; d++) {
    const int64_t step = tm_step(buffer, d);
    const int64_t new_step = entry_step(buffer, entries, axis, d);
    tm_view_add(&view, buffer->shape[d], step, d == axis ? taken : 0);
    tm_add_axis(&move, d == axis ? taken : buffer->shape[d], step, new_step);
    if (d == axis && context->device != TM_CHECK_ONLY) {
      move.data[TM_OUT] += (length - taken) * step;
      move.data[TM_SOURCE] += (offered - taken) * new_step;
    }
  }
  TM_TRY(tm_prepare(context, &move));
  if (taken < length) TM_TRY(tm_run_inplace(context, &view));
  return tm_launch(context, &move);
}
