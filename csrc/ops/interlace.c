/* temporal_interlace: the grouped channels take the two-tap kernel. So do the rest, unless the
 * CPU copies them in a plain move. */
#include <limits.h>

#include "core/launch.h"
#include "ops/check.h"

static tm_status check_interlace(tm_context *context, const tm_tensor *input,
                                 const tm_interlace *interlace, int64_t *channels) {
  const tm_tensor *offset = interlace->offset;
  TM_TRY(tm_check_rank(context, "input", input, 3, INT_MAX, "[N, T, C, ...]"));
  TM_TRY(tm_check_float(context, "input", input));
  TM_TRY(tm_check_rank(context, "offset", offset, 2, 2, "[N, G]"));
  TM_TRY(tm_check_float(context, "offset", offset));
  TM_TRY(tm_check_float(context, "weight", interlace->weight));
  const int64_t groups = offset->shape[1];
  TM_REQUIRE(context, offset->shape[0] == input->shape[0],
             "offset has shape %s: expected [N, G] with N = %" PRId64, TM_SHAPE(offset),
             input->shape[0]);
  const int64_t weight_shape[] = {input->shape[0], input->shape[1], groups};
  if (interlace->weight)
    TM_TRY(tm_check_shape(context, "weight", interlace->weight, weight_shape, 3));
  *channels = interlace->channels ? *interlace->channels : input->shape[2];
  TM_REQUIRE(context,
             groups > 0 && *channels > 0 && *channels <= input->shape[2] && *channels % groups == 0,
             "channels is %" PRId64 ": expected a positive multiple of the %" PRId64
             " groups of offset, and at most the input's %" PRId64,
             *channels, groups, input->shape[2]);
  return TM_OK;
}

/* A [N, G] or [N, T, G] tensor, or NULL. */
static tm_cube cube_of(const tm_tensor *tensor) {
  if (!tensor) return (tm_cube){0};
  return (tm_cube){tensor->data,
                   tensor->dtype,
                   {tm_step(tensor, 0), tensor->rank == 3 ? tm_step(tensor, 1) : 0,
                    tm_step(tensor, tensor->rank - 1)}};
}

/* The groups as a GPU sees them, in the output's memory order. */
static tm_slots slots_of(const tm_tensor *out, int64_t groups, int64_t width) {
  int64_t run = 1; /* elements that follow each other in one channel of a frame */
  for (int axis = 3; axis < out->rank; axis++)
    if (out->shape[2] == 1 || out->strides[axis] < out->strides[2]) run *= out->shape[axis];
  return (tm_slots){.groups = groups, .width = width * run, .row = out->shape[2] * run};
}

/* The channels of a pixel, if a CPU can take whole ones; or else 0. */
static int64_t pixel_channels(const tm_tensor *const *tensors, int64_t groups, int64_t width) {
  const int64_t channels = tensors[TM_OUT]->shape[2];
  bool suits = groups <= TM_PIXEL_GROUPS && width < channels;
  for (int i = 0; i <= TM_SAVED && tensors[i]; i++) suits &= tensors[i]->strides[2] == 1;
  return suits ? channels : 0;
}

/* `tensors` holds TM_OUT, TM_SOURCE and, in backward, TM_SAVED. */
static tm_status run(tm_context *context, const tm_tensor *const *tensors,
                     const tm_interlace *interlace, int64_t channels, tm_taps *taps) {
  const tm_tensor *out = tensors[TM_OUT];
  const int64_t groups = interlace->offset->shape[1];
  const int operands = 1 + (taps->backward ? TM_SAVED : TM_SOURCE);
  const bool empty = tm_is_empty(out);
  taps->clips = out->shape[0];
  taps->frames = out->shape[1] ? tm_make_divider(out->shape[1]) : (tm_divider){0};
  taps->groups = tm_make_divider(groups);
  const int64_t width = channels / groups;
  const bool gpu = context->device == TM_CUDA;
  if (!empty && gpu) taps->slots = slots_of(out, groups, width);
  if (!empty && !gpu) taps->pixel = pixel_channels(tensors, groups, width);
  taps->offset = cube_of(interlace->offset);
  taps->weight = cube_of(interlace->weight);

  tm_move group;
  tm_move_init(&group, out, tensors[TM_SOURCE]);
  tm_move_operand(&group, TM_SAVED, tensors[TM_SAVED]);
  for (int axis = 2; axis < out->rank && !empty; axis++) {
    tm_axis *added = tm_add_axis(&group, axis == 2 && !gpu ? width : out->shape[axis], 0, 0);
    for (int i = 0; i < operands; i++) added->stride[i] = tm_step(tensors[i], axis);
  }
  for (int i = 0; i < operands; i++) {
    taps->stride[i][0] = tm_step(tensors[i], 0);
    taps->stride[i][1] = tm_step(tensors[i], 1);
    taps->stride[i][2] = groups > 1 ? width * tm_step(tensors[i], 2) : 0;
  }
  if (empty || gpu || taps->pixel || channels == out->shape[2])
    return tm_run_interlace(context, &group, taps, empty);

  tm_move rest;
  tm_move_init(&rest, out, tensors[TM_SOURCE]);
  for (int axis = 0; axis < out->rank; axis++) {
    tm_add_axis(&rest, out->shape[axis] - (axis == 2 ? channels : 0), tm_step(out, axis),
                tm_step(tensors[TM_SOURCE], axis));
  }
  for (int i = TM_OUT; i <= TM_SOURCE; i++)
    if (rest.data[i]) rest.data[i] += channels * tm_step(tensors[i], 2);
  TM_TRY(tm_prepare(context, &rest));
  TM_TRY(tm_run_interlace(context, &group, taps, false));
  return tm_launch(context, &rest);
}

