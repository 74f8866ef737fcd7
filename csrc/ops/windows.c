/* window_partition and window_merge, between an image [B, *spatial, C] and its windows. */
#include "ops/check.h"

enum { MAX_SPATIAL = 3, MAX_RANK = MAX_SPATIAL + 2 };

typedef struct {
  int axes; /* spatial ones */
  int64_t extent[MAX_SPATIAL], size[MAX_SPATIAL], along[MAX_SPATIAL];
  int64_t count, area; /* windows in an image, and positions in a window */
} grid;

static tm_status make_grid(tm_context *context, grid *g, tm_ints spatial, tm_ints size,
                           tm_ints shift) {
  *g = (grid){.axes = spatial.count, .count = 1, .area = 1};
  TM_TRY(tm_check_list(context, "size", size, g->axes, 1));
  if (shift.count) TM_TRY(tm_check_list(context, "shift", shift, g->axes, INT64_MIN));
  for (int i = 0; i < g->axes; i++) {
    int64_t padded = 0;
    g->extent[i] = spatial.values[i];
    g->size[i] = tm_nth(size, i);
    g->along[i] = tm_ceil_div(g->extent[i], g->size[i]);
    TM_TRY(tm_multiply(context, &padded, g->along[i], g->size[i]));
    TM_TRY(tm_multiply(context, &g->count, g->count, g->along[i]));
    TM_TRY(tm_multiply(context, &g->area, g->area, g->size[i]));
  }
  return TM_OK;
}

static tm_status check_scale(tm_context *context, const tm_tensor *scale, const tm_tensor *out,
                             const tm_tensor *input, int64_t batch) {
  TM_TRY(tm_check_operand(context, "scale", scale, out, input));
  TM_REQUIRE(context, !scale || tm_numel(scale) == batch,
             "scale has shape %s: expected %" PRId64 " elements, one per sample", TM_SHAPE(scale),
             batch);
  return TM_OK;
}

/* Adds the batch axis, split along the scale's axes so that the scale may have any strides. */
static void add_batch(tm_move *move, int64_t batch, const int64_t *step, const tm_tensor *scale) {
  tm_move_operand(move, TM_SCALE, scale);
  for (int dim = 0; dim < (scale ? scale->rank : 1); dim++) {
    const int64_t size = scale ? scale->shape[dim] : batch;
    batch /= size;
    tm_axis *axis = tm_add_axis(move, size, 0, 0);
    for (int operand = TM_OUT; operand <= TM_RESIDUAL; operand++)
      axis->stride[operand] = batch * step[operand];
    axis->stride[TM_SCALE] = scale ? tm_step(scale, dim) : 0;
  }
}

static tm_status plan_partition(tm_context *context, grid *g, int64_t *shape,
                                const tm_tensor *input, const tm_windows *windows) {
  TM_TRY(tm_check_rank(context, "input", input, 3, MAX_RANK,
                       "[B, *spatial, C] with 1 to 3 spatial axes"));
  const tm_ints spatial = {input->shape + 1, input->rank - 2};
  TM_TRY(make_grid(context, g, spatial, windows->size, windows->shift));
  for (int i = 0; i < g->axes; i++) shape[i + 1] = g->size[i];
  shape[g->axes + 1] = input->shape[g->axes + 1];
  TM_TRY(tm_multiply(context, &shape[0], input->shape[0], g->count));
  return tm_check_result(context, shape, input->rank, input->dtype);
}

tm_status tm_window_partition_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                    const tm_windows *windows) {
  grid g;
  return plan_partition(context, &g, shape, input, windows);
}

tm_status tm_window_partition(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                              const tm_windows *windows, const tm_tensor *scale) {
  grid g;
  int64_t shape[MAX_RANK];
  TM_TRY(plan_partition(context, &g, shape, input, windows));
  TM_TRY(tm_check_out(context, out, input, true));
  TM_TRY(tm_check_shape(context, "out", out, shape, input->rank));
  TM_TRY(check_scale(context, scale, out, input, input->shape[0]));
  if (tm_is_empty(out)) return TM_OK;

  tm_move move;
  tm_move_init(&move, out, input);
  int64_t window_step = g.count * tm_step(out, 0);
  const int64_t batch_step[] = {window_step, tm_step(input, 0), 0};
  add_batch(&move, input->shape[0], batch_step, scale);
  for (int i = 0; i < g.axes; i++) {
    const int64_t period = windows->roll_first ? g.extent[i] : g.along[i] * g.size[i];
    window_step /= g.along[i];
    tm_add_coord(&move, g.extent[i], period, tm_nth(windows->shift, i))->limit = period;
    tm_add_part(&move, g.extent[i], tm_step(input, i + 1));
    tm_add_coord_axis(&move, g.along[i], window_step, g.size[i]);
    tm_add_coord_axis(&move, g.size[i], tm_step(out, i + 1), 1);
  }
  tm_add_axis(&move, shape[g.axes + 1], tm_step(out, g.axes + 1), tm_step(input, g.axes + 1));
  return tm_run(context, &move);
}

