/* A roll or shift in place, in a form that is easy to cut into smaller ones. */
#ifndef TM_CORE_VIEW_H
#define TM_CORE_VIEW_H

#include "core/runs.h"

typedef struct {
  int64_t size, stride;
  int64_t offset; /* index i takes the value of index i + offset; at most `size` either way */
} tm_view_axis;

/* Part of a tensor, and how it moves. */
typedef struct {
  const tm_tensor *tensor;
  char *data;
  bool wrap;
  bool flat;    /* the axes are digits of one number, innermost first, and so are their offsets */
  bool emptied; /* everything is shifted out */
  int64_t twin; /* unless 0, a second view lies this many bytes on, and moves the other way */
  const void *fill;
  int axes;
  tm_view_axis axis[TM_AXIS_ROOM];
} tm_view;

/* So many indices of an idle axis. */
typedef struct {
  int axis;
  int64_t size;
} tm_view_strip;

/* Starts a view with no axes of a tensor that is not empty. */
void tm_view_init(tm_view *view, const tm_tensor *tensor, bool wrap, const void *fill);
void tm_view_add(tm_view *view, int64_t size, int64_t stride, int64_t offset);

/* Copies only the axes in use. */
void tm_view_copy(tm_view *to, const tm_view *from);

/* Keeps `size` indices of an axis, from `begin` on. */
void tm_view_narrow(tm_view *view, int axis, int64_t begin, int64_t size);

/* Sorts the axes innermost first, merges idle neighbours, and rolls the shorter way round. */
void tm_view_normalize(tm_view *view, const tm_view *from);

/* Rewrites the roll of an axis as one of whole blocks. `length` divides its size and its offset. */
void tm_view_split_blocks(tm_view *view, int i, int64_t length);

/* The bytes that the axes before `end` hold. */
int64_t tm_bytes_below(const tm_view *view, int end);

/* The bytes that wrap along `outer`, in one slab. */
int64_t tm_wrapped_bytes(const tm_view *view, int outer);

/* The last axis before `end` that moves, or -1. */
int tm_outermost_moved(const tm_view *view, int end);

/* Starts a move from the view onto itself, and adds one of its axes to that. */
void tm_view_start_move(tm_move *move, const tm_view *view);
void tm_view_add_to_move(tm_move *move, const tm_view *view, const tm_view_axis *axis);

/* Simplifies a move that starts with the view's axes up to `outer`, and plans its slide. */
void tm_view_plan_slide(const tm_context *context, tm_runs *runs, tm_move *move,
                        const tm_view *view, int outer);

#endif
