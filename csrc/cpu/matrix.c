/* Deals a move's axes into columns and rows for the slab and tile kernels. No coordinate may depend
 * on both, so that a table of column offsets holds for every row. */
#include <string.h>

#include "cpu/job.h"

enum {
  MIN_PATTERN = 256, /* bytes of columns that outweigh the step to the next row */
  MIN_ROWS = 8,      /* rows that repay building the pattern */
  CACHE_LINE = 64,
  MAX_INTERLEAVE = 16,
  NEAR_BYTES = 1024, /* gaps up to this are fetched by the hardware anyway */
  /* Wide elements from fewer source lines than this gave 50-110% in slabs and 20-40% in tiles. */
  WIDE_UNIT = 8,
  MANY_STREAMS = 32
};

typedef uint64_t axis_set;

static bool has(axis_set set, int axis) { return set >> axis & 1; }

/* Adds every axis that shares a coordinate with one in the set. */
static axis_set close_set(const tm_move *move, axis_set set) {
  for (axis_set before = 0; before != set;) {
    before = set;
    unsigned coords = 0;
    for (int i = 0; i < move->axes; i++)
      if (has(set, i)) coords |= tm_affected(move, &move->axis[i]);
    for (int i = 0; i < move->axes; i++)
      if (coords & tm_affected(move, &move->axis[i])) set |= (axis_set)1 << i;
  }
  return set;
}

static int64_t volume_of(const tm_move *move, axis_set set) {
  int64_t volume = 1;
  for (int i = 0; i < move->axes; i++) volume *= has(set, i) ? move->axis[i].size : 1;
  return volume;
}

/* Puts the columns first, and the rows after them in `row_order` (NULL: as they are). */
static int reorder(tm_move *move, axis_set cols, const int *row_order) {
  tm_axis old[TM_AXIS_ROOM];
  memcpy(old, move->axis, (size_t)move->axes * sizeof *old);
  tm_axis *next = move->axis;
  for (int i = 0; i < move->axes; i++)
    if (has(cols, i)) *next++ = old[i];
  const int count = (int)(next - move->axis);
  for (int place = 0; place < move->axes; place++) {
    const int i = row_order ? row_order[place] : place;
    if (!has(cols, i)) *next++ = old[i];
  }
  return count;
}

/* How many indices of a long plain axis to take, `bytes` each: a divisor of its size that gives
 * whole words, or any divisor, or else a share that leaves a remainder. */
static int64_t choose_share(int64_t size, int64_t bytes) {
  const int64_t least = tm_ceil_div(MIN_PATTERN, bytes);
  int64_t share = 0;
  for (int64_t n = tm_ceil_div(least, 2); n <= 4 * least; n++) {
    if (size % n) continue;
    share = n;
    if (n >= least && n * bytes % TM_WORD == 0) break;
  }
  return share ? share : tm_round_up(least, TM_WORD / tm_alignment(bytes));
}

int tm_plan_cpu_slabs(tm_move *move, tm_move *rest, bool *split, bool forced) {
  axis_set cols = 0;
  int cut = -1;
  int64_t share = 0;
  int64_t stretch = move->unit;
  for (int i = 0; i < move->axes && cut < 0; i++) {
    const int64_t bytes = volume_of(move, cols) * move->unit;
    const int64_t size = move->axis[i].size;
    if (bytes >= MIN_PATTERN && stretch >= TM_WORD) break;
    if (tm_is_plain(move, &move->axis[i]) && size * bytes > 2L * MIN_PATTERN) {
      share = choose_share(size, tm_min(bytes, stretch));
      if (share < size) cut = i;
    }
    cols = close_set(move, cols | (axis_set)1 << i);
    stretch *= size;
  }
  /* Axes that interleave in the source go along, so that its lines are read only once. */
  const int64_t extra_rows = cut < 0 ? 1 : move->axis[cut].size / share;
  const int64_t volume = tm_volume(move, move->axes);
  for (int i = 0; i < move->axes; i++) {
    const int64_t stride = tm_source_stride(move, &move->axis[i]);
    const axis_set more = close_set(move, cols | (axis_set)1 << i);
    const bool fits = volume_of(move, more) / extra_rows <=
                      tm_min(TM_PATTERN_COLS, TM_PATTERN_BYTES / move->unit);
    if (stride > 0 && stride < (fits ? NEAR_BYTES : CACHE_LINE) &&
        move->axis[i].size <= MAX_INTERLEAVE &&
        volume / volume_of(move, more) * extra_rows >= (int64_t)MIN_ROWS * MAX_INTERLEAVE)
      cols = more;
  }
  if (!cols || (!forced && volume / volume_of(move, cols) * extra_rows < MIN_ROWS)) return 0;
  if (cut < 0) return reorder(move, cols, NULL);

  const int64_t whole = extra_rows * share;
  *split = whole < move->axis[cut].size;
  if (*split) {
    *rest = *move;
    tm_narrow_axis(rest, cut, whole, move->axis[cut].size - whole);
    tm_narrow_axis(move, cut, 0, whole);
  }
  tm_split_axis(move, cut, share);
  const axis_set inner = ((axis_set)2 << cut) - 1;
  return reorder(move, (cols & inner) | (cols & ~inner) << 1, NULL);
}

int tm_plan_cpu_tiles(tm_move *move, bool forced) {
  const int unit = move->arithmetic ? tm_dtype_size(move->dtype[TM_SOURCE]) : move->unit;
  int order[TM_AXIS_ROOM];
  tm_source_order(move, order);
  if (move->axes < 2 || order[0] == 0) return 0;

  /* The columns are contiguous in the output, and stop short of the source's first word. */
  axis_set inner_rows = 0;
  int64_t reach = unit;
  for (int place = 0; order[place] != 0 && reach < TM_WORD; place++) {
    if (tm_source_stride(move, &move->axis[order[place]]) != reach) break;
    reach *= move->axis[order[place]].size;
    inner_rows |= (axis_set)1 << order[place];
  }
  inner_rows |= (axis_set)1 << order[0];
  axis_set cols = 0;
  int64_t width = 1;
  for (int i = 0; i < (move->arithmetic ? 1 : move->axes) && width < TM_TILE_SIDE; i++) {
    if (has(inner_rows, i) || move->axis[i].stride[TM_OUT] != width * move->unit) break;
    if (close_set(move, (axis_set)1 << i) != (axis_set)1 << i) break;
    cols |= (axis_set)1 << i;
    width *= move->axis[i].size;
  }
  if (!cols || (move->arithmetic && !tm_is_plain(move, move->axis))) return 0;
  if (!forced && (reach < TM_WORD || width * unit < TM_WORD)) return 0;
  /* Wide elements need no shuffles, so only the cache makes a tile worth its two steps. */
  if (!forced && !move->arithmetic && unit >= WIDE_UNIT &&
      (width < MANY_STREAMS || tm_source_stride(move, move->axis) < 2L * CACHE_LINE))
    return 0;
  return reorder(move, cols, order);
}
