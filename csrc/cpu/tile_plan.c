/* Picks the columns and the size of a tile. */
#include "cpu/matrix.h"
#include "cpu/walk.h"

enum {
  FEW_STREAMS = 9, /* slabs interleave so many up to twice as fast as tiles */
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

/* The side, in whole squares, that makes a tile of about TILE_BYTES with the `other`. */
static int64_t tile_side(const tm_matrix *matrix, int64_t count, int64_t other) {
  const int64_t square = CACHE_LINE / matrix->unit;
  const int64_t most = tm_clamp(TILE_BYTES / matrix->unit / other & -square, square, TM_TILE_SIDE);
  return tm_even_block(count, most, square);
}

/* `down` is the source's innermost axis, `reach` its contiguous bytes, and `width` the columns. */
static bool suits_tiles(const tm_move *move, const tm_axis *down, int64_t reach, int64_t width) {
  const int unit = tm_source_unit(move);
  const int64_t side = CACHE_LINE / unit;
  if (tm_volume(move, move->axes) < FEW_ELEMENTS &&
      tm_min(reach / unit, side) * tm_min(width, side) >= PARTIAL_SQUARE)
    return true;
  const tm_part steps = tm_even_steps(move, down);
  if (!tm_source_stride(move, move->axis)) return false;         /* columns repeat one element */
  if (steps.stride > tm_source_stride(move, down)) return false; /* neighbours are rows apart */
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
               tm_even_block(matrix->cols, ALIASED_ROW / matrix->unit, CACHE_LINE / matrix->unit));
  if (!move->coords) take_whole_axes(matrix, move);
  return true;
}
