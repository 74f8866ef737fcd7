/* The shape of a GPU tile: its extent along each axis, and which of that its columns take. */
#ifndef TM_CORE_BOX_H
#define TM_CORE_BOX_H

#include "core/move.h"

typedef struct {
  const tm_move *move;
  int unit; /* bytes in a source element */
  int out_order[TM_AXIS_ROOM], source_order[TM_AXIS_ROOM];
  int64_t extent[TM_AXIS_ROOM];
  int col_axes;      /* how many of the source order's axes the columns reach into */
  int64_t last_cols; /* how much of the last one's extent they take; rows take the rest */
} tm_box;

/* Sets the extents and the columns, for at most `budget` elements. Returns the gang size. */
int tm_shape_box(tm_box *b, int64_t budget);

int64_t tm_box_volume(const tm_box *b);

/* What the columns take of the axis at this place in the source's order, and of all axes. */
int64_t tm_col_extent(const tm_box *b, int place);
int64_t tm_col_count(const tm_box *b);

/* The coordinates that columns affect, or that rows do. */
unsigned tm_box_affected(const tm_box *b, bool by_cols);

#endif
