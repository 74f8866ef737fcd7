/* depth_to_space, pixel_shuffle and their inverses. They only permute split axes, so one
 * description serves both directions. */
#include <limits.h>

#include "ops/check.h"

typedef struct {
  const tm_tensor *input;
  bool to_space;
  const char *block_name;
  tm_ints block;
  tm_depth_order order;
  int channel, first, count; /* the channel axis and the spatial axes */
} layout;

static tm_status depth_layout(tm_context *context, layout *l, const tm_tensor *input,
                              const tm_depth_blocks *blocks, bool to_space) {
  TM_TRY(tm_check_rank(context, "input", input, 3, 5, "a batch, channels and 1 to 3 spatial axes"));
  TM_REQUIRE(context, blocks->order == TM_DCR || blocks->order == TM_CRD,
             "order is %d: expected TM_DCR or TM_CRD", (int)blocks->order);
  *l = (layout){input,
                to_space,
                "block",
                blocks->block,
                blocks->order,
                blocks->channels_first ? 1 : input->rank - 1,
                blocks->channels_first ? 2 : 1,
                input->rank - 2};
  return TM_OK;
}

static tm_status pixel_layout(tm_context *context, layout *l, const tm_tensor *input,
                              const int64_t *factor, bool to_space) {
  TM_TRY(tm_check_rank(context, "input", input, 3, INT_MAX, "[..., C, H, W]"));
  *l = (layout){input,           to_space, to_space ? "upscale_factor" : "downscale_factor",
                {factor, 1},     TM_CRD,   input->rank - 3,
                input->rank - 2, 2};
  return TM_OK;
}

static int64_t block_of(const layout *l, int axis) {
  return axis >= l->first && axis < l->first + l->count ? tm_nth(l->block, axis - l->first) : 1;
}

static tm_status count_positions(tm_context *context, const layout *l, int64_t *positions) {
  TM_TRY(tm_check_list(context, l->block_name, l->block, l->count, 1));
  *positions = 1;
  for (int i = 0; i < l->count; i++)
    TM_TRY(tm_multiply(context, positions, *positions, tm_nth(l->block, i)));
  return TM_OK;
}

static tm_status out_size(tm_context *context, const layout *l, int64_t positions, int axis,
                          int64_t *size) {
  const int64_t given = l->input->shape[axis];
  const int64_t factor = axis == l->channel ? positions : block_of(l, axis);
  if ((axis == l->channel) != l->to_space) return tm_multiply(context, size, given, factor);
  TM_REQUIRE(context, given % factor == 0,
             "axis %d of input %s has the size %" PRId64 ": expected a multiple of %" PRId64
             " for %s %s",
             axis, TM_SHAPE(l->input), given, factor, l->block_name, TM_LIST(l->block));
  *size = given / factor;
  return TM_OK;
}

static tm_status infer(tm_context *context, int64_t *shape, const layout *l) {
  int64_t positions = 0;
  TM_TRY(count_positions(context, l, &positions));
  for (int axis = 0; axis < l->input->rank; axis++)
    TM_TRY(out_size(context, l, positions, axis, &shape[axis]));
  return tm_check_result(context, shape, l->input->rank, l->input->dtype);
}

static void add_axis(tm_move *move, const layout *l, int64_t size, int64_t wide, int64_t deep) {
  tm_add_axis(move, size, l->to_space ? wide : deep, l->to_space ? deep : wide);
}

static tm_status run(tm_context *context, const tm_tensor *out, const layout *l) {
  int64_t positions = 0;
  TM_TRY(count_positions(context, l, &positions));
  TM_TRY(tm_check_out(context, out, l->input, false));
  for (int axis = 0; axis < l->input->rank; axis++) {
    int64_t size = 0;
    TM_TRY(out_size(context, l, positions, axis, &size));
    TM_TRY(tm_check_out_size(context, out, l->input->rank, axis, size));
  }
  if (tm_is_empty(out)) return TM_OK;

  const tm_tensor *wide = l->to_space ? out : l->input;
  const tm_tensor *deep = l->to_space ? l->input : out;
  const int64_t channels = wide->shape[l->channel];
  const int64_t depth = tm_step(deep, l->channel);
  int64_t position_step = positions * (l->order == TM_DCR ? channels * depth : depth);
  tm_move move;
  tm_move_init(&move, out, l->input);
  for (int axis = 0; axis < out->rank; axis++) {
    const int64_t step = tm_step(wide, axis);
    if (axis == l->channel) {
      add_axis(&move, l, channels, step, l->order == TM_DCR ? depth : positions * depth);
      continue;
    }
    const int64_t block = block_of(l, axis);
    position_step /= block;
    add_axis(&move, l, deep->shape[axis], block * step, tm_step(deep, axis));
    add_axis(&move, l, block, step, position_step);
  }
  return tm_run(context, &move);
}

tm_status tm_depth_to_space_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                  const tm_depth_blocks *blocks) {
  layout l;
  TM_TRY(depth_layout(context, &l, input, blocks, true));
  return infer(context, shape, &l);
}

tm_status tm_depth_to_space(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                            const tm_depth_blocks *blocks) {
  layout l;
  TM_TRY(depth_layout(context, &l, input, blocks, true));
  return run(context, out, &l);
}

tm_status tm_space_to_depth_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                  const tm_depth_blocks *blocks) {
  layout l;
  TM_TRY(depth_layout(context, &l, input, blocks, false));
  return infer(context, shape, &l);
}

tm_status tm_space_to_depth(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                            const tm_depth_blocks *blocks) {
  layout l;
  TM_TRY(depth_layout(context, &l, input, blocks, false));
  return run(context, out, &l);
}

tm_status tm_pixel_shuffle_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                 int64_t factor) {
  layout l;
  TM_TRY(pixel_layout(context, &l, input, &factor, true));
  return infer(context, shape, &l);
}

tm_status tm_pixel_shuffle(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                           int64_t factor) {
  layout l;
  TM_TRY(pixel_layout(context, &l, input, &factor, true));
  return run(context, out, &l);
}

tm_status tm_pixel_unshuffle_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                   int64_t factor) {
  layout l;
  TM_TRY(pixel_layout(context, &l, input, &factor, false));
  return infer(context, shape, &l);
}

tm_status tm_pixel_unshuffle(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                             int64_t factor) {
  layout l;
  TM_TRY(pixel_layout(context, &l, input, &factor, false));
  return run(context, out, &l);
}
