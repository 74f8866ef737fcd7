#include "core/chains.h"

#include <string.h>

#include "core/launch.h"

enum {
  LINKS = 32,       /* in a share; twice as many gave the same */
  SAVED_PART = 8,   /* of the view, at most */
  GPU_SHORTEST = 4, /* links in a share; with 2, a hold was 1.5 times as fast */
  TUNED_LINKS = 3,
  TUNED_NARROWEST = 2 * TM_WORD
};

/* A view in the widest elements that fit, and the base of its chains. */
typedef struct {
  int axes;
  tm_view_axis axis[TM_AXIS_ROOM + 1];
  int64_t extent[TM_AXIS_ROOM + 1];
  int cut; /* the axis along which the towers stand side by side */
  int64_t width[2], height[2];
  bool closed;
  int64_t unit, narrowest, links;
} base;

static void recut(base *b, const tm_view *view) {
  const int64_t element = tm_bytes_below(view, 0);
  const bool dense = view->axis[0].stride == element;
  const int64_t bytes = tm_bytes_below(view, dense);
  const int64_t offset = dense * view->axis[0].offset * element;
  int64_t bits = tm_address(view->data) | bytes | offset;
  for (int i = dense; i < view->axes; i++) bits |= view->axis[i].stride;
  b->unit = tm_alignment(bits);
  if (bytes > b->unit)
    b->axis[b->axes++] = (tm_view_axis){bytes / b->unit, b->unit, offset / b->unit};
  for (int i = dense; i < view->axes; i++) b->axis[b->axes++] = view->axis[i];
  for (int i = 0; i < b->axes; i++) b->extent[i] = b->axis[i].size;
  b->cut = b->axes - 1;
}

/* Whether chains that stand `width` indices wide along the cut waste memory accesses. */
static bool is_narrow(const base *b, int64_t width) {
  int64_t bytes = width * b->unit;
  for (int i = 0; i < b->cut; i++) bytes *= b->extent[i];
  return bytes < b->narrowest;
}

/* A shift's chains start in the part that is shifted out, and end in the fill. */
static bool raise_shift(base *b) {
  while (!b->axis[b->cut].offset) b->cut--;
  const int64_t size = b->axis[b->cut].size;
  const int64_t offset = tm_abs(b->axis[b->cut].offset);
  b->width[0] = size % offset;
  b->width[1] = offset - b->width[0];
  b->height[1] = size / offset;
  b->height[0] = b->height[1] + 1;
  b->closed = true;
  return !is_narrow(b, offset);
}

/* A roll's base starts as the whole view, and each return to it is a roll of the base. One step of
 * Euclid's algorithm stacks the wider tower on the other, until they are tall enough. Where an axis
 * ends as one tower, the next one goes on. */
static void raise_roll(base *b) {
  int64_t height = 1;
  for (;; b->cut--) {
    const tm_view_axis *axis = &b->axis[b->cut];
    b->width[1] = tm_abs(axis->offset) * (height % axis->size) % axis->size;
    b->width[0] = axis->size - b->width[1];
    b->height[0] = b->height[1] = height;
    while (b->width[0] && b->width[1]) {
      const int wide = b->width[1] > b->width[0];
      const int64_t links = b->width[0] * b->height[0] + b->width[1] * b->height[1];
      if (links / (b->width[0] + b->width[1]) >= b->links || is_narrow(b, b->width[!wide])) return;
      b->height[!wide] += b->width[wide] / b->width[!wide] * b->height[wide];
      b->width[wide] %= b->width[!wide];
    }
    b->closed = b->cut == 0;
    if (b->closed) return;
    height = b->height[!b->width[0]];
    b->extent[b->cut] = b->width[0] + b->width[1];
  }
}

/* False if the axes are too many or too large. */
static bool plan_axes(tm_chains *plan, const base *b) {
  if (b->axes > TM_CHAIN_AXES) return false;
  for (int i = 0; i < b->axes; i++) {
    const tm_view_axis *axis = &b->axis[i];
    if (!axis->offset) {
      plan->axis[i].stride = axis->stride;
      continue;
    }
    if (plan->moved_axes == TM_CHAIN_MOVED || (axis->size | axis->stride) > INT32_MAX) return false;
    if (axis->offset < 0) plan->data += (axis->size - 1) * axis->stride;
    plan->axis[i].feeds[plan->moved_axes] = 1;
    plan->moved[plan->moved_axes++] =
        (tm_moved_axis){tm_make_divider(axis->size), (uint32_t)tm_abs(axis->offset),
                        (int32_t)(axis->offset < 0 ? -axis->stride : axis->stride)};
  }
  plan->axes = b->axes;
  return plan->moved_axes > 0;
}

