/* The chain kernel, for rolls. A work item is a strip of the chains that lie side by side along the
 * innermost axis, so that its links are runs. */
#ifndef TM_CPU_CHAINS_H
#define TM_CPU_CHAINS_H

#include "cpu/queue.h"

enum { LINK_PART = 1024 }; /* bytes in one errand */

typedef struct {
  const tm_chains *plan;
  bool rolled;   /* whether the innermost axis is */
  int64_t width; /* chains */
  int64_t step;  /* from one to the next; negative if that axis is mirrored */
  char *kept; /* the first chain's value from beyond its last link; the others' follow by `step` */
  queue queue;
} strip;

typedef enum { KEEP, TAKE_NEXT, TAKE_KEPT } link_work;

/* How many chains lie side by side from this one on, before their axis wraps. */
TM_INLINE int64_t room_beside(const strip *s, const tm_link *link) {
  return s->rolled ? s->plan->moved[0].size.size - link->position[0] : INT64_MAX;
}

/* Does the work on one link of every chain, given the first chain's. */
static void move_links(strip *s, tm_link link, link_work work) {
  const tm_chains *plan = s->plan;
  for (int64_t i = 0, count = 0; i < s->width; i += count) {
    tm_link next = link;
    tm_follow(plan, plan->moved_axes, &next);
    const int64_t room = room_beside(s, &link);
    count =
        tm_min(tm_min(s->width - i, LINK_PART / plan->unit), tm_min(room, room_beside(s, &next)));
    const int64_t lowest = tm_min(0, (count - 1) * s->step);
    char *here = tm_link_at(plan, plan->moved_axes, &link);
    char *kept = s->kept + i * s->step;
    const char *from[] = {
        [KEEP] = here, [TAKE_NEXT] = tm_link_at(plan, plan->moved_axes, &next), [TAKE_KEPT] = kept};
    enqueue(&s->queue, (errand){.to = (work == KEEP ? kept : here) + lowest,
                                .from = from[work] + lowest,
                                .bytes = (int)count * plan->unit,
                                .count = 1,
                                .flags = FETCH_FROM});
    if (s->rolled) {
      link.position[0] = count == room ? 0 : link.position[0] + (uint32_t)count;
    } else {
      link.slab += count * s->step;
    }
  }
}

static void chains_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const tm_chains *plan = job->chains;
  _Alignas(CACHE_LINE) char first_links[TM_STRIP_BYTES];
  strip s = {.plan = plan, .rolled = plan->axis[0].feeds[0]};
  s.step = s.rolled ? plan->moved[0].stride : plan->unit;
  for (int64_t item = begin; item < end; item++) {
    const bool second = item >= job->strips[0].count;
    const tm_strips *strips = &job->strips[second];
    const int64_t number = item - second * job->strips[0].count;
    const int64_t row = plan->tower[second].digit[0].size;
    const int64_t first = number % strips->in_row * strips->width;
    const int64_t share = (second ? plan->second_share : 0) + number / strips->in_row * row + first;
    s.width = tm_min(strips->width, row - first);
    s.kept = plan->saved ? plan->saved + share * plan->unit : first_links;
    s.kept -= tm_min(0, (s.width - 1) * s.step);
    tm_link link = tm_first_link(plan, plan->moved_axes, second, (uint32_t)share);
    if (plan->saving || !plan->saved) move_links(&s, link, KEEP);
    for (int left = plan->saving ? 0 : link.links; left > 0; left--) {
      move_links(&s, link, left > 1 ? TAKE_NEXT : TAKE_KEPT);
      tm_follow(plan, plan->moved_axes, &link);
    }
  }
  drain(&s.queue);
}

#endif
