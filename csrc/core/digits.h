/* The order in which the gather kernel's threads count through a move: its axes, as digits. */
#ifndef TM_CORE_DIGITS_H
#define TM_CORE_DIGITS_H

#include "core/gather.h"

enum { TM_MAX_SUM = INT32_MAX / 2 }; /* so that a position and an offset add up safely */

typedef struct {
  int64_t size, stride[TM_SUMS];
  int64_t spacing; /* bytes between its steps in the source, at the least */
  bool plain;
} tm_digit;

typedef struct {
  int count, unit;
  tm_digit digit[TM_GATHER_AXES]; /* innermost first */
} tm_digits;

/* Where the plan keeps coordinate k: the one with the table comes first. */
int tm_place_of_coord(const tm_move *move, int k);

/* Lists them in the output's order. False if they are too many, or if a sum can overflow. */
bool tm_list_digits(tm_digits *digits, const tm_move *move);

/* Moves digits that step within the source's cache lines inwards, so that a line's readers run
 * together. False if they cannot. If `tuned`, small moves act as large ones. */
bool tm_hoist_dense_digits(tm_digits *digits, bool tuned);

/* Takes out a few steps that are neighbours in the source and far apart in the output, as a digit.
 * Its size is 1 if there are none. */
tm_digit tm_take_sides(tm_digits *digits, bool tuned);

/* Whether some digit reads the same elements again. */
bool tm_broadcasts(const tm_digits *digits);

/* The plain digit that gives the most repeats, up to `wanted`, and leaves whole slabs; or NULL. */
tm_digit *tm_find_repeated(tm_digits *digits, int64_t slab, int wanted, bool tuned);

/* The bytes in the cache lines that a warp reads, for each byte that it wants. */
double tm_scatter(const tm_digits *digits);

#endif
