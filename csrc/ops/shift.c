/* roll, shift and fftshift, copying and in place. */
#include "core/inplace.h"
#include "ops/check.h"

/* A flat roll of so many axes that do not merge, and of so many elements, goes digit by digit. As
 * one coordinate, a channels_last tensor took 7 times as long as in eager PyTorch. */
enum { FEWEST_DIGITS = 3, MOST_DIGITS = 5, LARGE_FLAT = 1 << 15 };

/* The axis of entry i, or every axis for a flat roll. */
static bool moves(const tm_tensor *input, const tm_shifts *shifts, int i, int axis) {
  return shifts->dims.count == 0 || tm_names(input, shifts->dims.values[i], axis);
}

static int entries(const tm_shifts *shifts) { return (int)tm_max(shifts->dims.count, 1); }

static const tm_tensor *table_of(const tm_shifts *shifts, int i) {
  return shifts->tables ? shifts->tables[shifts->amounts.count > 1 ? i : 0] : NULL;
}

static tm_status check_table(tm_context *context, const tm_tensor *input, const tm_shifts *shifts,
                             const tm_tensor *table) {
  TM_TRY(tm_check_integer(context, "a shift tensor", table));
  TM_REQUIRE(context, table->rank == 0 || shifts->amounts.count == entries(shifts),
             "one shift tensor of shape %s is ambiguous for dims %s: expected a sequence with one "
             "entry per axis",
             TM_SHAPE(table), TM_LIST(shifts->dims));
  bool fits = table->rank <= input->rank;
  for (int axis = 0; fits && axis < table->rank; axis++) {
    if (table->shape[axis] == 1) continue;
    fits = table->shape[axis] == input->shape[axis];
    for (int i = 0; i < entries(shifts); i++) fits &= !moves(input, shifts, i, axis);
  }
  TM_REQUIRE(context, fits,
             "a shift tensor of shape %s does not line up with the leading axes of %s: expected "
             "each size to be 1 or the input's, and 1 on every moved axis",
             TM_SHAPE(table), TM_SHAPE(input));
  return TM_OK;
}

/* `out` is NULL in place. */
static tm_status check_shifts(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                              const tm_shifts *shifts, bool wrap) {
  TM_REQUIRE(context, shifts->dims.count >= !wrap, "dims is empty: expected at least one axis");
  for (int i = 0, axis = 0; i < shifts->dims.count; i++)
    TM_TRY(tm_check_dim(context, "dim", input, shifts->dims.values[i], &axis));
  if (!wrap) TM_TRY(tm_check_distinct(context, input, shifts->dims));
  TM_REQUIRE(context, shifts->amounts.count == 1 || shifts->amounts.count == entries(shifts),
             "got %d shifts for dims %s: expected one shift%s", shifts->amounts.count,
             TM_LIST(shifts->dims), shifts->dims.count > 1 ? ", or one per axis" : "");
  int tables = 0;
  for (int i = 0; i < entries(shifts); i++) {
    const tm_tensor *table = table_of(shifts, i);
    if (!table) continue;
    if (!out)
      return tm_fail(context, TM_BAD_TYPE, "a shift is a tensor: expected integers in place");
    TM_REQUIRE(context, ++tables <= TM_MAX_TABLES, "too many shift tensors: expected at most %d",
               TM_MAX_TABLES);
    TM_TRY(check_table(context, input, shifts, table));
    TM_TRY(tm_check_disjoint(context, "out", out, "a shift tensor", table));
  }
  return TM_OK;
}

/* The offset that the integer shifts give an axis of this size. */
static int64_t offset_of(const tm_tensor *input, const tm_shifts *shifts, int axis, int64_t size,
                         bool wrap) {
  int64_t offset = 0;
  for (int i = 0; i < entries(shifts); i++) {
    if (!moves(input, shifts, i, axis) || table_of(shifts, i)) continue;
    offset += tm_shift_offset(tm_nth(shifts->amounts, i), size, wrap, shifts->reverse);
    if (wrap) offset = tm_modulo(offset, size);
  }
  return offset;
}

static bool has_table(const tm_tensor *input, const tm_shifts *shifts, int axis) {
  for (int i = 0; i < entries(shifts); i++)
    if (moves(input, shifts, i, axis) && table_of(shifts, i)) return true;
  return false;
}

