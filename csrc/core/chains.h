/* The plan of the chain kernels, which move in place in one pass, with no waiting.
 *
 * An element takes the value of a second one, that of a third, and so on. Such a chain is cut into
 * shares of a few links, each of which one thread moves alone. A first launch saves the value that
 * a share needs from beyond its last link, unless every share is a whole, closed chain. A shift is
 * a roll that fills wherever it wraps.
 *
 * Chains start side by side in a box of indices, the base, and so stay side by side. They end where
 * they return to it. Those that take equally long are a tower, and there are at most two. */
#ifndef TM_CORE_CHAINS_H
#define TM_CORE_CHAINS_H

#include "core/passes.h"

enum { TM_CHAIN_AXES = 8, TM_CHAIN_MOVED = 3, TM_CHAIN_THREADS = 128 };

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
  bool saving, wrap;
  int unit, axes, moved_axes;
  uint32_t second_share; /* where the second tower's numbers start: a whole number of GPU blocks */
  uint32_t fill[TM_WORD / 4];
  struct {
    int64_t stride; /* 0 if it moves */
    uint32_t feeds[TM_CHAIN_MOVED];
  } axis[TM_CHAIN_AXES];
  tm_moved_axis moved[TM_CHAIN_MOVED];
  tm_tower tower[2];
} tm_chains;

/* A place in a chain. The functions below take the plan's `moved_axes`, so that it can be a
 * constant. */
typedef struct {
  char *slab;
  uint32_t position[TM_CHAIN_MOVED];
  int links; /* in its share; 0 for a number that has none */
} tm_link;

TM_INLINE int64_t tm_share_numbers(const tm_chains *plan) {
  return (int64_t)plan->second_share + plan->tower[1].shares;
}

/* Finds a share's first link; or, when saving, the one after its last. */
TM_INLINE tm_link tm_first_link(const tm_chains *plan, int moved, bool second, uint32_t share) {
  const tm_tower *tower = &plan->tower[second];
  tm_link link = {plan->data, {tower->start[0], tower->start[1], tower->start[2]}, 0};
  uint32_t left = share - (second ? plan->second_share : 0);
  if (left >= tower->shares) return link;
  for (int a = 0; a < plan->axes; a++) {
    const uint32_t above = tm_divide_small((int)left, tower->digit[a].by_size);
    const uint32_t digit = left - above * tower->digit[a].size;
    link.slab += digit * plan->axis[a].stride;
    for (int k = 0; k < moved; k++) link.position[k] += digit * plan->axis[a].feeds[k];
    left = above;
  }
  const uint32_t passed = left * tower->length;
  link.links = (int)tm_min(tower->length, tower->height - passed);
  for (int k = 0; k < moved; k++) {
    const tm_moved_axis *axis = &plan->moved[k];
    const uint32_t steps = passed + (plan->saving ? link.links : 0);
    const int64_t ahead = link.position[k] + (int64_t)steps * axis->offset;
    link.position[k] = (uint32_t)(ahead - tm_divide(ahead, &axis->size) * axis->size.size);
  }
  return link;
}

TM_INLINE char *tm_link_at(const tm_chains *plan, int moved, const tm_link *link) {
  char *at = link->slab;
  for (int k = 0; k < moved; k++) at += (int64_t)(int32_t)link->position[k] * plan->moved[k].stride;
  return at;
}

/* Steps to the next link. False if the one that it leaves is filled instead. */
TM_INLINE bool tm_follow(const tm_chains *plan, int moved, tm_link *link) {
  bool inside = true;
  for (int k = 0; k < moved; k++) {
    const uint32_t size = (uint32_t)plan->moved[k].size.size;
    const uint32_t next = link->position[k] + plan->moved[k].offset;
    link->position[k] = (uint32_t)tm_min(next, next - size);
    inside &= next < size;
  }
  return inside || plan->wrap;
}

/* The least bytes in an element, and in the chains that stand side by side. */
typedef struct {
  int unit, strip;
} tm_breadth;

/* Moves a view by chains if it has such broad ones, and then sets `done`. If they take too much
 * scratch but would suit a batch of it, sets `excess` to that scratch. */
tm_status tm_try_chains(tm_inplace *j, const tm_view *view, tm_breadth least, bool *done,
                        int64_t *excess);

#endif
