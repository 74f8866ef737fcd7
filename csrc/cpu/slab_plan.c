/* Picks the columns of a slab, whose pattern of shuffles every row replays. */
#include "cpu/matrix.h"

#include "core/cuts.h"
#include "core/runs.h"

enum {
  MIN_PATTERN = 256,    /* bytes of columns that outweigh the step to the next row */
  SMALL_PATTERN = 1536, /* twice as many gained up to 15 points, if all columns fit this */
  MIN_ROWS = 8,         /* rows that repay building the pattern */
  REPLAYS = 512,        /* that a small move's pattern is shortened for: 1.1 times as fast */
  PACKED_ROW = 512,     /* elements of arithmetic to aim for, */
  MIN_PACKED_ROWS = 64, /* if that leaves so many rows */
  MAX_INTERLEAVE = 16,
  SPARSE = 4,       /* times its bytes that a row in place may span */
  NEAR_BYTES = 1024 /* reading across such gaps in one pass was 1.5 times as fast as in two */
};

static int64_t volume_of(const tm_move *move, tm_axis_set set) {
  int64_t volume = 1;
  for (int i = 0; i < move->axes; i++) volume *= tm_has_axis(set, i) ? move->axis[i].size : 1;
  return volume;
}

/* How many indices of a long plain axis to take, `bytes` each: a divisor of its size that gives
 * whole cache lines, or any divisor, or else a share that leaves a remainder. */
static int64_t choose_share(int64_t size, int64_t bytes, int64_t target) {
  const int64_t least = tm_ceil_div(target, bytes);
  int64_t share = 0;
  for (int64_t n = tm_ceil_div(least, 2); n <= 4 * least; n++) {
    if (size % n) continue;
    share = n;
    if (n >= least && n * bytes % CACHE_LINE == 0) break;
  }
  return share ? share : tm_round_up(least, CACHE_LINE / tm_alignment(bytes));
}

/* The columns of a slab. Of axis `cut`, unless that is negative, they have only a share. */
typedef struct {
  tm_axis_set set;
  int cut;
  int64_t share;
} columns;

static int64_t count_of(const tm_move *move, const columns *c, tm_axis_set set) {
  return c->cut < 0 ? volume_of(move, set)
                    : volume_of(move, set) / move->axis[c->cut].size * c->share;
}

/* Adds the short axes that step by less than `near` in the source, up to `most` bytes in all. */
static void add_neighbours(const tm_move *move, columns *c, int64_t near, int64_t most) {
  const int64_t volume = tm_volume(move, move->axes);
  for (int i = 0; i < move->axes; i++) {
    const int64_t stride = tm_source_stride(move, &move->axis[i]);
    if (stride == 0 || stride >= near || move->axis[i].size > MAX_INTERLEAVE) continue;
    const tm_axis_set more = tm_close_set(move, c->set | (tm_axis_set)1 << i);
    const int64_t count = count_of(move, c, more);
    if (count * move->unit <= most && volume / count >= (int64_t)MIN_ROWS * MAX_INTERLEAVE)
      c->set = more;
  }
}

/* Takes about `target` bytes of the output's innermost axes, and those that interleave with them in
 * the source, so that its lines are read only once. */
static columns choose_columns(const tm_move *move, tm_slab_kind kind, int64_t target) {
  columns c = {.cut = -1};
  int64_t stretch = move->unit;
  int first = 0;
  for (int i = 0; kind >= TM_HELD_SLAB && i < move->axes; i++)
    if (!tm_is_plain(move, &move->axis[i])) first = i + 1;
  c.set = ((tm_axis_set)1 << first) - 1;
  stretch *= tm_volume(move, first);
  for (int i = first; i < move->axes && c.cut < 0; i++) {
    const int64_t bytes = volume_of(move, c.set) * move->unit;
    const int64_t size = move->axis[i].size;
    if (bytes >= target && (stretch >= TM_WORD || move->arithmetic)) break;
    if (tm_is_plain(move, &move->axis[i]) && size * bytes > 2 * target) {
      c.share = choose_share(size, tm_min(bytes, stretch), target);
      if (c.share < size) c.cut = i;
    }
    c.set = tm_close_set(move, c.set | (tm_axis_set)1 << i);
    stretch *= size;
  }
  if (move->arithmetic) return c; /* neighbours would make the output a packed operand too */
  add_neighbours(move, &c, CACHE_LINE, INT64_MAX);
  add_neighbours(move, &c, NEAR_BYTES, NEAR_BYTES);
  return c;
}

