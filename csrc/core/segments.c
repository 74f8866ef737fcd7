#include "core/segments.h"

#include "core/gpu.h"

enum {
  ELEMENTS = 1024, /* in a segment; 512 was about 1 point slower, and 2048 about 3 */
  SAVED_PART = 16, /* of it, at most; each saved row is moved three times */
  FEWEST_SEGMENTS = 2
};

typedef struct {
  const tm_view *view;
  int outer;
  int64_t length, count; /* of the whole segments; what is left is one more */
  int64_t reach, row;    /* the rows that each takes from its neighbour, and the bytes in one */
} segments;

/* The view's stride in the scratch, which holds `reach` rows for each segment. */
static int64_t saved_stride(const segments *s, int axis) {
  const int64_t below = tm_bytes_below(s->view, axis);
  return axis <= s->outer ? below
                          : below / s->view->axis[s->outer].size * s->reach * (s->count + 1);
}

/* Adds an axis that segments do not cut. */
static tm_axis *add_uncut_axis(tm_move *move, const tm_view_axis *axis, int64_t out_stride,
                               bool wrap) {
  return axis->offset
             ? tm_add_shifted_axis(move, axis->size, out_stride, axis->stride, axis->offset, wrap)
             : tm_add_axis(move, axis->size, out_stride, axis->stride);
}

/* Saves each segment's edge: its first rows if the axis reads forwards, else those before it. */
static tm_status save_edges(tm_inplace *j, const segments *s) {
  const tm_view *view = s->view;
  tm_move move;
  tm_view_start_move(&move, view);
  move.data[TM_OUT] = j->saved;
  for (int i = 0; i < view->axes; i++) {
    const tm_view_axis *axis = &view->axis[i];
    if (i != s->outer) {
      add_uncut_axis(&move, axis, saved_stride(s, i), view->wrap);
      continue;
    }
    tm_add_coord(&move, axis->size, view->wrap ? axis->size : 0, tm_min(axis->offset, 0));
    tm_add_part(&move, axis->size, axis->stride);
    tm_add_coord_axis(&move, s->reach, s->row, 1);
    tm_add_coord_axis(&move, s->count + 1, s->reach * s->row, s->length);
  }
  tm_simplify(&move);
  return tm_launch(j->context, &move);
}

/* Plans the shift of the whole segments, or of the last one. */
static bool plan_shift(const tm_inplace *j, tm_gather *gather, const segments *s, bool last) {
  const tm_view *view = s->view;
  const tm_view_axis *moved = &view->axis[s->outer];
  const int64_t first = last ? s->count * s->length : 0;
  const int64_t length = last ? moved->size - first : s->length;
  const bool forwards = moved->offset > 0;
  const bool filler = view->wrap || !forwards || !last;
  tm_move move;
  tm_view_start_move(&move, view);
  move.data[TM_OUT] = move.data[TM_SOURCE] += first * moved->stride;
  for (int i = 0; i < view->axes; i++) {
    const tm_view_axis *axis = &view->axis[i];
    tm_axis *added = i == s->outer ? tm_add_shifted_axis(&move, length, axis->stride, axis->stride,
                                                         axis->offset, false)
                                   : add_uncut_axis(&move, axis, axis->stride, view->wrap);
    added->stride[TM_FILLER] = filler * saved_stride(s, i);
    if (i != s->outer || last) continue;
    const int64_t step = length * axis->stride;
    tm_add_axis(&move, s->count, step, step)->stride[TM_FILLER] = s->reach * s->row;
  }
  /* Forwards, a segment takes the next one's edge, and the last the first's; else its own. */
  const int64_t edge = forwards == last ? 0 : last ? s->count : 1;
  const int64_t saved = j->rehearsal ? TM_MAX_SIZE : tm_address(j->saved);
  const int64_t start = saved + (edge * s->reach - (forwards ? length - s->reach : 0)) * s->row;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its object
  move.data[TM_FILLER] = filler ? (char *)start : NULL;
  const int64_t slab = length * s->row;
  tm_simplify(&move);
  const bool fits = tm_plan_gather(j->context, gather, &move, TM_HOLD, slab);
  gather->follows = true;
  return fits;
}

/* The rows in a segment, such that segments start on sectors if they can. */
static int64_t segment_length(const tm_context *context, const tm_view *view, int outer) {
  const bool dense = !view->axis[0].offset && view->axis[0].stride == tm_bytes_below(view, 0);
  int64_t bits = tm_address(view->data) | tm_bytes_below(view, dense);
  for (int i = 1; i < view->axes; i++) bits |= view->axis[i].stride;
  const int64_t bytes = context->tuning.chunk_bytes > 0 ? tm_chunk_target(context) / 2
                                                        : (int64_t)ELEMENTS * tm_alignment(bits);
  const int64_t length = bytes / tm_bytes_below(view, outer);
  const int64_t grain = TM_GPU_SECTOR / tm_alignment_up_to(view->axis[outer].stride, TM_GPU_SECTOR);
  return length > 2 * grain ? length - length % grain : length;
}

tm_status tm_try_segments(tm_inplace *j, const tm_view *view, int outer, bool *done) {
  const tm_tuning *tuning = &j->context->tuning;
  const tm_view_axis *moved = &view->axis[outer];
  if (view->twin || (tuning->kernel && tuning->kernel != TM_KERNEL_GATHER)) return TM_OK;
  segments s = {.view = view,
                .outer = outer,
                .length = segment_length(j->context, view, outer),
                .reach = tm_abs(moved->offset),
                .row = tm_bytes_below(view, outer)};
  if (s.length < s.reach * (tuning->chunk_bytes > 0 ? 1 : SAVED_PART)) return TM_OK;
  s.count = (moved->size - s.reach) / s.length;
  const int64_t saved = saved_stride(&s, view->axes);
  tm_gather shifts[2];
  if (s.count < FEWEST_SEGMENTS || saved > j->save_limit || !plan_shift(j, &shifts[0], &s, false) ||
      !plan_shift(j, &shifts[1], &s, true))
    return TM_OK;
  *done = true;
  if (j->rehearsal) {
    tm_need_saved(j, saved);
    return TM_OK;
  }
  TM_TRY(save_edges(j, &s));
  TM_TRY(tm_launch_gather(j->context, &shifts[0]));
  return tm_launch_gather(j->context, &shifts[1]);
}
