/* The plan of the kernel that interleaves a few strands, or takes them apart.
 *
 * It is a matrix whose columns take an element from each strand in turn. The columns follow each
 * other on one side, the woven one, and each strand is contiguous on the other. */
#ifndef TM_CPU_WEAVING_H
#define TM_CPU_WEAVING_H

#include "cpu/matrix.h"

/* The numbers of strands that the kernel is built for. 9 were no faster than slabs. */
#define TM_FOR_STRANDS(apply) apply(2) apply(3) apply(4) apply(TM_MAX_STRANDS)

enum {
  TM_MAX_STRANDS = 8,
  TM_MAX_FRINGE = 16 /* columns outside the body, which go one at a time */
};

typedef struct {
  int strands;
  tm_range body; /* columns that all have a source, equally many of each strand */
  bool joins;    /* the output is the woven side */
  bool aligned;  /* it is, and its rows are whole registers */
} tm_weaving;

/* Reorders the move's axes, or returns false, with the move unchanged, if the kernel does not suit
 * it. */
bool tm_plan_weaving(tm_weaving *plan, tm_matrix *matrix, tm_move *move);

#endif