static void describe_flat(tm_move *move, const tm_tensor *out, const tm_tensor *input,
                          const tm_shifts *shifts) {
  const int64_t numel = tm_numel(input);
  tm_add_coord(move, numel, numel, offset_of(input, shifts, 0, numel, true));
  if (table_of(shifts, 0)) tm_add_table(move, table_of(shifts, 0));
  int64_t weight = 1;
  for (int axis = input->rank - 1; axis >= 0; axis--) {
    tm_add_part(move, input->shape[axis], tm_step(input, axis));
    tm_add_coord_axis(move, input->shape[axis], tm_step(out, axis), weight);
    weight *= input->shape[axis];
  }
}

/* Lists the plain axes of a flat roll, least significant first. False if it should be one move. */
static bool list_digits(const tm_context *context, tm_move *move, const tm_tensor *out,
                        const tm_tensor *input, const tm_shifts *shifts) {
  const bool large = tm_numel(input) >= LARGE_FLAT || context->tuning.chunk_bytes > 0;
  if (!large || table_of(shifts, 0) || context->device == TM_CHECK_ONLY) return false;
  for (int axis = input->rank - 1; axis >= 0; axis--)
    tm_add_axis(move, input->shape[axis], tm_step(out, axis), tm_step(input, axis));
  tm_merge_axes(move);
  if (move->axes >= FEWEST_DIGITS && move->axes <= MOST_DIGITS) return true;
  move->axes = 0;
  return false;
}

/* Adds `offset` to the digits from `first` on. The indices that carry are a move of their own. */
static tm_status roll_digits(tm_context *context, tm_move *move, int first, int64_t offset) {
  const tm_axis axis = move->axis[first];
  if (first + 1 == move->axes) {
    move->axes--;
    tm_add_shifted_axis(move, axis.size, axis.stride[TM_OUT], axis.stride[TM_SOURCE], offset, true);
    return tm_run(context, move);
  }
  const int64_t digit = offset % axis.size;
  if (digit) {
    tm_move carrying = *move;
    carrying.axis[first].size = digit;
    carrying.data[TM_OUT] += (axis.size - digit) * axis.stride[TM_OUT];
    TM_TRY(roll_digits(context, &carrying, first + 1, offset / axis.size + 1));
  }
  move->axis[first].size -= digit;
  move->data[TM_SOURCE] += digit * axis.stride[TM_SOURCE];
  return roll_digits(context, move, first + 1, offset / axis.size);
}

static void describe_axes(tm_move *move, const tm_tensor *out, const tm_tensor *input,
                          const tm_shifts *shifts, bool wrap) {
  /* A scalar moves as one element on one axis. */
  for (int axis = 0; axis < tm_max(input->rank, 1); axis++) {
    const int64_t size = input->rank ? input->shape[axis] : 1;
    const int64_t out_step = input->rank ? tm_step(out, axis) : 0;
    const int64_t step = input->rank ? tm_step(input, axis) : 0;
    const int64_t offset = offset_of(input, shifts, axis, size, wrap);
    if (!offset && !has_table(input, shifts, axis)) {
      tm_add_axis(move, size, out_step, step);
      continue;
    }
    tm_add_shifted_axis(move, size, out_step, step, offset, wrap);
    for (int i = 0; i < entries(shifts); i++)
      if (moves(input, shifts, i, axis) && table_of(shifts, i))
        tm_add_table(move, table_of(shifts, i));
  }
  for (int t = 0; t < move->tables; t++) {
    tm_axis *next = move->axis;
    for (int axis = 0; axis < move->table[t]->rank; axis++)
      if (input->shape[axis] > 1) next++->stride[TM_TABLE + t] = tm_step(move->table[t], axis);
  }
}

