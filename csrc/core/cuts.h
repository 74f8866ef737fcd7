/* Cuts a move in two along an axis. It keeps the first part, and `rest` gets the second. */
#ifndef TM_CORE_CUTS_H
#define TM_CORE_CUTS_H

#include "core/move.h"

/* The axis steps through no table or groups. */
void tm_cut_axis(tm_move *move, int axis, int64_t size, tm_move *rest);

/* Cuts where the axis's coordinate first wraps, or stops or starts to fill, so that simplifying
 * makes a long part plain. False if there is no such place. */
bool tm_cut_edge(tm_move *move, int axis, tm_move *rest);

#endif
