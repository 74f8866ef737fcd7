/* The plan of the GPU's bundle kernel: a gather for moves with arithmetic, in which a thread
 * locates whole bundles. A packed bundle is neighbours along a line. Any other is one element's
 * repeats, so that neighbouring threads take neighbouring elements, however short the lines are. */
#ifndef TM_CORE_BUNDLES_H
#define TM_CORE_BUNDLES_H

#include "core/gather.h"
#include "core/lines.h"

typedef struct {
  tm_gather places;
  tm_lines lines; /* its strides lead from one element of a bundle to the next */
} tm_bundles;

/* An operand's offset in bytes, given the sums or their steps. */
TM_INLINE int64_t tm_operand_bytes(const tm_gather *plan, const uint32_t *sum, int operand) {
  return operand < TM_SCALE ? (int64_t)((uint64_t)sum[operand] * (uint32_t)plan->unit)
                            : sum[TM_SUM_TERM];
}

/* False if the move does not fit. */
bool tm_plan_bundles(const tm_context *context, tm_bundles *plan, const tm_move *move);

#endif
