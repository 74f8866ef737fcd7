/* The plan of the GPU's gather kernel, where each thread finds its own elements.
 *
 * It is the move again in 32 bits and in fixed places, which takes a fraction of the map's
 * instructions and no tables, so it serves small tensors and very short runs. Narrow elements are
 * still too many to locate one by one: a plain axis is then cut into a few pieces, and a thread
 * repeats its elements in each of them. */
#ifndef TM_CORE_GATHER_H
#define TM_CORE_GATHER_H

#include "core/runs.h"

enum {
  TM_GATHER_AXES = 8,
  TM_GATHER_COORDS = 3,
  TM_GATHER_GROUPS = 8,
  TM_GATHER_SIDES = 4,
  TM_GATHER_WIDTH = 4, /* elements that a thread locates, unless the move is tiny */
  TM_GATHER_SLAB = TM_MAX_THREADS * TM_GATHER_WIDTH, /* the most elements that a block holds */
  TM_GATHER_BATCH = 4                                /* repeats that a thread has in flight */
};

/* What an element's digits add up to. Offsets count elements, but for a table's, which is in bytes.
 * The key is the offset in the table, the filler or the residual, or else the channel. The term is
 * the one in the scale or the bias, in bytes. The last counts the elements of a piece of the
 * repeated axis. */
enum {
  TM_SUM_OUT,
  TM_SUM_SOURCE,
  TM_SUM_KEY,
  TM_SUM_TERM,
  TM_SUM_POSITION,
  TM_SUM_PIECE = TM_SUM_POSITION + TM_GATHER_COORDS,
  TM_SUMS
};

/* Weights multiply the quotient that is left at their axis, and so need no remainders. They make up
 * for what the axis before took too much, modulo 2^32. */
typedef struct {
  tm_small_divider by_inner;
  uint32_t weight[TM_SUMS];
} tm_gather_axis;

typedef struct {
  uint32_t limit, period, extent;
  tm_small_divider by_part;
  uint32_t weight[2];
} tm_gather_coord;

/* The sums that a move needs. The kernel spends no instructions on the others. */
typedef enum {
  TM_NO_COORD,
  TM_ONE_COORD,
  TM_TWO_COORDS,
  TM_ONE_KEYED_COORD,
  TM_ALL_SUMS
} tm_gather_form;

typedef struct {
  char *out;
  const char *source;
  const char *table, *filler; /* at most one of them; the table shifts the first coordinate */
  uint32_t count;             /* elements in one repeat */
  uint32_t chunk;             /* of them, in a block */
  uint32_t last_piece;        /* elements in the repeated axis's last piece */
  uint32_t ahead;             /* unless 0, a block fetches the source of the one this much later */
  uint32_t step[TM_SUM_TERM + 1];
  uint32_t sides; /* sets of threads in a block, each a step further along a plain axis */
  uint32_t side_step[TM_SUM_SOURCE + 1];
  uint32_t repeats, width, axes, coords, groups;
  tm_gather_form form;
  bool packed;  /* a thread's elements are neighbours, and one aligned word of the output */
  bool follows; /* an earlier launch of the same call, and so may locate while that ends */
  bool wide_table, reverse;
  tm_order order;
  uint32_t fill[TM_WORD / 4];
  tm_gather_coord coord[TM_GATHER_COORDS];
  tm_gather_axis axis[TM_GATHER_AXES];
  struct {
    uint32_t end, offset[TM_GATHER_COORDS];
  } group[TM_GATHER_GROUPS]; /* without groups, the first has the coordinates' offsets */
  int unit;
  double cost; /* instructions per byte, roughly */
} tm_gather;

TM_INLINE int64_t tm_gather_chunks(const tm_gather *plan) {
  return tm_ceil_div(plan->count, plan->chunk);
}

/* Plans a pure move as a copy or a hold; false if it does not fit. A hold keeps every
 * `slab_bytes` within one block. */
bool tm_plan_gather(const tm_context *context, tm_gather *plan, const tm_move *move, tm_order order,
                    int64_t slab_bytes);

/* Plans only where a move's elements lie, with up to `repeats`, for a move with arithmetic. Its
 * unit must divide every offset in the output, the source and the residual. False if it does not
 * fit. */
bool tm_plan_places(const tm_context *context, tm_gather *plan, const tm_move *move, int repeats);

#endif
