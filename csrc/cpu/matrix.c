/* Deals a move's axes into columns and rows for the slab and tile kernels. No coordinate may depend
 * on both, so that a table of column offsets holds for every row. */
#include <string.h>

#include "cpu/job.h"

enum {
  MIN_PATTERN = 256, /* bytes of columns that outweigh the step to the next row */
  MIN_ROWS = 8,      /* rows that repay building the pattern */
  CACHE_LINE = 64,
  MAX_INTERLEAVE = 16,
  NEAR_BYTES = 1024, /* reading across such gaps in one pass was 1.5 times as fast as in two */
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
static int64_t choose_share(int64_t size, int64_t bytes, int64_t target) {
  const int64_t least = tm_ceil_div(target, bytes);
  int64_t share = 0;
  for (int64_t n = tm_ceil_div(least, 2); n <= 4 * least; n++) {
    if (size % n) continue;
    share = n;
    if (n >= least && n * bytes % TM_WORD == 0) break;
  }
  return share ? share : tm_round_up(least, TM_WORD / tm_alignment(bytes));
}

/* The columns of a slab. Of axis `cut`, unless that is negative, they have only a share. */
typedef struct {
  axis_set set;
  int cut;
  int64_t share;
} columns;

static int64_t count_of(const tm_move *move, const columns *c, axis_set set) {
  return c->cut < 0 ? volume_of(move, set)
                    : volume_of(move, set) / move->axis[c->cut].size * c->share;
}

/* Adds the short axes that step by less than `near` in the source, up to `most` bytes in all. */
static void add_neighbours(const tm_move *move, columns *c, int64_t near, int64_t most) {
  const int64_t volume = tm_volume(move, move->axes);
  for (int i = 0; i < move->axes; i++) {
    const int64_t stride = tm_source_stride(move, &move->axis[i]);
    if (stride == 0 || stride >= near || move->axis[i].size > MAX_INTERLEAVE) continue;
    const axis_set more = close_set(move, c->set | (axis_set)1 << i);
    const int64_t count = count_of(move, c, more);
    if (count * move->unit <= most && volume / count >= (int64_t)MIN_ROWS * MAX_INTERLEAVE)
      c->set = more;
  }
}

/* Takes about `target` bytes of the output's innermost axes, and those that interleave with them in
 * the source, so that its lines are read only once. */
static columns choose_columns(const tm_move *move, int64_t target) {
  columns c = {.cut = -1};
  int64_t stretch = move->unit;
  for (int i = 0; i < move->axes && c.cut < 0; i++) {
    const int64_t bytes = volume_of(move, c.set) * move->unit;
    const int64_t size = move->axis[i].size;
    if (bytes >= target && stretch >= TM_WORD) break;
    if (tm_is_plain(move, &move->axis[i]) && size * bytes > 2 * target) {
      c.share = choose_share(size, tm_min(bytes, stretch), target);
      if (c.share < size) c.cut = i;
    }
    c.set = close_set(move, c.set | (axis_set)1 << i);
    stretch *= size;
  }
  add_neighbours(move, &c, CACHE_LINE, INT64_MAX);
  add_neighbours(move, &c, NEAR_BYTES, NEAR_BYTES);
  return c;
}

int tm_plan_cpu_slabs(tm_move *move, tm_move *rest, bool *split, bool forced) {
  /* Columns that overflow one pattern take several passes over the source. */
  columns c = choose_columns(move, MIN_PATTERN);
  for (int64_t target = MIN_PATTERN / 2;
       target >= 2L * TM_WORD && count_of(move, &c, c.set) > tm_pattern_cols(move->unit);
       target /= 2)
    c = choose_columns(move, target);
  const axis_set cols = c.set;
  const int cut = c.cut;
  if (!cols || (!forced && tm_volume(move, move->axes) / count_of(move, &c, cols) < MIN_ROWS))
    return 0;
  if (cut < 0) return reorder(move, cols, NULL);

  const int64_t whole = move->axis[cut].size / c.share * c.share;
  *split = whole < move->axis[cut].size;
  if (*split) {
    *rest = *move;
    tm_narrow_axis(rest, cut, whole, move->axis[cut].size - whole);
    tm_narrow_axis(move, cut, 0, whole);
  }
  tm_split_axis(move, cut, c.share);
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
