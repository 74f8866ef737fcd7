/* Trials of roll, shift and their relatives, copying and in place. */
#include "trial.h"

typedef struct axes {
  list given, real;
} axes;

/* Avoids `taken` (-1: none), and repeats an axis only rarely unless that is allowed. */
static axes draw_axes(int count, int rank, int taken, bool may_repeat) {
  axes dims = {{0}, {0}};
  unsigned seen = taken < 0 ? 0 : 1u << taken;
  while (count--) {
    int axis = (int)draw(0, rank - 1);
    for (int tries = one_in(32) ? 0 : rank; tries && seen >> axis & 1; tries--)
      axis = (axis + 1) % rank;
    require(may_repeat || !(seen >> axis & 1));
    seen |= 1u << axis;
    push(&dims.real, axis);
    push(&dims.given, draw_axis(axis, rank));
  }
  return dims;
}

/* Moves `from` back along one axis, and says whether it is still inside. */
static bool step_back(list *from, const tensor *x, int64_t axis, wide shift, bool wraps) {
  wide place = from->at[axis] - shift;
  from->at[axis] = modulo(place, x->shape.at[axis]);
  return wraps || place == from->at[axis];
}

static void step_back_flat(list *from, const tensor *x, wide shift) {
  int64_t flat = 0;
  for (int i = 0; i < from->count; i++) flat = flat * x->shape.at[i] + from->at[i];
  flat = modulo(flat - shift, x->elements);
  for (int i = from->count - 1; i >= 0; flat /= x->shape.at[i--])
    from->at[i] = flat % x->shape.at[i];
}

static tensor *draw_table(const tensor *x, const list *moved, int64_t extent) {
  list shape = {(int)draw(0, x->shape.count), {0}};
  for (int i = 0; i < shape.count; i++) {
    bool moves = false;
    for (int k = 0; k < moved->count; k++) moves |= moved->at[k] == i;
    shape.at[i] = one_in(32) ? draw(0, 3) : moves || one_in(3) ? 1 : x->shape.at[i];
    require(shape.at[i] == 1 || (!moves && shape.at[i] == x->shape.at[i]));
  }
  tensor *table = input("table", one_in(2) ? TM_INT32 : TM_INT64, shape);
  list choices = {0};
  while (choices.count < 5) push(&choices, draw_shift(extent));
  noted("drawn from", &choices);
  uint64_t state = 0;
  FOR_EACH(at, table) set_integer(table, &at, choices.at[next_random(&state) % 5]);
  return table;
}

void try_roll_or_shift(void) {
  static const unsigned char pattern[16] = "any sixteen byt";
  static const char *names[2][2] = {{"shift", "shift_inplace"}, {"roll", "roll_inplace"}};
  bool wraps = one_in(2), in_place = one_in(2), reverse = one_in(4);
  trial.op = names[wraps][in_place];
  list shape = draw_shape((int)draw(1, one_in(4) ? MAX_RANK : 3));
  tm_dtype dtype = draw_dtype();
  tensor *x = in_place ? updated(dtype, shape) : input("input", dtype, shape);
  tensor *out = in_place ? x : output(dtype, shape, x);

  int count = (int)draw(1, shape.count + wraps < 4 ? shape.count + wraps : 4);
  axes dims = draw_axes(wraps && one_in(6) ? 0 : count, shape.count, -1, wraps);
  int amount_count = dims.real.count == 0 || one_in(6) ? 1 : count;
  bool with_tables = dims.real.count && one_in(in_place ? 64 : 3);
  list amounts = {0};
  tensor *tables[4] = {0};
  const tm_tensor *views[4] = {0};
  for (int i = 0; i < amount_count; i++) {
    int64_t extent = dims.real.count ? shape.at[dims.real.at[i]] : x->elements;
    push(&amounts, draw_shift(extent));
    if (with_tables && !one_in(3) && (i == 0 || one_in(2))) {
      tables[i] = draw_table(x, &dims.real, extent);
      require(!in_place && (amount_count == count || tables[i]->shape.count == 0));
    }
    views[i] = view_of(tables[i]);
  }
  trial.doubtful |= with_tables && in_place;
  const void *fill = one_in(2) ? pattern : NULL;

  FOR_EACH(at, out) {
    list from = at;
    bool inside = true;
    if (!dims.real.count) step_back_flat(&from, x, reverse ? -(wide)amounts.at[0] : amounts.at[0]);
    for (int i = 0; i < dims.real.count; i++) {
      int k = amount_count == 1 ? 0 : i;
      wide shift = tables[k] ? integer_at(tables[k], &at) : amounts.at[k];
      inside &= step_back(&from, x, dims.real.at[i], reverse ? -shift : shift, wraps);
    }
    inside ? expect_copy(out, &at, x, &from) : expect_fill(out, &at, fill);
  }

  note(" reverse %d, fill %d,", reverse, fill != NULL);
  tm_shifts shifts = {noted("amounts", &amounts), with_tables ? views : NULL,
                      noted("dims", &dims.given), reverse};
  tm_context *context = &trial.context;
  if (in_place)
    judge(wraps ? tm_roll_inplace(context, &x->view, &shifts)
                : tm_shift_inplace(context, &x->view, &shifts, fill));
  else
    judge(wraps ? tm_roll(context, &out->view, &x->view, &shifts)
                : tm_shift(context, &out->view, &x->view, &shifts, fill));
}

