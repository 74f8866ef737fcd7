/* How the GPU shares out a frame of temporal_interlace.
 *
 * In the output's order, a frame is rows that each hold all channels: the groups, then the rest. A
 * slot is the part of an aligned vector that lies in one group, so a vector that straddles two is
 * two slots. Every group has the same number, of which the last may be empty, and the rest count as
 * further groups. A block takes a tile of groups, a piece of their slots in all rows, and a spell
 * of frames. */
#ifndef TM_CORE_SLOTS_H
#define TM_CORE_SLOTS_H

#include "core/map.h"

enum { TM_TAP_THREADS = 128 };

typedef struct {
  int64_t groups, width, row; /* the last two count elements */
  int length;                 /* elements in a vector */
  /* A loose vector is a word of the output alone. Its elements are loaded singly, `step` apart. */
  bool loose;
  int64_t step[TM_RESIDUAL + 1];
  int tile, log_spell;
  tm_divider tiles, spells;
  tm_divider in_group, in_tile; /* slots in a row */
  int64_t items;                /* a tile's slots in all rows */
  int threads;  /* that have items; whole rows of a tile, unless that is one group */
  int members;  /* of them, in a group */
  int log_team; /* of the lanes that add up one of a group's sums */
} tm_slots;

/* Where a tile's slots lie in a row, if they belong to one group. */
typedef struct {
  int64_t origin;     /* the element at which the tile's first slot would start */
  int64_t begin, end; /* the group's elements, counted from there */
} tm_reach;

typedef struct {
  int64_t row, number; /* the second within the tile */
  int group;           /* likewise */
} tm_item;

typedef struct {
  int64_t index;  /* of the vector's first element */
  int begin, end; /* elements of the vector */
} tm_slot;

TM_INLINE tm_reach tm_reach_of(const tm_slots *slots, int64_t tile, int64_t group) {
  const int64_t begin = tm_min(group, slots->groups) * slots->width;
  const int64_t before = tile * slots->tile - tm_min(group, slots->groups);
  const int64_t origin = (begin & -slots->length) + before * slots->in_group.size * slots->length;
  const tm_reach reach = {origin, begin - origin,
                          (group < slots->groups ? begin + slots->width : slots->row) - origin};
  return reach;
}

TM_INLINE tm_item tm_item_at(const tm_slots *slots, int64_t index) {
  tm_item item = {tm_divide(index, &slots->in_tile), 0, 0};
  item.number = index - item.row * slots->in_tile.size;
  if (slots->tile > 1) item.group = tm_divide_small((int)item.number, slots->in_group.small);
  return item;
}

/* Takes the plan's `length` as a constant. */
TM_INLINE tm_slot tm_slot_at(const tm_slots *slots, int length, const tm_reach *reach,
                             const tm_item *item) {
  const int64_t first = item->number * length;
  const tm_slot slot = {item->row * slots->row + reach->origin + first,
                        first < reach->begin ? (int)(reach->begin - first) : 0,
                        (int)tm_clamp(reach->end - first, 0, length)};
  return slot;
}

/* A thread's place when they are sorted by group. */
TM_INLINE int tm_place_by_group(const tm_slots *slots, int thread) {
  if (slots->tile == 1) return thread;
  const int row = tm_divide_small(thread, slots->in_tile.small);
  const int number = thread - row * (int)slots->in_tile.size;
  const int group = tm_divide_small(number, slots->in_group.small);
  return group * slots->members + (row - group) * (int)slots->in_group.size + number;
}

typedef struct {
  int64_t count, frames;
  int64_t bits[TM_RESIDUAL + 1]; /* each operand's offsets of clips and frames, or-ed together */
} tm_clips;

/* Plans the rest of the slots, given their groups, width and row. `move` covers one frame. */
void tm_plan_slots(const tm_context *context, tm_slots *slots, const tm_move *move,
                   const tm_clips *clips);

#endif
