/* The plan of the CPU's chain kernel, which rolls in place in one pass, with no waiting.
 *
 * An element takes the value of a second one, that of a third, and so on. Such a chain is cut into
 * shares of some links, each of which one thread moves alone. A first pass saves the value that a
 * share needs from beyond its last link, unless every share is a whole, closed chain.
 *
 * Chains start side by side in a box of indices, the base, and so stay side by side. They end where
 * they return to it. Those that take equally long are a tower, and there are at most two. */
#ifndef TM_CORE_CHAINS_H
#define TM_CORE_CHAINS_H

#include "core/passes.h"

enum { TM_CHAIN_AXES = 8, TM_CHAIN_MOVED = 3 };

/* An axis that moves. If it reads backwards, it is mirrored, so that offsets are positive. */
typedef struct {
  tm_divider size;
  uint32_t offset;
  int32_t stride;
} tm_moved_axis;

typedef struct {
  uint32_t shares;
  uint32_t height, length; /* links in a chain, and in a share */
  uint32_t start[TM_CHAIN_MOVED];
  struct {
    uint32_t size;
    tm_small_divider by_size;
  } digit[TM_CHAIN_AXES]; /* of a share's number; what they leave is its place in the chain */
} tm_tower;

typedef struct {
  char *data;
  char *saved; /* an element for each share; NULL if they are closed */
  bool saving;
  int unit, axes, moved_axes;
  struct {
    int64_t stride; /* 0 if it moves */
    uint32_t feeds[TM_CHAIN_MOVED];
  } axis[TM_CHAIN_AXES];
  tm_moved_axis moved[TM_CHAIN_MOVED];
  tm_tower tower[2];
} tm_chains;

/* A place in a chain. */
typedef struct {
  char *slab;
  uint32_t position[TM_CHAIN_MOVED];
  int links; /* in its share */
} tm_link;

/* Finds the first link of a tower's share; or, when saving, the one after its last. */
TM_INLINE tm_link tm_first_link(const tm_chains *plan, bool second, uint32_t share) {
  const tm_tower *tower = &plan->tower[second];
  tm_link link = {plan->data, {tower->start[0], tower->start[1], tower->start[2]}, 0};
  uint32_t left = share;
  for (int a = 0; a < plan->axes; a++) {
    const uint32_t above = tm_divide_small((int)left, tower->digit[a].by_size);
    const uint32_t digit = left - above * tower->digit[a].size;
    link.slab += digit * plan->axis[a].stride;
    for (int k = 0; k < plan->moved_axes; k++) link.position[k] += digit * plan->axis[a].feeds[k];
    left = above;
  }
  const uint32_t passed = left * tower->length;
  link.links = (int)tm_min(tower->length, tower->height - passed);
  for (int k = 0; k < plan->moved_axes; k++) {
    const tm_moved_axis *axis = &plan->moved[k];
    const uint32_t steps = passed + (plan->saving ? link.links : 0);
    const int64_t ahead = link.position[k] + (int64_t)steps * axis->offset;
    link.position[k] = (uint32_t)(ahead - tm_divide(ahead, &axis->size) * axis->size.size);
  }
  return link;
}

TM_INLINE char *tm_link_at(const tm_chains *plan, const tm_link *link) {
  char *at = link->slab;
  for (int k = 0; k < plan->moved_axes; k++)
    at += (int64_t)(int32_t)link->position[k] * plan->moved[k].stride;
  return at;
}

TM_INLINE void tm_follow(const tm_chains *plan, tm_link *link) {
  for (int k = 0; k < plan->moved_axes; k++) {
    const uint32_t next = link->position[k] + plan->moved[k].offset;
    link->position[k] = (uint32_t)tm_min(next, next - (uint32_t)plan->moved[k].size.size);
  }
}

/* Rolls a view by chains if they suit it, and then sets `done`. If they take too much scratch but
 * would suit a batch of it, sets `excess` to that scratch. */
tm_status tm_try_chains(tm_inplace *j, const tm_view *view, bool *done, int64_t *excess);

#endif