/* Splits off the columns' share of their cut axis. Returns whether a remainder went to `rest`. */
static bool split_share(tm_move *move, columns *c, tm_move *rest) {
  const int64_t size = move->axis[c->cut].size;
  const int64_t left = size % c->share;
  if (left) {
    *rest = *move;
    tm_narrow_axis(rest, c->cut, size - left, left);
    tm_narrow_axis(move, c->cut, 0, size - left);
  }
  tm_split_axis(move, c->cut, c->share);
  const tm_axis_set inner = ((tm_axis_set)2 << c->cut) - 1;
  c->set = (c->set & inner) | (c->set & ~inner) << 1;
  return left;
}

/* Whether a row's bytes and gaps fit the copy that is made of them, and hold no other row. */
static bool can_hold(const tm_move *move, const columns *c) {
  int64_t span = move->unit;
  int64_t filler = move->unit;
  int64_t nearest = INT64_MAX;
  for (int i = 0; i < move->axes; i++) {
    const int64_t stride = move->axis[i].stride[TM_OUT];
    const int64_t size = i == c->cut ? c->share : tm_has_axis(c->set, i) ? move->axis[i].size : 1;
    span += (size - 1) * stride;
    filler += (size - 1) * move->axis[i].stride[TM_FILLER];
    if (size < move->axis[i].size) nearest = tm_min(nearest, size * stride);
  }
  return span + filler < TM_HELD_BYTES && span <= nearest &&
         span <= SPARSE * count_of(move, c, c->set) * move->unit;
}

/* Columns that overflow one pattern take several passes over the source. */
static int64_t most_columns(const tm_move *move) {
  return tm_min(move->arithmetic ? TM_PACKED_COLS : TM_PATTERN_COLS, TM_PATTERN_BYTES / move->unit);
}

bool tm_cut_columns(const tm_context *context, tm_move *move, tm_move *rest) {
  const columns c = choose_columns(move, TM_ANY_SLAB, MIN_PATTERN / 2);
  const int64_t most = context->tuning.chunk_bytes > 0 ? tm_chunk_target(context) : INT64_MAX;
  if (count_of(move, &c, c.set) <= tm_min(most, most_columns(move))) return false;
  for (int i = move->axes - 1; i >= 0; i--)
    if (tm_has_axis(c.set, i) && tm_cut_edge(move, i, rest)) return true;
  return false;
}

static columns slab_columns(const tm_move *move, tm_slab_kind kind, bool tuned) {
  if (move->arithmetic) {
    const int64_t bytes = (int64_t)PACKED_ROW * move->unit;
    const columns c = choose_columns(move, kind, bytes);
    const int64_t count = count_of(move, &c, c.set);
    const bool repays =
        count <= most_columns(move) && tm_volume(move, move->axes) / count >= MIN_PACKED_ROWS;
    return repays ? c : choose_columns(move, kind, bytes / 4);
  }
  if (kind == TM_LEAST_SLAB) return choose_columns(move, kind, 1);
  const int64_t repaid =
      tuned ? INT64_MAX : tm_max(tm_volume(move, move->axes) * move->unit / REPLAYS, TM_WORD);
  columns c = choose_columns(move, kind, tm_min(repaid, 2L * MIN_PATTERN));
  if (count_of(move, &c, c.set) * move->unit > SMALL_PATTERN)
    c = choose_columns(move, kind, tm_min(repaid, MIN_PATTERN));
  for (int64_t target = MIN_PATTERN / 2; kind == TM_ANY_SLAB && target >= 2L * TM_WORD &&
                                         count_of(move, &c, c.set) > most_columns(move);
       target /= 2)
    c = choose_columns(move, kind, target);
  return c;
}

bool tm_plan_cpu_slabs(const tm_context *context, tm_matrix *matrix, tm_move *move,
                       tm_slab_kind kind, tm_move *rest) {
  const int64_t most = most_columns(move);
  columns c = slab_columns(move, kind, context->tuning.chunk_bytes > 0);
  const int64_t count = count_of(move, &c, c.set);
  if (!c.set || (kind != TM_ANY_SLAB && count > most)) return false;
  if (kind >= TM_HELD_SLAB && !can_hold(move, &c)) return false;
  if (!context->tuning.kernel && kind != TM_LEAST_SLAB &&
      tm_volume(move, move->axes) / count < MIN_ROWS)
    return false;

  const bool split = c.cut >= 0 && split_share(move, &c, rest);
  tm_start_matrix(matrix, move, tm_order_axes(move, c.set, TM_LEAST_PIECE));
  matrix->split = split;
  matrix->in_place = kind >= TM_HELD_SLAB;
  matrix->col_block = tm_even_block(count, most, CACHE_LINE);
  matrix->row_block = tm_ceil_div(tm_chunk_target(context), matrix->col_block * move->unit);
  return true;
}
