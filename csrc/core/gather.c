#include "core/gather.h"

#include <math.h>
#include <string.h>

#include "core/digits.h"

enum {
  THREADS = 128,       /* 1 to 3 points faster than 256 */
  TINY = 1 << 17,      /* up to so many elements, threads take one each */
  FULL_GPU = 1 << 19,  /* elements that repeating must leave */
  CHEAP_LOCATING = 31, /* instructions, as for three axes of which one is shifted */
  ARITHMETIC = 70,     /* instructions for a bundle */
  AHEAD = 1 << 20      /* bytes that are fetched; three times as many lost the gain */
};

static bool plan_coord(tm_gather *plan, const tm_move *move, int k) {
  const tm_coord *coord = &move->coord[k];
  const int place = tm_place_of_coord(move, k);
  if (coord->parts > 2 || (coord->extent | coord->period | tm_abs(coord->offset)) > TM_MAX_SUM)
    return false;
  tm_gather_coord *to = &plan->coord[place];
  *to = (tm_gather_coord){.limit = (uint32_t)tm_min(coord->limit, INT32_MAX),
                          .period = (uint32_t)coord->period,
                          .extent = (uint32_t)coord->extent};
  const tm_part *part = &move->part[coord->first_part];
  if (coord->parts > 0) to->weight[0] = (uint32_t)(part[0].stride / move->unit);
  if (coord->parts > 1) {
    to->by_part = tm_make_divider(part[0].size).small;
    to->weight[1] = (uint32_t)(part[1].stride / move->unit) - (uint32_t)part->size * to->weight[0];
  }
  plan->group[0].offset[place] = (uint32_t)coord->offset;
  for (int g = 0; g < move->groups; g++)
    plan->group[g].offset[place] = (uint32_t)move->group[g].offset[k];
  return true;
}

static void plan_axes(tm_gather *plan, const tm_digits *digits) {
  static const tm_digit none = {.size = 1};
  plan->axes = (uint32_t)digits->count;
  for (int i = 0; i < digits->count; i++) {
    const tm_digit *inner = i ? &digits->digit[i - 1] : &none;
    plan->axis[i].by_inner = tm_make_divider(inner->size).small;
    for (int s = 0; s < TM_SUMS; s++)
      plan->axis[i].weight[s] =
          (uint32_t)(digits->digit[i].stride[s] - inner->size * inner->stride[s]);
  }
}

/* Cuts a digit into at most `wanted` pieces, aligned if that costs little, and keeps the first. */
static void repeat_digit(tm_gather *plan, tm_digits *digits, tm_digit *cut, int wanted) {
  int64_t grain =
      TM_GPU_LINE / tm_alignment_up_to(cut->stride[TM_SUM_OUT] * plan->unit, TM_GPU_LINE);
  int64_t piece = tm_ceil_div(cut->size, wanted);
  while (grain > 1 && 16 * grain > piece) grain /= 2;
  piece = tm_round_up(piece, grain);
  plan->repeats = (uint32_t)tm_ceil_div(cut->size, piece);
  plan->count = (uint32_t)(plan->count / cut->size * piece);
  int64_t below = 1;
  for (tm_digit *digit = digits->digit; digit < cut; below *= digit++->size)
    digit->stride[TM_SUM_PIECE] = below;
  cut->stride[TM_SUM_PIECE] = below;
  plan->last_piece = (uint32_t)((cut->size - (plan->repeats - 1) * piece) * below);
  for (int s = 0; s <= TM_SUM_TERM; s++) plan->step[s] = (uint32_t)(piece * cut->stride[s]);
  cut->size = piece;
}

/* Readers of one sector in different blocks would each fetch it from the L2. */
static void plan_sides(tm_gather *plan, tm_digits *digits, bool tuned) {
  const tm_digit side = tm_take_sides(digits, tuned);
  plan->sides = (uint32_t)side.size;
  plan->count /= plan->sides;
  for (int s = 0; s <= TM_SUM_SOURCE; s++) plan->side_step[s] = (uint32_t)side.stride[s];
}

/* Whether every TM_GATHER_WIDTH elements are one aligned access, within one piece. */
static bool can_pack(const tm_gather *plan, const tm_digits *digits, const tm_digit *cut) {
  const tm_digit *digit = digits->digit;
  const tm_digit *end = digit + digits->count;
  int64_t bits =
      tm_address(plan->out) / plan->unit | plan->step[TM_SUM_OUT] | plan->side_step[TM_SUM_OUT];
  int64_t dense = 1;
  for (; digit < end && digit->stride[TM_SUM_OUT] == dense; dense *= digit++->size)
    if (digit == cut) bits |= dense * digit->size;
  for (; digit < end; digit++) bits |= digit->stride[TM_SUM_OUT];
  return (bits | dense) % TM_GATHER_WIDTH == 0;
}