static tm_status plan_merge(tm_context *context, grid *g, int64_t *shape, const tm_tensor *input,
                            const tm_windows *windows, tm_ints spatial, const tm_tensor *like) {
  TM_REQUIRE(context, spatial.count >= 1 && spatial.count <= MAX_SPATIAL,
             "spatial is %s: expected 1 to 3 sizes", TM_LIST(spatial));
  TM_TRY(tm_check_list(context, "spatial", spatial, spatial.count, 0));
  TM_TRY(tm_check_tensor(context, "windows", input));
  const bool flat = input->rank == 3 && windows->size.count;
  TM_REQUIRE(context, flat || input->rank == spatial.count + 2,
             "windows has shape %s: expected [B * count, *size, C] with one size for each of "
             "spatial %s, or [B * count, area, C] and a size argument",
             TM_SHAPE(input), TM_LIST(spatial));
  const tm_ints own_size = {input->shape + 1, spatial.count};
  TM_TRY(make_grid(context, g, spatial, windows->size.count ? windows->size : own_size,
                   windows->shift));
  bool agree = !flat || input->shape[1] == g->area;
  for (int i = 0; !flat && i < g->axes; i++) agree &= input->shape[i + 1] == g->size[i];
  TM_REQUIRE(context, agree, "windows has shape %s: expected windows of size %s", TM_SHAPE(input),
             tm_format(g->size, g->axes).text);
  TM_REQUIRE(context, g->count ? input->shape[0] % g->count == 0 : input->shape[0] == 0,
             "windows has shape %s: expected a multiple of the %" PRId64
             " windows that cover spatial %s",
             TM_SHAPE(input), g->count, TM_LIST(spatial));
  shape[0] = g->count ? input->shape[0] / g->count : like && like->rank > 0 ? like->shape[0] : 0;
  for (int i = 0; i < g->axes; i++) shape[i + 1] = g->extent[i];
  shape[g->axes + 1] = input->shape[input->rank - 1];
  return tm_check_result(context, shape, g->axes + 2, input->dtype);
}

tm_status tm_window_merge_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                const tm_windows *windows, tm_ints spatial,
                                const tm_tensor *residual) {
  grid g;
  return plan_merge(context, &g, shape, input, windows, spatial, residual);
}

tm_status tm_window_merge(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                          const tm_windows *windows, const tm_tensor *residual,
                          const tm_tensor *scale) {
  grid g;
  int64_t shape[MAX_RANK];
  TM_TRY(tm_check_rank(context, "out", out, 3, MAX_RANK, "[B, *spatial, C]"));
  const tm_ints spatial = {out->shape + 1, out->rank - 2};
  TM_TRY(plan_merge(context, &g, shape, input, windows, spatial, out));
  TM_TRY(tm_check_out(context, out, input, true));
  TM_TRY(tm_check_shape(context, "out", out, shape, out->rank));
  TM_TRY(tm_check_operand(context, "residual", residual, out, input));
  if (residual) TM_TRY(tm_check_shape(context, "residual", residual, shape, out->rank));
  TM_TRY(check_scale(context, scale, out, input, shape[0]));
  if (tm_is_empty(out)) return TM_OK;

  tm_move move;
  tm_move_init(&move, out, input);
  tm_move_operand(&move, TM_RESIDUAL, residual);
  int64_t added_step[MAX_RANK] = {0};
  for (int axis = 0; residual && axis < out->rank; axis++)
    added_step[axis] = tm_step(residual, axis);
  int64_t window_step = g.count * tm_step(input, 0);
  int64_t flat_step = input->rank == 3 ? g.area * tm_step(input, 1) : 0;
  const int64_t batch_step[] = {tm_step(out, 0), window_step, added_step[0]};
  add_batch(&move, shape[0], batch_step, scale);
  for (int i = 0; i < g.axes; i++) {
    const int64_t period = windows->roll_first ? g.extent[i] : g.along[i] * g.size[i];
    window_step /= g.along[i];
    flat_step /= g.size[i];
    tm_add_coord(&move, period, period, -tm_modulo(tm_nth(windows->shift, i), period));
    tm_add_part(&move, g.size[i], input->rank == 3 ? flat_step : tm_step(input, i + 1));
    tm_add_part(&move, g.along[i], window_step);
    tm_add_coord_axis(&move, g.extent[i], tm_step(out, i + 1), 1)->stride[TM_RESIDUAL] =
        added_step[i + 1];
  }
  tm_add_axis(&move, shape[g.axes + 1], tm_step(out, g.axes + 1), tm_step(input, input->rank - 1))
      ->stride[TM_RESIDUAL] = added_step[g.axes + 1];
  return tm_run(context, &move);
}
