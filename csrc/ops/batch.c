/* batch_to_space and space_to_batch. Along a spatial axis, position i of batch entry
 * block_position * N + n is position i * block + block_position - before of entry n. */
#include "ops/check.h"

typedef struct {
  const tm_tensor *input;
  const tm_batch_blocks *blocks;
  bool to_space;
  int first, count;  /* the spatial axes */
  int64_t positions; /* the product of the block */
} layout;

static int64_t block_of(const layout *l, int axis) {
  if (axis < l->first || axis >= l->first + l->count) return 1;
  return l->blocks->block.count ? l->blocks->block.values[axis - l->first] : l->blocks->uniform;
}

static int64_t margin_of(const layout *l, int axis, int side) {
  if (axis < l->first || axis >= l->first + l->count || !l->blocks->margins.count) return 0;
  return l->blocks->margins.values[2 * (axis - l->first) + side];
}

static tm_status check_layout(tm_context *context, layout *l) {
  const tm_batch_blocks *blocks = l->blocks;
  const char *margins = l->to_space ? "crops" : "paddings";
  TM_TRY(tm_check_tensor(context, "input", l->input));
  l->first = blocks->channels_first ? 2 : 1;
  l->count = blocks->block.count ? blocks->block.count : l->input->rank - 2;
  TM_REQUIRE(context, l->count > 0 && l->count <= l->input->rank - l->first,
             "input has shape %s: expected %s and %d or more spatial axes", TM_SHAPE(l->input),
             blocks->channels_first || !blocks->block.count ? "a batch, channels" : "a batch",
             (int)tm_max(blocks->block.count, 1));
  TM_REQUIRE(context, !blocks->margins.count || blocks->margins.count == 2 * l->count,
             "%s has %d values, %s: expected a (before, after) pair for each of %d spatial axes",
             margins, blocks->margins.count, TM_LIST(blocks->margins), l->count);
  for (int i = 0; i < blocks->margins.count; i++) {
    TM_REQUIRE(context, blocks->margins.values[i] >= 0 && blocks->margins.values[i] <= TM_MAX_SIZE,
               "%s has the value %" PRId64 ": expected 0 to 2^60", margins,
               blocks->margins.values[i]);
  }
  l->positions = 1;
  for (int axis = l->first; axis < l->first + l->count; axis++) {
    TM_REQUIRE(context, block_of(l, axis) > 0,
               "block has the value %" PRId64 ": expected at least 1", block_of(l, axis));
    TM_TRY(tm_multiply(context, &l->positions, l->positions, block_of(l, axis)));
  }
  return TM_OK;
}

static tm_status out_size(tm_context *context, const layout *l, int axis, int64_t *size) {
  const int64_t given = l->input->shape[axis];
  if (axis == 0 && !l->to_space) return tm_multiply(context, size, given, l->positions);
  if (axis == 0) {
    TM_REQUIRE(context, given % l->positions == 0,
               "the batch of input %s is %" PRId64 ": expected a multiple of %" PRId64
               ", the product of block",
               TM_SHAPE(l->input), given, l->positions);
    *size = given / l->positions;
    return TM_OK;
  }
  const int64_t block = block_of(l, axis);
  const int64_t margins = margin_of(l, axis, 0) + margin_of(l, axis, 1);
  if (l->to_space) {
    TM_TRY(tm_multiply(context, size, given, block));
    TM_REQUIRE(context, margins <= *size,
               "crops remove %" PRId64 " from axis %d of input %s: expected at most %" PRId64,
               margins, axis, TM_SHAPE(l->input), *size);
    *size -= margins;
  } else {
    TM_REQUIRE(context, (given + margins) % block == 0,
               "axis %d of input %s has the size %" PRId64
               " with its paddings: expected a multiple "
               "of the block %" PRId64,
               axis, TM_SHAPE(l->input), given + margins, block);
    *size = (given + margins) / block;
  }
  return TM_OK;
}

static tm_status infer(tm_context *context, int64_t *shape, layout l) {
  TM_TRY(check_layout(context, &l));
  for (int axis = 0; axis < l.input->rank; axis++)
    TM_TRY(out_size(context, &l, axis, &shape[axis]));
  return tm_check_result(context, shape, l.input->rank, l.input->dtype);
}

static tm_status run(tm_context *context, const tm_tensor *out, layout l) {
  const tm_tensor *input = l.input;
  TM_TRY(check_layout(context, &l));
  TM_TRY(tm_check_out(context, out, input, false));
  for (int axis = 0; axis < input->rank; axis++) {
    int64_t size = 0;
    TM_TRY(out_size(context, &l, axis, &size));
    TM_TRY(tm_check_out_size(context, out, input->rank, axis, size));
  }
  if (tm_is_empty(out)) return TM_OK;

  tm_move move;
  tm_move_init(&move, out, input);
  const tm_tensor *batched = l.to_space ? input : out;
  int64_t entries = batched->shape[0]; /* that one step of the block position skips */
  tm_add_axis(&move, entries / l.positions, tm_step(out, 0), tm_step(input, 0));
  for (int axis = 1; axis < input->rank; axis++) {
    const int64_t block = block_of(&l, axis);
    const int64_t before = margin_of(&l, axis, 0);
    const int64_t size = input->shape[axis];
    entries /= block;
    if (block == 1 && size == out->shape[axis]) {
      tm_add_axis(&move, size, tm_step(out, axis), tm_step(input, axis));
    } else if (l.to_space) {
      tm_add_coord(&move, size * block, 0, before);
      tm_add_part(&move, block, entries * tm_step(input, 0));
      tm_add_part(&move, size, tm_step(input, axis));
      tm_add_coord_axis(&move, out->shape[axis], tm_step(out, axis), 1);
    } else {
      tm_add_coord(&move, size, 0, -before);
      tm_add_part(&move, size, tm_step(input, axis));
      tm_add_coord_axis(&move, block, entries * tm_step(out, 0), 1);
      tm_add_coord_axis(&move, out->shape[axis], tm_step(out, axis), block);
    }
  }
  return tm_run(context, &move);
}

tm_status tm_batch_to_space_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                  const tm_batch_blocks *blocks) {
  return infer(context, shape, (layout){.input = input, .blocks = blocks, .to_space = true});
}

tm_status tm_batch_to_space(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                            const tm_batch_blocks *blocks) {
  return run(context, out, (layout){.input = input, .blocks = blocks, .to_space = true});
}

tm_status tm_space_to_batch_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                  const tm_batch_blocks *blocks) {
  return infer(context, shape, (layout){.input = input, .blocks = blocks});
}

tm_status tm_space_to_batch(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                            const tm_batch_blocks *blocks) {
  return run(context, out, (layout){.input = input, .blocks = blocks});
}
