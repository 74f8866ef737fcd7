/* A short shift of a long axis in place on the GPU, in which no block waits for another.
 *
 * The axis is cut into segments that a block can hold. A first pass saves the few rows that each
 * takes from its neighbour, and these then serve as the filler of its shift. */
#ifndef TM_CORE_SEGMENTS_H
#define TM_CORE_SEGMENTS_H

#include "core/passes.h"

/* Moves a view along `outer`, if segments suit it, and sets `done`. Axes further in may move too.
 */
tm_status tm_try_segments(tm_inplace *j, const tm_view *view, int outer, bool *done);

#endif
