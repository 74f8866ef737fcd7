/* Rolls and shifts in place, as a few ordinary moves that the run kernel makes in a safe order. */
#ifndef TM_CORE_INPLACE_H
#define TM_CORE_INPLACE_H

#include "core/move.h"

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

/* Starts a view with no axes of a tensor that is not empty. */
void tm_view_init(tm_view *view, const tm_tensor *tensor, bool wrap, const void *fill);
void tm_view_add(tm_view *view, int64_t size, int64_t stride, int64_t offset);

/* Checks the view, gets the scratch that it needs, and moves it. */
tm_status tm_run_inplace(tm_context *context, const tm_view *view);

#endif