static tm_status copy(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                      const tm_shifts *shifts, bool wrap, const void *fill) {
  TM_TRY(tm_check_tensor(context, "input", input));
  TM_TRY(tm_check_out_like(context, out, input));
  TM_TRY(check_shifts(context, out, input, shifts, wrap));
  if (tm_is_empty(out)) return TM_OK;
  tm_move move;
  tm_move_init(&move, out, input);
  tm_move_fill(&move, fill);
  move.reverse = shifts->reverse;
  if (shifts->dims.count > 0) {
    describe_axes(&move, out, input, shifts, wrap);
  } else if (list_digits(context, &move, out, input, shifts)) {
    const int64_t numel = tm_numel(input);
    return roll_digits(context, &move, 0,
                       tm_modulo(offset_of(input, shifts, 0, numel, true), numel));
  } else {
    describe_flat(&move, out, input, shifts);
  }
  return tm_run(context, &move);
}

tm_status tm_roll(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                  const tm_shifts *shifts) {
  return copy(context, out, input, shifts, true, NULL);
}

tm_status tm_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                   const tm_shifts *shifts, const void *fill) {
  return copy(context, out, input, shifts, false, fill);
}

tm_status tm_fftshift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                      tm_ints dims, bool inverse) {
  TM_TRY(tm_check_tensor(context, "input", input));
  for (int i = 0, axis = 0; i < dims.count; i++)
    TM_TRY(tm_check_dim(context, "dim", input, dims.values[i], &axis));
  TM_TRY(tm_check_out_like(context, out, input));
  if (tm_is_empty(out)) return TM_OK;
  tm_move move;
  tm_move_init(&move, out, input);
  for (int axis = 0; axis < input->rank; axis++) {
    const int64_t size = input->shape[axis];
    int64_t shift = dims.count > 0 ? 0 : size / 2;
    for (int i = 0; i < dims.count; i++)
      if (tm_names(input, dims.values[i], axis)) shift = tm_modulo(shift + size / 2, size);
    if (shift) {
      tm_add_shifted_axis(&move, size, tm_step(out, axis), tm_step(input, axis),
                          inverse ? shift : -shift, true);
    } else {
      tm_add_axis(&move, size, tm_step(out, axis), tm_step(input, axis));
    }
  }
  return tm_run(context, &move);
}

/* Merges the axes that continue each other, and deals the offset out as their digits. Those may be
 * negative, so that at most half of an axis carries. */
static void view_flat(tm_view *view, const tm_tensor *tensor, const tm_shifts *shifts) {
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    tm_view_axis *last = &view->axis[tm_max(view->axes - 1, 0)];
    if (view->axes && last->size * last->stride == tm_step(tensor, axis)) {
      last->size *= tensor->shape[axis];
    } else {
      tm_view_add(view, tensor->shape[axis], tm_step(tensor, axis), 0);
    }
  }
  int64_t offset = offset_of(tensor, shifts, 0, tm_numel(tensor), true);
  for (int i = 0; i < view->axes; i++) {
    const int64_t size = view->axis[i].size;
    const int64_t above = (offset + size / 2) / size;
    view->axis[i].offset = offset - above * size;
    offset = above;
  }
  view->flat = view->axes > 1;
}

static tm_status in_place(tm_context *context, const tm_tensor *tensor, const tm_shifts *shifts,
                          bool wrap, const void *fill) {
  TM_TRY(tm_check_writable(context, "input", tensor));
  TM_TRY(check_shifts(context, NULL, tensor, shifts, wrap));
  if (tm_is_empty(tensor)) return TM_OK;
  tm_view view;
  tm_view_init(&view, tensor, wrap, fill);
  if (shifts->dims.count == 0) {
    view_flat(&view, tensor, shifts);
  } else if (tensor->rank == 0) {
    tm_view_add(&view, 1, 0, offset_of(tensor, shifts, 0, 1, wrap));
  } else {
    for (int axis = 0; axis < tensor->rank; axis++) {
      const int64_t size = tensor->shape[axis];
      tm_view_add(&view, size, tm_step(tensor, axis), offset_of(tensor, shifts, axis, size, wrap));
    }
  }
  return tm_run_inplace(context, &view);
}

tm_status tm_roll_inplace(tm_context *context, const tm_tensor *tensor, const tm_shifts *shifts) {
  return in_place(context, tensor, shifts, true, NULL);
}

tm_status tm_shift_inplace(tm_context *context, const tm_tensor *tensor, const tm_shifts *shifts,
                           const void *fill) {
  return in_place(context, tensor, shifts, false, fill);
}
