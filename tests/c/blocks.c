/* Trials of the block ops. Each pair shares one map, from the packed tensor to the spatial one. */
#include "trial.h"

static list draw_block(int count, bool alike) {
  const int largest = count > 2 ? 2 : count == 1 && one_in(4) ? 18 : 4;
  list block = {0};
  while (block.count < count) push(&block, alike && block.count ? block.at[0] : draw(1, largest));
  return block;
}

/* Changes some sizes, and returns the block's volume. */
static int64_t spoil(list *block, bool alike) {
  int64_t volume = 1;
  for (int i = 0; i < block->count; i++) {
    block->at[i] = alike && i ? block->at[0] : wild(block->at[i]);
    if (require(block->at[i] > 0)) volume = narrow((wide)volume * block->at[i]);
  }
  trial.doubtful |= volume > INT32_MAX;
  return volume;
}

static int64_t times(int64_t size, int64_t factor) { return narrow((wide)size * factor); }

static int64_t divided(wide size, int64_t divisor) {
  return require(divisor > 0 && size % divisor == 0) ? narrow(size / divisor) : 0;
}

/* Adds a position within the block to each spatial index, which starts at `first`. */
static void spread(list *at, int first, const list *block, int64_t position) {
  for (int i = block->count - 1; i >= 0; position /= block->at[i--])
    at->at[first + i] = at->at[first + i] * block->at[i] + position % block->at[i];
}

void try_batch_blocks(void) {
  bool to_space = one_in(2), channels_first = one_in(2), uniform = one_in(3);
  trial.op = to_space ? "batch_to_space" : "space_to_batch";
  int count = (int)draw(1, 3), first = 1 + channels_first;
  list shape = draw_shape(uniform ? count + 2 : first + count + (int)draw(0, 1));
  list block = draw_block(count, uniform), margins = {0};
  for (int i = one_in(3) ? 0 : 2 * count; i > 0; i--) push(&margins, draw(0, one_in(4) ? 5 : 1));
  for (int i = 0; i < count && !one_in(64); i++) {
    int64_t *size = &shape.at[to_space ? 0 : first + i];
    *size = times(*size, block.at[i]);
    if (!to_space && *size > 0) *size -= margins.at[2L * i] + margins.at[2L * i + 1];
  }
  for (int i = 0; i < margins.count; i++) require((margins.at[i] = wild(margins.at[i])) >= 0);
  int64_t volume = spoil(&block, uniform);

  list result = shape, got = {shape.count, {0}};
  result.at[0] = to_space ? divided(shape.at[0], volume) : times(shape.at[0], volume);
  for (int i = 0; i < count; i++) {
    wide size = shape.at[first + i], margin = (wide)margins.at[2L * i] + margins.at[2L * i + 1];
    wide whole = to_space ? size * block.at[i] : size + margin;
    trial.doubtful |= whole > INT32_MAX;
    result.at[first + i] = to_space ? narrow(whole - margin) : divided(whole, block.at[i]);
    require(result.at[first + i] >= 0);
  }
  tensor *x = input("input", draw_dtype(), shape);
  tm_batch_blocks blocks = {noted("block", &block), 0, noted("margins", &margins), channels_first};
  if (uniform) blocks.block = (tm_ints){0}, blocks.uniform = block.at[0];
  note(" uniform %d, channels_first %d", uniform, channels_first);
  judge_shape((to_space ? tm_batch_to_space_shape : tm_space_to_batch_shape)(&trial.context, got.at,
                                                                             &x->view, &blocks),
              &got, &result, x);

  tensor *out = output(x->view.dtype, result, x);
  const tensor *packed = to_space ? x : out, *space = to_space ? out : x;
  FOR_EACH(at, packed) {
    list place = at;
    place.at[0] %= space->shape.at[0];
    spread(&place, first, &block, at.at[0] / space->shape.at[0]);
    bool inside = true;
    for (int i = 0; i < count; i++) {
      place.at[first + i] -= margins.at[2L * i];
      inside &= place.at[first + i] >= 0 && place.at[first + i] < space->shape.at[first + i];
    }
    if (!to_space)
      inside ? expect_copy(out, &at, x, &place) : expect_fill(out, &at, NULL);
    else if (inside)
      expect_copy(out, &place, x, &at);
  }
  judge((to_space ? tm_batch_to_space : tm_space_to_batch)(&trial.context, &out->view, &x->view,
                                                           &blocks));
}

void try_depth_blocks(void) {
  static const char *names[2][2] = {{"space_to_depth", "depth_to_space"},
                                    {"pixel_unshuffle", "pixel_shuffle"}};
  bool to_space = one_in(2), pixel = one_in(3), alike = pixel || one_in(3);
  bool channels_first = pixel || one_in(2), crd = pixel || one_in(2);
  trial.op = names[pixel][to_space];
  int count = pixel ? 2 : (int)draw(1, 3), leading = pixel ? (int)draw(0, 2) : 1;
  int first = leading + channels_first, channel = channels_first ? leading : leading + count;
  list shape = draw_shape(leading + count + 1), block = draw_block(count, alike);
  for (int i = 0; i < count && !one_in(64); i++) {
    int64_t *size = &shape.at[to_space ? channel : first + i];
    *size = times(*size, block.at[i]);
  }
  int64_t volume = spoil(&block, alike), depth = shape.at[channel];

  list result = shape, got = {shape.count, {0}};
  result.at[channel] = to_space ? divided(depth, volume) : times(depth, volume);
  for (int i = 0; i < count; i++) {
    int64_t size = shape.at[first + i];
    result.at[first + i] = to_space ? times(size, block.at[i]) : divided(size, block.at[i]);
  }
  tensor *x = input("input", draw_dtype(), shape);
  tm_depth_blocks blocks = {noted("block", &block), channels_first, crd ? TM_CRD : TM_DCR};
  if (alike) blocks.block.count = 1;
  note(" channels_first %d, crd %d", channels_first, crd);
  tm_context *context = &trial.context;
  judge_shape(pixel ? (to_space ? tm_pixel_shuffle_shape
                                : tm_pixel_unshuffle_shape)(context, got.at, &x->view, block.at[0])
                    : (to_space ? tm_depth_to_space_shape
                                : tm_space_to_depth_shape)(context, got.at, &x->view, &blocks),
              &got, &result, x);

  tensor *out = output(x->view.dtype, result, x);
  const tensor *packed = to_space ? x : out;
  FOR_EACH(at, packed) {
    int64_t channels = packed->shape.at[channel] / volume, c = at.at[channel];
    list place = at;
    place.at[channel] = crd ? c / volume : c % channels;
    spread(&place, first, &block, crd ? c % volume : c / channels);
    to_space ? expect_copy(out, &place, x, &at) : expect_copy(out, &at, x, &place);
  }
  judge(pixel ? (to_space ? tm_pixel_shuffle : tm_pixel_unshuffle)(context, &out->view, &x->view,
                                                                   block.at[0])
              : (to_space ? tm_depth_to_space : tm_space_to_depth)(context, &out->view, &x->view,
                                                                   &blocks));
}
