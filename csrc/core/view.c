#include "core/view.h"

#include <string.h>

void tm_view_init(tm_view *view, const tm_tensor *tensor, bool wrap, const void *fill) {
  view->tensor = tensor;
  view->data = tensor->data;
  view->wrap = wrap;
  view->flat = view->emptied = false;
  view->twin = 0;
  view->fill = fill;
  view->axes = 0;
}

void tm_view_add(tm_view *view, int64_t size, int64_t stride, int64_t offset) {
  view->emptied |= !view->wrap && tm_abs(offset) >= size;
  if (size > 1) view->axis[view->axes++] = (tm_view_axis){size, stride, offset};
}

void tm_view_copy(tm_view *to, const tm_view *from) {
  memcpy(to, from, offsetof(tm_view, axis) + (size_t)from->axes * sizeof *from->axis);
}

void tm_view_narrow(tm_view *view, int axis, int64_t begin, int64_t size) {
  view->data += begin * view->axis[axis].stride;
  view->axis[axis].size = size;
}

void tm_view_normalize(tm_view *view, const tm_view *from) {
  tm_view_init(view, from->tensor, from->wrap, from->fill);
  view->data = from->data;
  view->twin = from->twin;
  for (int i = 0; i < from->axes; i++) {
    tm_view_axis axis = from->axis[i];
    if (view->wrap) axis.offset = tm_modulo(axis.offset, axis.size);
    if (view->wrap && axis.offset > axis.size / 2) axis.offset -= axis.size;
    if (axis.size == 1) continue;
    int place = view->axes++;
    for (; place > 0 && view->axis[place - 1].stride > axis.stride; place--)
      view->axis[place] = view->axis[place - 1];
    view->axis[place] = axis;
  }
  int kept = view->axes > 0;
  for (int i = 1; i < view->axes; i++) {
    tm_view_axis *last = &view->axis[kept - 1];
    if (!last->offset && !view->axis[i].offset &&
        last->size * last->stride == view->axis[i].stride) {
      last->size *= view->axis[i].size;
    } else {
      view->axis[kept++] = view->axis[i];
    }
  }
  view->axes = kept;
}

int64_t tm_bytes_below(const tm_view *view, int end) {
  int64_t bytes = tm_dtype_size(view->tensor->dtype);
  for (int i = 0; i < end; i++) bytes *= view->axis[i].size;
  return bytes;
}

int64_t tm_wrapped_bytes(const tm_view *view, int outer) {
  return view->wrap ? tm_abs(view->axis[outer].offset) * tm_bytes_below(view, outer) : 0;
}

int tm_outermost_moved(const tm_view *view, int end) {
  for (int i = end - 1; i >= 0; i--)
    if (view->axis[i].offset) return i;
  return -1;
}

void tm_view_start_move(tm_move *move, const tm_view *view) {
  tm_move_init(move, view->tensor, view->tensor);
  tm_move_fill(move, view->fill);
  move->data[TM_OUT] = move->data[TM_SOURCE] = view->data;
}

void tm_view_add_to_move(tm_move *move, const tm_view *view, const tm_view_axis *axis) {
  if (axis->offset) {
    tm_add_shifted_axis(move, axis->size, axis->stride, axis->stride, axis->offset, view->wrap);
  } else {
    tm_add_axis(move, axis->size, axis->stride, axis->stride);
  }
}

void tm_view_split_blocks(tm_view *view, int i, int64_t length) {
  const tm_view_axis axis = view->axis[i];
  view->axis[i] = (tm_view_axis){length, axis.stride, 0};
  view->axis[view->axes++] =
      (tm_view_axis){axis.size / length, axis.stride * length, axis.offset / length};
}

void tm_view_plan_slide(const tm_context *context, tm_runs *runs, tm_move *move,
                        const tm_view *view, int outer) {
  const int64_t distance = view->axis[outer].offset * tm_bytes_below(view, outer);
  int64_t spread = 0; /* how much the inner axes can add to that, or take off */
  for (int i = 0; i < outer; i++) {
    const tm_view_axis *axis = &view->axis[i];
    if (axis->offset && view->wrap) spread = tm_bytes_below(view, i + 1) - tm_bytes_below(view, 0);
    if (!view->wrap) spread += tm_abs(axis->offset) * tm_bytes_below(view, i);
  }
  const int64_t sign = distance > 0 ? 1 : -1;
  tm_simplify(move);
  tm_plan_runs(context, runs, move);
  tm_plan_slide(context, runs, move, distance - sign * spread, distance + sign * spread);
}