/* A block's elements: whole slabs, and whole words if those are packed. */
static uint32_t fit_chunk(const tm_gather *plan, int64_t slab, int64_t usual) {
  int64_t grain = slab;
  while (plan->packed && grain % TM_GATHER_WIDTH) grain *= 2;
  return (uint32_t)(tm_max(1, usual / grain) * grain);
}

/* Whether a thread's elements fit a word. */
static bool is_narrow(const tm_gather *plan) { return plan->unit * TM_GATHER_WIDTH <= TM_WORD; }

/* Instructions to locate an element. */
static int locating_cost(const tm_move *move) {
  return 14 + 9 * move->axes / 2 + (4 + move->groups) * move->coords + 13 * move->tables;
}

/* An element's repeats add up to a word. Half as many are 2 to 7 points faster where a copy's
 * locating is cheap, or its reads are scattered. */
static int64_t wanted_repeats(const tm_gather *plan, const tm_move *move, double scatter) {
  if (!is_narrow(plan)) return TM_WORD / plan->unit;
  const bool cheap = plan->order == TM_COPY && locating_cost(move) <= CHEAP_LOCATING;
  return tm_max(TM_WORD / plan->unit / (cheap || scatter >= 2 ? 2 : 1), TM_GATHER_BATCH);
}

/* Shares the elements out among threads and blocks. `tuned_chunk` counts elements. */
static void plan_work(tm_gather *plan, tm_digits *digits, int64_t wanted, int64_t slab,
                      int64_t tuned_chunk) {
  if (!tuned_chunk) wanted = tm_min(wanted, plan->count / FULL_GPU);
  tm_digit *cut = NULL;
  for (; wanted > 1 && plan->repeats == 1; wanted -= TM_GATHER_BATCH) {
    cut = tm_find_repeated(digits, slab, (int)wanted, tuned_chunk);
    if (cut) repeat_digit(plan, digits, cut, (int)wanted);
  }
  const int64_t usual = (int64_t)THREADS * TM_GATHER_WIDTH;
  /* A block is whole slabs and whole words. */
  const bool fits = slab <= (slab % TM_GATHER_WIDTH ? usual / 2 : 2 * usual);
  plan->packed = is_narrow(plan) && plan->repeats > 1 && fits && can_pack(plan, digits, cut);
  /* Slabs that leave threads idle want larger blocks. */
  const int64_t threads = slab > usual / 4 ? 2 * THREADS : THREADS;
  const int64_t chunk = threads * plan->width;
  plan->chunk = fit_chunk(plan, slab, tuned_chunk ? tm_min(tuned_chunk, chunk) : chunk);
}

/* A block's loads wait for its locating, and narrow ones keep too few bytes in flight: fetching
 * ahead gains up to 3 points of the roof for words, and 7 for single bytes. But where loads
 * are scattered, or repeated with narrow stores, the L1 is busy enough; and fetches of one
 * sector queue up, which made a broadcast source six times as slow. */
static void plan_fetching(tm_gather *plan, const tm_digits *digits, double scatter, bool tuned) {
  const bool narrow_stores = plan->order == TM_COPY && plan->repeats > 1 && !plan->packed &&
                             plan->unit > 1 && is_narrow(plan);
  const bool lone = plan->unit > 1 && plan->order == TM_COPY && plan->sides == 1;
  const double most_scatter = lone ? 1.5 : plan->packed ? 4 : 2;
  if (narrow_stores || scatter > most_scatter || tm_broadcasts(digits)) return;
  const int ahead = is_narrow(plan) ? 2 * AHEAD : AHEAD;
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a plan has a unit, a repeat and a chunk
  plan->ahead = tuned ? 1 : ahead / plan->unit / plan->repeats / plan->sides / plan->chunk;
}

/* The most of what instructions, memory and scattered reads allow. Like locating_cost, the numbers
 * here and below are a fit to the sweep's times on an H100 and an H200, with each kernel forced in
 * turn. */
static double worst_cost(double instructions, double beyond_memory, double scatter) {
  return fmax(fmax(instructions, TM_FREE_COST + beyond_memory + (scatter - 1) / 3), 0.6 * scatter);
}

static double estimate_cost(const tm_gather *plan, const tm_move *move, double scatter) {
  const double instructions = ((double)locating_cost(move) / plan->repeats + 5) / plan->unit;
  const double sparse = plan->packed ? 0.1 : plan->repeats > 1 ? 0.5 : 2;
  const double narrow = sparse + 0.8 / (plan->unit * plan->unit) + (scatter - 1) / 6;
  const double held = (double)plan->chunk / plan->width * TM_GATHER_WIDTH / TM_MAX_THREADS;
  const double waiting = plan->order == TM_COPY ? 0 : held - 0.4;
  return worst_cost(instructions, waiting + (is_narrow(plan) ? narrow : 0), scatter);
}

