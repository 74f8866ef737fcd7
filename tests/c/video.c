/* Trials of the ops that move channels through time. */
#include <math.h>

#include "trial.h"

/* Makes a size a multiple of `factor`, nearly always. */
static void round_up(int64_t *size, int64_t factor) {
  if (!one_in(32)) *size = narrow(((wide)*size + factor - 1) / factor * factor);
}

void try_temporal_shift(void) {
  bool in_place = one_in(2), reverse = one_in(4);
  trial.op = in_place ? "temporal_shift_inplace" : "temporal_shift";
  list shape = draw_shape((int)draw(2, 4));
  int64_t frames = draw(1, 8);
  round_up(&shape.at[0], frames);
  tm_folds folds = {.segments = wild(frames), .reverse = reverse};
  folds.fold_div = wild(draw(2, 8));
  require(folds.segments > 0 && shape.at[0] % folds.segments == 0 && folds.fold_div >= 2);
  trial.doubtful |= folds.segments > INT32_MAX;
  tm_dtype dtype = draw_dtype();
  tensor *x = in_place ? updated(dtype, shape) : input("input", dtype, shape);
  tensor *out = in_place ? x : output(dtype, shape, x);
  const void *fill = in_place && one_in(2) ? "sixteen letters." : NULL;
  FOR_EACH(at, out) {
    int64_t fold = shape.at[1] / folds.fold_div;
    int step = (at.at[1] < fold ? 1 : at.at[1] < 2 * fold ? -1 : 0) * (reverse ? -1 : 1);
    int64_t frame = at.at[0] % folds.segments + step;
    list from = at;
    from.at[0] += step;
    frame >= 0 && frame < folds.segments ? expect_copy(out, &at, x, &from)
                                         : expect_fill(out, &at, fill);
  }
  noted("segments, fold_div, reverse", &(list){3, {folds.segments, folds.fold_div, reverse}});
  judge(in_place ? tm_temporal_shift_inplace(&trial.context, &x->view, &folds, fill)
                 : tm_temporal_shift(&trial.context, &out->view, &x->view, &folds));
}

/* The first two sizes of a table with one row per clip, which is now and then too short. */
static list per_clip(const list *clips, int64_t second) {
  list shape = {2, {clips->at[0], second}};
  if (shape.at[0] > 2 && one_in(32)) shape.at[0]--;
  require(shape.at[0] == clips->at[0]);
  return shape;
}

void try_tin_shift(void) {
  bool backward = one_in(2);
  trial.op = backward ? "tin_shift_backward" : "tin_shift";
  list shape = draw_shape((int)draw(3, 5));
  int64_t groups = draw(1, 4);
  round_up(&shape.at[2], groups);
  groups = wild(groups);
  require(groups > 0 && shape.at[2] > 0 && shape.at[2] % groups == 0);
  tensor *x = input("input", draw_dtype(), shape), *out = output(x->view.dtype, shape, x);
  tm_dtype kind = one_in(2) ? TM_INT32 : TM_INT64;
  tensor *shift = input("shift", kind, per_clip(&shape, groups));
  FOR_EACH(at, shift) set_integer(shift, &at, draw_shift(shape.at[1]));
  FOR_EACH(at, out) {
    wide amount = integer_at(shift, &(list){2, {at.at[0], at.at[2] / (shape.at[2] / groups)}});
    wide frame = at.at[1] + (backward ? amount : -amount);
    list from = at;
    from.at[1] = modulo(frame, shape.at[1]);
    frame == from.at[1] ? expect_copy(out, &at, x, &from) : expect_fill(out, &at, NULL);
  }
  judge((backward ? tm_tin_shift_backward : tm_tin_shift)(&trial.context, &out->view, &x->view,
                                                          &shift->view));
}

typedef struct interlacing {
  tensor *x, *offset, *weight;
  int64_t channels, groups;
  tm_interlace arguments;
} interlacing;

static list clip_and_group(const interlacing *op, const list *at) {
  return (list){2, {at->at[0], at->at[2] / (op->channels / op->groups)}};
}

/* x at the frame `back` before `at`, times that frame's `weight` if given; 0 outside the clip. */
static double tap(const interlacing *op, const tensor *x, list at, double back,
                  const tensor *weight) {
  double frame = (double)at.at[1] - back;
  if (!(frame >= 0 && frame < (double)x->shape.at[1])) return 0;
  at.at[1] = (int64_t)frame;
  list cell = {3, {at.at[0], at.at[1], clip_and_group(op, &at).at[1]}};
  return value_at(x, &at) * (weight ? value_at(weight, &cell) : 1);
}

