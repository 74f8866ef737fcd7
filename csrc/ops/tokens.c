/* seqlen2spatial and spatial2seqlen, between tokens [N, L, C] and an image [N, C, *spatial]. */
#include <limits.h>

#include "core/launch.h"
#include "ops/check.h"

static tm_status check_pair(tm_context *context, const tm_tensor *tokens, const tm_tensor *image) {
  int64_t length = 1;
  for (int axis = 2; axis < image->rank; axis++) length *= image->shape[axis];
  const int64_t shape[] = {image->shape[0], length, image->shape[1]};
  TM_REQUIRE(context, tm_has_shape(tokens, shape, 3),
             "the tokens have shape %s: expected %s for an image of shape %s", TM_SHAPE(tokens),
             tm_format(shape, 3).text, TM_SHAPE(image));
  return TM_OK;
}

/* Adds the image's axes, with the strides of the operands that are images or tokens. */
static void describe(tm_move *move, const tm_tensor *image, const tm_tensor *const *operands,
                     const bool *is_image) {
  int64_t below = tm_numel(image) / image->shape[0] / image->shape[1];
  for (int dim = 0; dim < image->rank; dim++) {
    if (dim >= 2) below /= image->shape[dim];
    tm_axis *axis = tm_add_axis(move, image->shape[dim], 0, 0);
    for (int i = 0; i < TM_OPERANDS; i++) {
      const tm_tensor *operand = operands[i];
      if (!operand) continue;
      if (i == TM_BIAS) {
        axis->stride[i] = dim == 1 ? tm_step(operand, 0) : 0;
      } else if (is_image[i]) {
        axis->stride[i] = tm_step(operand, dim);
      } else {
        axis->stride[i] = dim < 2 ? tm_step(operand, 2 * dim) : below * tm_step(operand, 1);
      }
    }
  }
}

tm_status tm_seqlen2spatial(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                            const tm_tensor *bias, const tm_tensor *residual) {
  TM_TRY(tm_check_rank(context, "input", input, 3, 3, "[N, L, C]"));
  TM_TRY(tm_check_rank(context, "out", out, 2, INT_MAX, "[N, C, *spatial]"));
  TM_TRY(tm_check_operand(context, "bias", bias, out, input));
  TM_TRY(tm_check_operand(context, "residual", residual, out, input));
  TM_TRY(tm_check_out(context, out, input, true));
  TM_TRY(check_pair(context, input, out));
  if (bias) TM_TRY(tm_check_shape(context, "bias", bias, &input->shape[2], 1));
  const bool image_residual = residual && tm_has_shape(residual, out->shape, out->rank);
  TM_REQUIRE(context, !residual || image_residual || tm_has_shape(residual, input->shape, 3),
             "residual has shape %s: expected the image's %s or the tokens' %s", TM_SHAPE(residual),
             TM_SHAPE(out), TM_SHAPE(input));
  if (tm_is_empty(out)) return TM_OK;

  tm_move move;
  tm_move_init(&move, out, input);
  tm_move_operand(&move, TM_BIAS, bias);
  tm_move_operand(&move, TM_RESIDUAL, residual);
  const tm_tensor *operands[TM_OPERANDS] = {
      [TM_OUT] = out, [TM_SOURCE] = input, [TM_RESIDUAL] = residual, [TM_BIAS] = bias};
  const bool is_image[TM_OPERANDS] = {[TM_OUT] = true, [TM_RESIDUAL] = image_residual};
  describe(&move, out, operands, is_image);
  return tm_run(context, &move);
}

tm_status tm_spatial2seqlen(tm_context *context, const tm_tensor *out, const tm_tensor *input) {
  TM_TRY(tm_check_rank(context, "input", input, 2, INT_MAX, "[N, C, *spatial]"));
  TM_TRY(tm_check_out(context, out, input, true));
  TM_TRY(check_pair(context, out, input));
  if (tm_is_empty(out)) return TM_OK;

  tm_move move;
  tm_move_init(&move, out, input);
  const tm_tensor *operands[TM_OPERANDS] = {[TM_OUT] = out, [TM_SOURCE] = input};
  const bool is_image[TM_OPERANDS] = {[TM_SOURCE] = true};
  describe(&move, input, operands, is_image);
  return tm_run(context, &move);
}

tm_status tm_sum_channels(tm_context *context, const tm_tensor *out, const tm_tensor *image) {
  TM_TRY(tm_check_rank(context, "image", image, 3, 3, "[N, C, L]"));
  TM_TRY(tm_check_rank(context, "out", out, 2, 2, "[B, C]"));
  TM_TRY(tm_check_writable(context, "out", out));
  TM_TRY(tm_check_disjoint(context, "out", out, "image", image));
  const bool summable = image->dtype == TM_FLOAT16 || image->dtype == TM_BFLOAT16 ||
                        (image->dtype == TM_FLOAT32 && context->device != TM_CPU);
  if (out->dtype != TM_FLOAT32 || !summable)
    return tm_fail(context, TM_BAD_TYPE,
                   "wrong dtypes: expected 16-bit floats, or fp32 on CUDA, and an fp32 out");
  const int64_t channels = image->shape[1];
  TM_REQUIRE(context,
             out->shape[0] > 0 && out->shape[1] == channels &&
                 (channels < 2 || out->strides[1] == 1),
             "out has shape %s: expected contiguous rows with the channels of %s", TM_SHAPE(out),
             TM_SHAPE(image));
  if (context->device == TM_CHECK_ONLY || channels == 0) return TM_OK;
  if (context->device == TM_CPU) {
    tm_cpu_sums(context, out, image);
    return TM_OK;
  }
  tm_sums sums;
  tm_plan_sums(&sums, out, image);
  return TM_ON_CUDA(context, tm_cuda_sums(context, &sums));
}
