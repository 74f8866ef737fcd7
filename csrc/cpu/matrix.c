/* Deals a move's axes into columns and rows for the slab and tile kernels. No coordinate may depend
 * on both, so that a table of column offsets holds for every row. */
#include "cpu/matrix.h"

#include "core/cuts.h"
#include "core/runs.h"
#include "cpu/walk.h"

enum {
  MIN_PATTERN = 256,    /* bytes of columns that outweigh the step to the next row */
  SMALL_PATTERN = 1536, /* twice as many gained up to 15 points, if all columns fit this */
  MIN_ROWS = 8,         /* rows that repay building the pattern */
  REPLAYS = 512,        /* that a small move's pattern is shortened for: 1.1 times as fast */
  PACKED_ROW = 512,     /* elements of arithmetic to aim for, */
  MIN_PACKED_ROWS = 64, /* if that leaves so many rows */
  MAX_INTERLEAVE = 16,
  SPARSE = 4,        /* times its bytes that a row in place may span */
  NEAR_BYTES = 1024, /* reading across such gaps in one pass was 1.5 times as fast as in two */
  FEW_STREAMS = 9,   /* slabs interleave so many up to twice as fast as tiles */
  /* A slab takes a load for each narrow element of a word, if there are so many streams. Tiles are
   * then 1.2 to 2 times as fast, if a stripe has enough elements. */
  MANY_WINDOWS = 8,
  LEAST_STRIPE = 200,
  /* Wide elements from fewer source lines than this gave 50-110% in slabs and 20-40% in tiles. */
  WIDE_UNIT = 8,
  MANY_STREAMS = 32,
  /* So few repay no pattern: squares that hold this many were a fifth faster. */
  FEW_ELEMENTS = 4096,
  PARTIAL_SQUARE = 24,
  TILE_BYTES = 64 << 10, /* 32 to 128 KiB were within 2 points */
  /* The contiguous source of a tile's column. Long ones gained 18 points where rows are many whole
   * cache lines. Other rows, and arithmetic, gained up to 25 from being less cut up instead. */
  LONG_COLUMN = 1024,
  SHORT_COLUMN = 256,
  /* Where a large output's rows alias, wider tiles write this much of each: a third faster. */
  ALIASED_ROW = 512,
  MANY_TILES = 128
};

tm_axis_set tm_close_set(const tm_move *move, tm_axis_set set) {
  for (tm_axis_set before = 0; before != set;) {
    before = set;
    unsigned coords = 0;
    for (int i = 0; i < move->axes; i++)
      if (tm_has_axis(set, i)) coords |= tm_affected(move, &move->axis[i]);
    for (int i = 0; i < move->axes; i++)
      if (coords & tm_affected(move, &move->axis[i])) set |= (tm_axis_set)1 << i;
  }
  return set;
}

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

void tm_start_matrix(tm_matrix *matrix, const tm_move *move, int col_axes) {
  *matrix = (tm_matrix){
      .col_axes = col_axes, .unit = tm_source_unit(move), .arithmetic = move->arithmetic};
  matrix->cols = tm_volume(move, matrix->col_axes);
  matrix->rows = tm_volume(move, move->axes) / matrix->cols;
  for (int i = 0; i < matrix->col_axes; i++)
    matrix->col_coords |= tm_affected(move, &move->axis[i]);
}

/* Cuts `count` into the fewest blocks of at most `most`, evenly, in multiples of `grain`. */
static int64_t even_block(int64_t count, int64_t most, int64_t grain) {
  return tm_min(most, tm_round_up(tm_ceil_div(count, tm_ceil_div(count, most)), grain));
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
  matrix->col_block = even_block(count, most, CACHE_LINE);
  matrix->row_block = tm_ceil_div(tm_chunk_target(context), matrix->col_block * move->unit);
  return true;
}

/* The side, in whole squares, that makes a tile of about TILE_BYTES with the `other`. */
static int64_t tile_side(const tm_matrix *matrix, int64_t count, int64_t other) {
  const int64_t square = CACHE_LINE / matrix->unit;
  const int64_t most = tm_clamp(TILE_BYTES / matrix->unit / other & -square, square, TM_TILE_SIDE);
  return even_block(count, most, square);
}

