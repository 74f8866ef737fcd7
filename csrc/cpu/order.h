/* The order in which a CPU kernel visits a move's axes. Memory is fastest when it is read in
 * sequence, and minds scattered stores much less. */
#ifndef TM_CPU_ORDER_H
#define TM_CPU_ORDER_H

#include "core/move.h"

enum { CACHE_LINE = 64 };

typedef uint64_t tm_axis_set;

TM_INLINE bool tm_has_axis(tm_axis_set set, int axis) { return set >> axis & 1; }

/* The steps of an axis that are evenly spaced in the source. */
TM_INLINE tm_part tm_even_steps(const tm_move *move, const tm_axis *axis) {
  tm_part steps[TM_AXIS_ROOM];
  tm_list_steps(move, axis, steps);
  return *steps;
}

/* The bytes within which the move jumps about, on its way through a source with few gaps; or 0 if
 * it has no such window that fits a cache. */
int64_t tm_source_window(const tm_move *move);

/* Whether the axis outside a row reads a long way in one direction, past a short gap after each. */
bool tm_is_gapped_stream(const tm_move *move, int row_axes);

/* Puts the axes in `first` first, and returns their number. The others follow the source,
 * but for short ones that interleave in the output, which come after `piece` bytes. */
int tm_order_axes(tm_move *move, tm_axis_set first, int64_t piece);

/* The same for the axes outside a row, unless stores of less than a cache line would then scatter
 * widely. Returns whether any moved. */
bool tm_order_rows(tm_move *move, int row_axes);

#endif
