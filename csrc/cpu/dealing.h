/* The plan of the kernel for groups that lie side by side in a pixel and shift on their own.
 *
 * Gathering an output pixel would read a piece from each of several places. The kernel instead
 * reads the source's pixels in order, and deals each group out to its place. A shift is then a roll
 * that writes the fill wherever it wraps. */
#ifndef TM_CPU_DEALING_H
#define TM_CPU_DEALING_H

#include "core/runs.h"

typedef struct {
  int axes;        /* that a pixel spans; a line of pixels lies along the next */
  int64_t pixel;   /* elements */
  int64_t line;    /* pixels */
  int64_t step[2]; /* along the line, in the output and the source */
  int line_coord;
  int groups;
  int64_t start[TM_MAX_GROUPS + 1];   /* elements */
  int64_t share[TM_MAX_GROUPS];       /* of a step in the source */
  int64_t stride[TM_GROUP_COORDS][2]; /* of each coordinate's axis, as for `step` */
} tm_dealing;

/* False if the move has no such groups, or if its source is mostly gaps. */
bool tm_plan_dealing(tm_dealing *plan, const tm_move *move, const tm_runs *runs);

#endif