/* `down` is the source's innermost axis, `reach` its contiguous bytes, and `width` the columns. */
static bool suits_tiles(const tm_move *move, const tm_axis *down, int64_t reach, int64_t width) {
  const int unit = tm_source_unit(move);
  const int64_t side = CACHE_LINE / unit;
  if (tm_volume(move, move->axes) < FEW_ELEMENTS &&
      tm_min(reach / unit, side) * tm_min(width, side) >= PARTIAL_SQUARE)
    return true;
  tm_part steps[TM_AXIS_ROOM];
  tm_list_steps(move, down, steps);
  if (!tm_source_stride(move, move->axis)) return false;          /* columns repeat one element */
  if (steps->stride > tm_source_stride(move, down)) return false; /* neighbours are rows apart */
  if (width * unit < TM_WORD) return false;
  if (move->arithmetic) return reach >= TM_WORD;
  const int64_t height = reach / unit;
  if (unit * MANY_WINDOWS <= TM_WORD)
    return height >= MANY_WINDOWS && 2 * reach > TM_WORD && width > FEW_STREAMS &&
           height * width >= LEAST_STRIPE;
  if (unit < TM_WORD && tm_min(height, width) <= FEW_STREAMS) return false;
  /* Wide elements need no shuffles, so only the cache makes a tile worth its staging. */
  return unit < WIDE_UNIT ||
         (width >= MANY_STREAMS && tm_source_stride(move, move->axis) >= 2L * CACHE_LINE);
}

/* The axes that would be a tile's columns, if any. */
static tm_axis_set tile_columns(const tm_move *move, bool forced) {
  const int unit = tm_source_unit(move);
  int order[TM_AXIS_ROOM];
  tm_source_order(move, order);
  if (move->axes < 2 || order[0] == 0) return 0;

  /* The columns are contiguous in the output, and stop short of the source's first word, or
   * of its first cache line once they fill one. */
  tm_axis_set inner_rows = 0;
  int64_t reach = unit;
  for (int place = 0; order[place] != 0; place++) {
    if (tm_source_stride(move, &move->axis[order[place]]) != reach) break;
    if (reach < TM_WORD) inner_rows |= (tm_axis_set)1 << order[place];
    reach *= move->axis[order[place]].size;
  }
  inner_rows |= (tm_axis_set)1 << order[0];
  tm_axis_set cols = 0;
  int64_t width = 1;
  for (int i = 0; i < (move->arithmetic ? 1 : move->axes) && width < TM_TILE_SIDE; i++) {
    if (tm_has_axis(inner_rows, i) || move->axis[i].stride[TM_OUT] != width * move->unit) break;
    if (tm_close_set(move, (tm_axis_set)1 << i) != (tm_axis_set)1 << i) break;
    if (width * unit >= CACHE_LINE && tm_source_stride(move, &move->axis[i]) < CACHE_LINE) break;
    cols |= (tm_axis_set)1 << i;
    width *= move->axis[i].size;
  }
  if (!cols || (move->arithmetic && !tm_is_plain(move, move->axis))) return 0;
  return forced || suits_tiles(move, &move->axis[order[0]], reach, width) ? cols : 0;
}

/* Trims tiles to whole axes and a part of the next, so that most have the same tables. */
static void take_whole_axes(tm_matrix *matrix, const tm_move *move) {
  const int most = (int)tm_min(move->axes - matrix->col_axes, TM_LEVELS) - 1;
  const tm_axis *axis = move->axis + matrix->col_axes;
  int64_t whole = 1;
  for (; matrix->tiled_axis < most && whole * axis->size <= matrix->row_block; matrix->tiled_axis++)
    whole *= axis++->size;
  matrix->row_block -= matrix->row_block % whole;
}

bool tm_plan_cpu_tiles(tm_matrix *matrix, tm_move *move, bool forced) {
  const tm_axis_set cols = tile_columns(move, forced);
  if (!cols) return false;
  tm_start_matrix(matrix, move, tm_order_axes(move, cols, TM_LEAST_PIECE));
  const int64_t row = matrix->cols * matrix->unit;
  const bool tall = !move->arithmetic && row % CACHE_LINE == 0 && row >= 2L * SHORT_COLUMN;
  const int64_t reach = tall ? LONG_COLUMN : SHORT_COLUMN;
  int64_t height = 1; /* rows that are contiguous in the source */
  for (int i = matrix->col_axes; i < move->axes; height *= move->axis[i++].size)
    if (tm_source_stride(move, &move->axis[i]) != height * matrix->unit) break;
  const bool whole = height * matrix->unit > CACHE_LINE &&
                     height <= tm_min(TM_TILE_SIDE, LONG_COLUMN / matrix->unit);
  if (!whole) height = tm_min(tm_min(matrix->rows, TM_TILE_SIDE), reach / matrix->unit);
  matrix->col_block = tile_side(matrix, matrix->cols, height);
  matrix->row_block = whole && matrix->col_block < matrix->cols
                          ? height
                          : tile_side(matrix, matrix->rows, matrix->col_block);
  if (move->axis[matrix->col_axes].stride[TM_OUT] % TM_ALIASING == 0 &&
      matrix->rows * row >= (int64_t)MANY_TILES * TILE_BYTES)
    matrix->col_block =
        tm_max(matrix->col_block,
               even_block(matrix->cols, ALIASED_ROW / matrix->unit, CACHE_LINE / matrix->unit));
  if (!move->coords) take_whole_axes(matrix, move);
  return true;
}
