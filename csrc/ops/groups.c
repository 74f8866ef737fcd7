/* group_shift: consecutive groups of channels, each shifted by its own constants. */
#include "ops/check.h"

typedef struct {
  const tm_tensor *out, *input;
  const tm_group_shifts *shifts;
  int axis; /* of the channels */
  int count;
  int64_t channels;
} grouping;

/* One past the last channel of a group that starts at `begin`. The channels that stay put count as
 * one more group. */
static int64_t group_end(const grouping *g, int group, int64_t begin) {
  if (group == g->count) return g->channels;
  const tm_ints sizes = g->shifts->sizes;
  const int64_t size = sizes.count ? tm_nth(sizes, group) : tm_ceil_div(g->channels, g->count);
  return tm_min(begin + size, g->channels);
}

static int64_t group_offset(const grouping *g, int group, int axis) {
  const tm_group_shifts *shifts = g->shifts;
  for (int i = 0; group < g->count && i < shifts->dims.count; i++) {
    if (!tm_names(g->input, shifts->dims.values[i], axis)) continue;
    return tm_shift_offset(shifts->amounts.values[group * shifts->dims.count + i],
                           g->input->shape[axis], false, shifts->reverse);
  }
  return 0;
}

static tm_status check_groups(tm_context *context, grouping *g) {
  const tm_group_shifts *shifts = g->shifts;
  TM_TRY(tm_check_tensor(context, "input", g->input));
  TM_TRY(tm_check_dim(context, "group_dim", g->input, shifts->group_dim, &g->axis));
  TM_REQUIRE(context, shifts->dims.count > 0, "dims is empty: expected at least one axis");
  TM_TRY(tm_check_distinct(context, g->input, shifts->dims));
  for (int i = 0; i < shifts->dims.count; i++) {
    TM_REQUIRE(context, !tm_names(g->input, shifts->dims.values[i], g->axis),
               "group_dim %" PRId64 " is among dims %s: expected an axis that does not move",
               shifts->group_dim, TM_LIST(shifts->dims));
  }
  TM_REQUIRE(context, shifts->amounts.count > 0 && shifts->amounts.count % shifts->dims.count == 0,
             "got %d shifts for dims %s: expected one or more groups with one shift per axis",
             shifts->amounts.count, TM_LIST(shifts->dims));
  g->count = shifts->amounts.count / shifts->dims.count;
  g->channels = g->input->shape[g->axis];
  if (shifts->sizes.count) {
    TM_REQUIRE(context, shifts->sizes.count == 1 || shifts->sizes.count == g->count,
               "sizes is %s: expected one value, or %d, one per group", TM_LIST(shifts->sizes),
               g->count);
    int64_t left = g->channels;
    for (int group = 0; group < g->count; group++) {
      const int64_t size = tm_nth(shifts->sizes, group);
      TM_REQUIRE(context, size >= 0 && size <= left,
                 "sizes is %s for %d groups: expected none negative, and a sum of at most the "
                 "%" PRId64 " channels",
                 TM_LIST(shifts->sizes), g->count, g->channels);
      left -= size;
    }
  }
  return tm_check_out_like(context, g->out, g->input);
}

static bool is_moved(const grouping *g, int axis) {
  for (int i = 0; i < g->shifts->dims.count; i++)
    if (tm_names(g->input, g->shifts->dims.values[i], axis)) return true;
  return false;
}

/* Describes as many groups as one move holds, from `*group` and channel `*begin` on. */
static void describe(tm_move *move, const grouping *g, int *group, int64_t *begin) {
  const int room = g->shifts->dims.count > TM_GROUP_COORDS ? 1 : TM_MAX_GROUPS;
  const int64_t first = *begin;
  int members[TM_MAX_GROUPS] = {0};
  int count = 0;
  tm_move_init(move, g->out, g->input);
  for (; count < room && *begin < g->channels; ++*group) {
    const int64_t end = group_end(g, *group, *begin);
    if (end == *begin) continue;
    move->group[count].end = end - first;
    members[count++] = *group;
    *begin = end;
  }
  move->groups = count > 1 ? count : 0;

  for (int axis = 0; axis < g->input->rank; axis++) {
    const int64_t out_step = tm_step(g->out, axis);
    const int64_t step = tm_step(g->input, axis);
    if (axis == g->axis) {
      tm_add_axis(move, *begin - first, out_step, step)->stride[TM_CHANNEL] = count > 1;
      if (first > 0 && g->out->data && g->input->data) {
        move->data[TM_OUT] += first * out_step;
        move->data[TM_SOURCE] += first * step;
      }
    } else if (is_moved(g, axis)) {
      for (int i = 0; i < move->groups; i++)
        move->group[i].offset[move->coords] = group_offset(g, members[i], axis);
      tm_add_shifted_axis(move, g->input->shape[axis], out_step, step,
                          group_offset(g, members[0], axis), false);
    } else {
      tm_add_axis(move, g->input->shape[axis], out_step, step);
    }
  }
}

tm_status tm_group_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                         const tm_group_shifts *shifts) {
  grouping g = {.out = out, .input = input, .shifts = shifts};
  TM_TRY(check_groups(context, &g));
  if (tm_is_empty(out)) return TM_OK;
  /* With several moves, all are checked before the first is run. */
  const bool several = g.count >= TM_MAX_GROUPS || shifts->dims.count > TM_GROUP_COORDS;
  for (int rehearsal = several; rehearsal >= 0; rehearsal--) {
    int group = 0;
    for (int64_t begin = 0; begin < g.channels;) {
      tm_move move;
      describe(&move, &g, &group, &begin);
      TM_TRY(rehearsal ? tm_prepare(context, &move) : tm_run(context, &move));
    }
  }
  return TM_OK;
}