static double weight_at(const interlacing *op, const list *at) {
  list cell = {3, {at->at[0], at->at[1], clip_and_group(op, at).at[1]}};
  return op->weight ? value_at(op->weight, &cell) : 1;
}

static double offset_at(const interlacing *op, const list *at) {
  list cell = clip_and_group(op, at);
  return value_at(op->offset, &cell);
}

static double blend(const interlacing *op, const list *at) {
  double k = floor(offset_at(op, at)), f = offset_at(op, at) - k;
  return (1 - f) * tap(op, op->x, *at, k, NULL) + f * tap(op, op->x, *at, k + 1, NULL);
}

static void try_forward(const interlacing *op) {
  tensor *out = output(op->x->view.dtype, op->x->shape, op->x);
  FOR_EACH(at, out) {
    bool moves = at.at[2] < op->channels;
    expect_value(out, &at, moves ? weight_at(op, &at) * blend(op, &at) : value_at(op->x, &at));
  }
  judge(tm_temporal_interlace(&trial.context, &out->view, &op->x->view, &op->arguments));
}

static void try_backward(const interlacing *op) {
  tensor *x = op->x, *grad = numbers("grad", x->view.dtype, x->shape);
  tensor *to_input = output(x->view.dtype, x->shape, grad);
  /* Sums are exact only in the wide dtypes. */
  tensor *to_offset = updated(one_in(2) ? TM_FLOAT32 : TM_FLOAT64, op->offset->shape);
  tensor *to_weight = op->weight ? updated(to_offset->view.dtype, op->weight->shape) : NULL;
  FOR_EACH(at, to_offset) expect_value(to_offset, &at, 0);
  if (to_weight) FOR_EACH(at, to_weight) expect_value(to_weight, &at, 0);
  FOR_EACH(at, to_input) {
    if (at.at[2] >= op->channels) {
      expect_copy(to_input, &at, grad, &at);
      continue;
    }
    double k = floor(offset_at(op, &at)), f = offset_at(op, &at) - k, g = value_at(grad, &at);
    expect_value(to_input, &at,
                 (1 - f) * tap(op, grad, at, -k, op->weight) +
                     f * tap(op, grad, at, -k - 1, op->weight));
    list cell = clip_and_group(op, &at), frame_cell = {3, {at.at[0], at.at[1], cell.at[1]}};
    double slope = tap(op, x, at, k + 1, NULL) - tap(op, x, at, k, NULL);
    expect_more(to_offset, &cell, g * weight_at(op, &at) * slope);
    if (to_weight) expect_more(to_weight, &frame_cell, g * blend(op, &at));
  }
  tm_interlace_grads grads = {&to_input->view, &to_offset->view, view_of(to_weight)};
  judge(tm_temporal_interlace_backward(&trial.context, &grads, &grad->view, &x->view,
                                       &op->arguments));
}

void try_interlace(void) {
  static const double strange[] = {NAN, INFINITY, -INFINITY};
  bool backward = one_in(2), all_channels = one_in(2);
  trial.op = backward ? "temporal_interlace_backward" : "temporal_interlace";
  list shape = draw_shape((int)draw(3, 5));
  interlacing op = {.groups = draw(1, 4)};
  round_up(&shape.at[2], op.groups);
  op.channels = shape.at[2];
  if (!all_channels && op.channels >= op.groups && op.channels < INT32_MAX)
    op.channels = wild(op.groups * draw(1, op.channels / op.groups));
  require(op.channels >= 0 && op.channels <= shape.at[2] && op.channels % op.groups == 0);
  trial.doubtful |= op.channels == 0;
  op.x = numbers("input", draw_float(), shape);
  op.offset = input("offset", draw_float(), per_clip(&shape, op.groups));
  FOR_EACH(at, op.offset) {
    double far = op.offset->view.dtype == TM_FLOAT16 ? 0x1p15 : 0x1p63;
    double offset = one_in(16) ? (one_in(2) ? far : -far) : (double)draw(-20, 20) / 4;
    set_value(op.offset, &at, !backward && one_in(32) ? strange[draw(0, 2)] : offset);
  }
  if (!one_in(3)) {
    list cells = per_clip(&shape, shape.at[1]);
    push(&cells, op.groups);
    op.weight = numbers("weight", draw_float(), cells);
  }
  note(" channels %lld", (long long)op.channels);
  op.arguments =
      (tm_interlace){&op.offset->view, view_of(op.weight), all_channels ? NULL : &op.channels};
  (backward ? try_backward : try_forward)(&op);
}
