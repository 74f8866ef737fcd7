#include "core/sums.h"

enum { CHANNELS_ALONG = 8 }; /* in a block, so that each has a warp */

/* The bytes in the longest aligned vector along an axis. */
static int vector_bytes(const tm_tensor *image, int axis) {
  const int size = tm_dtype_size(image->dtype);
  if (tm_step(image, axis) != size) return size;
  int64_t bits = tm_address(image->data) | image->shape[axis] * size;
  for (int other = 0; other < image->rank; other++)
    if (other != axis) bits |= tm_step(image, other);
  return tm_alignment(bits);
}

void tm_plan_sums(tm_sums *plan, const tm_tensor *out, const tm_tensor *image) {
  const int size = tm_dtype_size(image->dtype);
  const bool across = tm_step(image, 1) == size;
  const int unit = vector_bytes(image, across ? 1 : 2);
  const int width = across ? unit / size : 1;
  const int depth = unit / size / width;
  const int64_t line = image->shape[2] / depth;
  *plan =
      (tm_sums){.data = image->data,
                .out = out->data,
                .dtype = image->dtype,
                .across = across,
                .unit = unit,
                .width = width,
                .columns = image->shape[1] / width,
                .positions = image->shape[0] * line,
                .shares = out->shape[0],
                .line = tm_make_divider(tm_max(line, 1)),
                .step = {tm_step(image, 0), tm_step(image, 1) * width, tm_step(image, 2) * depth},
                .out_step = tm_step(out, 0)};
  plan->each = tm_ceil_div(plan->positions, plan->shares);
  plan->tiles = tm_ceil_div(plan->columns, across ? TM_SUM_THREADS : CHANNELS_ALONG);
  plan->tile = (int)tm_ceil_div(plan->columns, plan->tiles);
  plan->lanes = TM_SUM_THREADS / plan->tile;
}