void try_fftshift(void) {
  bool inverse = one_in(2);
  trial.op = inverse ? "ifftshift" : "fftshift";
  list shape = draw_shape((int)draw(1, MAX_RANK));
  tensor *x = input("input", draw_dtype(), shape), *out = output(x->view.dtype, shape, x);
  axes dims = draw_axes((int)draw(0, shape.count), shape.count, -1, true);
  while (!dims.given.count && dims.real.count < shape.count) push(&dims.real, dims.real.count);
  FOR_EACH(at, out) {
    list from = at;
    for (int i = 0; i < dims.real.count; i++) {
      int64_t half = shape.at[dims.real.at[i]] / 2;
      step_back(&from, x, dims.real.at[i], inverse ? -half : half, true);
    }
    expect_copy(out, &at, x, &from);
  }
  judge(tm_fftshift(&trial.context, &out->view, &x->view, noted("dims", &dims.given), inverse));
}

void try_group_shift(void) {
  trial.op = "group_shift";
  list shape = draw_shape((int)draw(2, 4)), amounts = {0}, sizes = {0};
  tensor *x = input("input", draw_dtype(), shape), *out = output(x->view.dtype, shape, x);
  int axis = (int)draw(0, shape.count - 1), groups = (int)draw(1, 8);
  axes dims = draw_axes((int)draw(1, shape.count - 1), shape.count, axis, false);
  while (amounts.count < groups * dims.real.count)
    push(&amounts, draw_shift(shape.at[dims.real.at[amounts.count % dims.real.count]]));

  int64_t channels = shape.at[axis], size_count = one_in(2) ? 0 : one_in(3) ? 1 : groups;
  int64_t fair = channels > 0 && channels < INT32_MAX ? channels / groups : 0;
  while (sizes.count < size_count) push(&sizes, wild(draw(0, fair + one_in(8))));
  wide ends[8], end = 0;
  for (int g = 0; g < groups; g++) {
    wide size = sizes.count ? sizes.at[g % sizes.count] : ((wide)channels + groups - 1) / groups;
    require(size >= 0);
    ends[g] = end += size;
  }
  require(!sizes.count || end <= channels);
  bool reverse = one_in(4);

  FOR_EACH(at, out) {
    list from = at;
    bool inside = true;
    int group = 0;
    while (group < groups && at.at[axis] >= ends[group]) group++;
    for (int i = 0; group < groups && i < dims.real.count; i++) {
      wide shift = amounts.at[group * dims.real.count + i];
      inside &= step_back(&from, x, dims.real.at[i], reverse ? -shift : shift, false);
    }
    inside ? expect_copy(out, &at, x, &from) : expect_fill(out, &at, NULL);
  }
  tm_group_shifts shifts = {noted("amounts", &amounts), noted("dims", &dims.given),
                            draw_axis(axis, shape.count), noted("sizes", &sizes), reverse};
  note(" group_dim %lld, reverse %d", (long long)shifts.group_dim, reverse);
  judge(tm_group_shift(&trial.context, &out->view, &x->view, &shifts));
}

static list without(list values, int axis) {
  for (values.count--; axis < values.count; axis++) values.at[axis] = values.at[axis + 1];
  return values;
}

void try_shift_append(void) {
  trial.op = "shift_append";
  list shape = draw_shape((int)draw(1, 4)), new_shape = shape;
  int axis = (int)draw(0, shape.count - 1);
  bool casts = one_in(4), one_step = one_in(4);
  int64_t length = shape.at[axis], steps = one_step ? 1 : wild(draw(0, one_in(3) ? 80 : 4));
  new_shape.at[axis] = steps;
  if (one_step) new_shape = without(new_shape, axis);
  tensor *buffer = updated(casts ? draw_float() : draw_dtype(), shape);
  tensor *entries = casts ? numbers("entries", draw_float(), new_shape)
                          : input("entries", buffer->view.dtype, new_shape);
  FOR_EACH(at, buffer) {
    list from = at;
    from.at[axis] += steps;
    if (from.at[axis] < length) {
      expect_copy(buffer, &at, buffer, &from);
      continue;
    }
    from.at[axis] -= length;
    if (one_step) from = without(from, axis);
    casts ? expect_value(buffer, &at, value_at(entries, &from))
          : expect_copy(buffer, &at, entries, &from);
  }
  int64_t dim = draw_axis(axis, shape.count);
  note(" dim %lld", (long long)dim);
  judge(tm_shift_append(&trial.context, &buffer->view, &entries->view, dim));
}