static tm_status check_apart(tm_context *context, const char *name, const tm_tensor *written,
                             const tm_interlace *interlace) {
  TM_TRY(tm_check_disjoint(context, name, written, "offset", interlace->offset));
  return tm_check_disjoint(context, name, written, "weight", interlace->weight);
}

tm_status tm_temporal_interlace(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                                const tm_interlace *interlace) {
  int64_t channels = 0;
  TM_TRY(check_interlace(context, input, interlace, &channels));
  TM_TRY(tm_check_out_like(context, out, input));
  TM_TRY(check_apart(context, "out", out, interlace));
  if (tm_is_empty(out)) return TM_OK;
  const tm_tensor *tensors[] = {out, input, NULL};
  tm_taps taps = {0};
  return run(context, tensors, interlace, channels, &taps);
}

static tm_status check_grads(tm_context *context, const tm_interlace_grads *grads,
                             const tm_tensor *grad, const tm_tensor *input,
                             const tm_interlace *interlace) {
  const char *names[] = {"the input's gradient", "the offset's gradient", "the weight's gradient"};
  const tm_tensor *written[] = {grads->input, grads->offset, grads->weight};
  const int64_t weight_shape[] = {input->shape[0], input->shape[1], interlace->offset->shape[1]};
  const int64_t *shapes[] = {input->shape, interlace->offset->shape, weight_shape};
  const int ranks[] = {input->rank, 2, 3};
  for (int i = 0; i < (grads->weight ? 3 : 2); i++) {
    TM_TRY(tm_check_writable(context, names[i], written[i]));
    TM_TRY(tm_check_float(context, names[i], written[i]));
    TM_TRY(tm_check_shape(context, names[i], written[i], shapes[i], ranks[i]));
    TM_TRY(tm_check_disjoint(context, names[i], written[i], "grad", grad));
    TM_TRY(tm_check_disjoint(context, names[i], written[i], "input", input));
    TM_TRY(check_apart(context, names[i], written[i], interlace));
    for (int other = 0; other < i; other++)
      TM_TRY(tm_check_disjoint(context, names[i], written[i], names[other], written[other]));
  }
  if (grad->dtype == input->dtype && grads->input->dtype == input->dtype) return TM_OK;
  return tm_fail(context, TM_BAD_TYPE, "a gradient has the wrong dtype: expected the input's");
}

tm_status tm_temporal_interlace_backward(tm_context *context, const tm_interlace_grads *grads,
                                         const tm_tensor *grad, const tm_tensor *input,
                                         const tm_interlace *interlace) {
  int64_t channels = 0;
  TM_TRY(check_interlace(context, input, interlace, &channels));
  TM_TRY(tm_check_tensor(context, "grad", grad));
  TM_TRY(tm_check_shape(context, "grad", grad, input->shape, input->rank));
  TM_TRY(check_grads(context, grads, grad, input, interlace));
  if (input->shape[0] == 0) return TM_OK;
  const tm_tensor *tensors[] = {grads->input, grad, input};
  tm_taps taps = {.backward = true,
                  .offset_grad = cube_of(grads->offset),
                  .weight_grad = cube_of(grads->weight)};
  return run(context, tensors, interlace, channels, &taps);
}