static tm_gather_form form_of(const tm_move *move) {
  if (move->tables || move->groups || move->data[TM_FILLER])
    return move->coords == 1 ? TM_ONE_KEYED_COORD : TM_ALL_SUMS;
  return move->coords <= 2 ? (tm_gather_form)move->coords : TM_ALL_SUMS;
}

/* Lists the digits and plans the coordinates. False if the move does not fit. */
static bool start_plan(tm_gather *plan, tm_digits *digits, const tm_move *move, tm_order order) {
  if (move->coords > TM_GATHER_COORDS || move->groups > TM_GATHER_GROUPS || move->tables > 1 ||
      !tm_fills_evenly(move) || !tm_list_digits(digits, move))
    return false;
  *plan = (tm_gather){.out = move->data[TM_OUT],
                      .source = move->data[TM_SOURCE],
                      .table = move->tables ? move->table[0]->data : NULL,
                      .filler = move->data[TM_FILLER],
                      .count = (uint32_t)tm_volume(move, move->axes),
                      .last_piece = 1,
                      .repeats = 1,
                      .width = TM_GATHER_WIDTH,
                      .coords = (uint32_t)move->coords,
                      .groups = (uint32_t)move->groups,
                      .form = form_of(move),
                      .sides = 1,
                      .wide_table = move->tables && move->table[0]->dtype == TM_INT64,
                      .reverse = move->reverse,
                      .order = order,
                      .unit = move->unit};
  memcpy(plan->fill, move->fill, sizeof plan->fill);
  for (int g = 0; g < move->groups; g++) plan->group[g].end = (uint32_t)move->group[g].end;
  for (int k = 0; k < move->coords; k++)
    if (!plan_coord(plan, move, k)) return false;
  return true;
}

bool tm_plan_gather(const tm_context *context, tm_gather *plan, const tm_move *move, tm_order order,
                    int64_t slab_bytes) {
  tm_digits digits;
  const int64_t slab = tm_max(1, slab_bytes / move->unit);
  const int64_t tuned_chunk =
      context->tuning.chunk_bytes > 0 ? tm_chunk_target(context) / move->unit : 0;
  if (slab > TM_GATHER_SLAB || (tuned_chunk && slab > tuned_chunk) ||
      !start_plan(plan, &digits, move, order))
    return false;
  if (!tuned_chunk && plan->count <= TINY && slab <= THREADS) {
    plan->width = 1;
    plan->chunk = fit_chunk(plan, slab, THREADS);
    plan->cost = TM_FREE_COST;
  } else {
    const bool cached = order != TM_COPY || tm_hoist_dense_digits(&digits, tuned_chunk);
    if (order == TM_COPY) plan_sides(plan, &digits, tuned_chunk);
    const double scatter = tm_scatter(&digits);
    plan_work(plan, &digits, wanted_repeats(plan, move, scatter), slab, tuned_chunk);
    plan_fetching(plan, &digits, scatter, tuned_chunk);
    /* What the L2 cannot keep until its neighbours are read comes from memory again. */
    plan->cost = estimate_cost(plan, move, scatter) * (cached ? 1 : 2);
  }
  plan_axes(plan, &digits);
  return true;
}

bool tm_plan_places(const tm_context *context, tm_gather *plan, const tm_move *move, int repeats) {
  tm_digits digits;
  if ((move->data[TM_SCALE] && move->data[TM_BIAS]) || !start_plan(plan, &digits, move, TM_COPY))
    return false;
  const bool tuned = context->tuning.chunk_bytes > 0;
  const bool tiny = !tuned && plan->count <= TINY;
  const int wanted = tuned ? repeats : (int)tm_clamp(plan->count / TINY, 1, repeats);
  const double scatter = tm_scatter(&digits);
  tm_digit *cut = tm_find_repeated(&digits, 1, wanted, tuned);
  /* Repeats matter more than long stretches of neighbouring threads. */
  if (!cut || cut->size < wanted) cut = tm_find_repeated(&digits, 1, wanted, true);
  if (cut) repeat_digit(plan, &digits, cut, wanted);
  const double instructions =
      (double)(locating_cost(move) + ARITHMETIC) / plan->repeats / plan->unit;
  plan->cost = tiny ? TM_FREE_COST : worst_cost(instructions, 0, scatter);
  plan_axes(plan, &digits);
  return true;
}