/* False if it is too large. A chain that several shares make up is no longer closed. */
static bool plan_tower(tm_chains *plan, base *b, int t) {
  tm_tower *tower = &plan->tower[t];
  if (!b->width[t] || b->height[t] < 1) return true;
  const int64_t length =
      tm_ceil_div(b->height[t], tm_max(1, (b->height[t] + b->links / 2) / b->links));
  int64_t shares = tm_ceil_div(b->height[t], length);
  b->closed &= shares == 1;
  b->extent[b->cut] = b->width[t];
  for (int i = 0; i < b->axes; i++) {
    shares *= b->extent[i];
    tower->digit[i].size = (uint32_t)b->extent[i];
    tower->digit[i].by_size = tm_make_divider(b->extent[i]).small;
  }
  for (int k = 0; k < plan->moved_axes; k++)
    tower->start[k] = (uint32_t)(t * b->width[0]) * plan->axis[b->cut].feeds[k];
  tower->shares = (uint32_t)shares;
  tower->height = (uint32_t)b->height[t];
  tower->length = (uint32_t)length;
  return (shares | b->height[t]) <= INT32_MAX;
}

static tm_status launch(tm_context *context, const tm_chains *plan) {
  context->kernels |= TM_KERNEL_CHAINS;
  if (context->device == TM_CUDA) return TM_ON_CUDA(context, tm_cuda_chains(context, plan));
  tm_cpu_chains(context, plan);
  return TM_OK;
}

/* False if they cannot serve, or would be too narrow. */
static bool plan_chains(const tm_inplace *j, tm_chains *plan, base *b, const tm_view *view,
                        tm_breadth least) {
  const bool tuned = j->context->tuning.chunk_bytes > 0;
  const bool cpu = j->context->device == TM_CPU;
  const int64_t bytes = tm_bytes_below(view, view->axes);
  *b = (base){.narrowest = tuned ? TUNED_NARROWEST : least.strip,
              .links = tm_max(tuned ? TUNED_LINKS : LINKS, bytes / (j->save_limit / 2))};
  recut(b, view);
  tm_move move;
  tm_view_start_move(&move, view);
  move.unit = (int)b->unit;
  *plan = (tm_chains){.data = view->data, .wrap = view->wrap, .unit = move.unit};
  memcpy(plan->fill, move.fill, sizeof plan->fill);
  const bool long_runs = b->axis[0].stride == b->unit && b->axis[0].size * b->unit >= b->narrowest;
  if (b->unit < least.unit || view->twin || j->context->tuning.kernel || (cpu && !long_runs) ||
      !tm_fills_evenly(&move) || !plan_axes(plan, b))
    return false;
  if (view->wrap) {
    raise_roll(b);
  } else if (!raise_shift(b)) {
    return false;
  }
  if (!plan_tower(plan, b, 0) || !plan_tower(plan, b, 1)) return false;
  plan->second_share = (uint32_t)tm_round_up(plan->tower[0].shares, TM_CHAIN_THREADS);
  return true;
}

tm_status tm_try_chains(tm_inplace *j, const tm_view *view, tm_breadth least, bool *done,
                        int64_t *excess) {
  tm_chains plan;
  base b;
  if (!plan_chains(j, &plan, &b, view, least)) return TM_OK;
  const int64_t shares = (int64_t)plan.tower[0].shares + plan.tower[1].shares;
  const int64_t saved = b.closed ? 0 : shares * b.unit;
  const int64_t bytes = tm_bytes_below(view, view->axes);
  if (saved > bytes / tm_min(SAVED_PART, b.links - 1)) return TM_OK;
  if (j->context->device == TM_CUDA && shares * b.unit > bytes / tm_min(GPU_SHORTEST, b.links - 1))
    return TM_OK;
  *done = saved <= j->save_limit;
  if (!*done) {
    *excess = saved;
    return TM_OK;
  }
  if (j->rehearsal) {
    if (saved) tm_need_saved(j, tm_share_numbers(&plan) * b.unit);
    return TM_OK;
  }
  if (saved) {
    plan.saved = j->saved;
    plan.saving = true;
    TM_TRY(launch(j->context, &plan));
    plan.saving = false;
  }
  return launch(j->context, &plan);
}
