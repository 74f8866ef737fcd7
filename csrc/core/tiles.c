#include "core/tiles.h"

#include "core/box.h"

enum {
  TILE_BYTES = 24 << 10,
  WIDE_TILE_BYTES = 32 << 10, /* 1 to 3 points faster, but 12 slower with arithmetic */
  MIN_TILES = 512,            /* smaller tensors take smaller tiles, to fill the GPU */
  MIN_TILE_BYTES = 2 << 10,
  SHARED_BYTES = 48 << 10, /* what every GPU grants a block */
  BANK_BYTES = 4,
  BANKS = 32,
  ALL_BANKS = BANKS * BANK_BYTES
};

/* How many axes an output line spans. Every operand but the source has one stride along it. */
static int line_axes(const tm_box *b) {
  const tm_move *move = b->move;
  if (!move->arithmetic && move->axis[0].stride[TM_OUT] != move->unit) return 0;
  int64_t length = 1;
  for (int i = 0; i < move->axes; length *= b->extent[i++]) {
    for (int k = 0; k < TM_OPERANDS; k++)
      if (k != TM_SOURCE && move->axis[i].stride[k] != length * move->axis[0].stride[k]) return i;
    if (b->extent[i] < move->axis[i].size) return i + 1;
  }
  return move->axes;
}

static int64_t line_length(const tm_box *b) {
  int64_t length = 1;
  for (int i = line_axes(b) - 1; i >= 0; i--) length *= b->extent[i];
  return length;
}

static void plan_grid(tm_tiles *tiles, tm_map *map, const tm_box *b) {
  const tm_move *move = b->move;
  tiles->count = 1;
  tiles->grid.begin = map->cells;
  for (int varying = 0; varying < 2; varying++) {
    tiles->first_varying = map->cells;
    for (int i = 0; i < move->axes; i++) {
      const int64_t size = move->axis[i].size;
      if (b->extent[i] == size || tm_is_plain(move, &move->axis[i]) == varying) continue;
      tm_cell *cell = &map->cell[map->cells++];
      cell->digit.radix = tm_make_divider(tm_ceil_div(size, b->extent[i]));
      cell->digit.weight = b->extent[i] * tm_volume(move, i);
      cell->digit.last = (size - b->extent[i]) * tm_volume(move, i);
      tiles->count *= cell->digit.radix.size;
    }
  }
  tiles->grid.end = map->cells;
}

/* The shortest segment of at least `least` bytes that is whole words and ends where a digit does.
 */
static int64_t find_segment(const tm_box *b, int64_t least) {
  int64_t below = b->unit;
  for (int i = 0; i < b->move->axes; below *= b->extent[i++]) {
    const int64_t cols = i == b->source_order[b->col_axes - 1] ? b->last_cols : 1;
    const int64_t step = TM_WORD / tm_alignment(below);
    const int64_t first = tm_round_up(tm_ceil_div(least, below), step);
    /* Nothing is added to the slots of the outermost digit, so its last segment may be short. */
    const bool outermost = below * b->extent[i] == tm_box_volume(b) * b->unit;
    for (int64_t n = first; n <= tm_min(b->extent[i], 4 * first); n += step)
      if ((outermost || b->extent[i] % n == 0) &&
          (cols % n == 0 || n % cols == 0 || cols == b->extent[i]))
        return n * below;
  }
  return tm_round_up(below, TM_WORD);
}

static void plan_loads(tm_tiles *tiles, tm_map *map, const tm_box *b) {
  const int axes = b->move->axes;
  tm_part col_index[TM_AXIS_ROOM];
  tm_part col_slot[TM_AXIS_ROOM];
  tm_part row_index[TM_AXIS_ROOM];
  tm_part row_slot[TM_AXIS_ROOM];
  for (int place = 0; place < axes; place++) {
    const int i = b->source_order[place];
    const int64_t cols = tm_col_extent(b, place);
    const int64_t below = tm_volume(b->move, i);
    int64_t slot = b->unit;
    for (int inner = 0; inner < i; inner++) slot *= b->extent[inner];
    col_index[place] = (tm_part){cols, below};
    col_slot[place] = (tm_part){cols, slot};
    row_index[place] = (tm_part){b->extent[i] / cols, below * cols};
    row_slot[place] = (tm_part){b->extent[i] / cols, slot * cols};
  }
  tiles->col_index = tm_add_form(map, col_index, axes);
  tiles->col_slot = tm_add_form(map, col_slot, axes);
  tiles->row_index = tm_add_form(map, row_index, axes);
  tiles->row_slot = tm_add_form(map, row_slot, axes);
  tiles->col_coords = tm_box_affected(b, true);
  tiles->gangs = tm_make_divider(tm_col_count(b) / tiles->gang);
  tiles->rows = (int)(tm_box_volume(b) / tm_col_count(b));
  tiles->row_step = TM_TILE_THREADS / (int)tiles->gangs.size;
  tiles->row_step = (int)tm_min(tiles->row_step, tiles->rows);
  tiles->depth =
      tm_make_divider(tm_round_up(tm_ceil_div(tiles->rows, tiles->row_step), TM_TILE_ROWS));
  /* Neighbouring threads' slots are often a power of two apart: a gap that often spreads them. */
  const int64_t apart = tm_evaluate(map, tiles->col_slot, tiles->gang % tm_col_count(b));
  tiles->gap = (int)tm_max(BANK_BYTES, b->unit);
  if (apart % (2L * tiles->gap)) tiles->gap = 0;
  tiles->segment = tm_make_divider(find_segment(b, tm_max(ALL_BANKS, apart)));
}

static void plan_stores(tm_tiles *tiles, tm_map *map, const tm_box *b) {
  const tm_move *move = b->move;
  const int first = line_axes(b);
  const int64_t length = line_length(b);
  tm_part digits[TM_AXIS_ROOM];
  int64_t bits = tm_address(move->data[TM_OUT]);
  for (int i = 0; i < move->axes; i++) {
    const tm_axis *axis = &move->axis[i];
    digits[i] = (tm_part){i < first ? 1 : b->extent[i], tm_volume(move, i)};
    if (i >= first) bits |= axis->stride[TM_OUT];
    if (b->extent[i] < axis->size) bits |= (b->extent[i] | axis->size) * axis->stride[TM_OUT];
  }
  tiles->line_index = tm_add_form(map, digits, move->axes);
  tiles->line_count = (int)(tm_box_volume(b) / length);
  tiles->line_bytes = (int)length * b->unit;
  tiles->aligned = tm_alignment(bits | tiles->line_bytes) == TM_WORD;
  tiles->words =
      tm_make_divider(tm_ceil_div(tiles->line_bytes + TM_WORD - tm_alignment(bits), TM_WORD));
  if (!move->arithmetic) return;
  const int64_t whole = tm_volume(move, first);
  tm_plan_line_parts(&tiles->lines, move, first, length, length < whole ? length | whole : 0);
}

static void plan_shared_memory(tm_tiles *tiles, const tm_box *b) {
  const int64_t offset = sizeof(int64_t);
  const int64_t rows = tiles->row_step * tiles->depth.size;
  const int64_t lines = tiles->line_count * offset * (b->move->arithmetic ? TM_OPERANDS : 1);
  const int64_t bytes =
      tm_box_volume(b) * b->unit + 2L * TM_WORD; /* partial words read past the end */
  tiles->row_slots_at = (int)(rows * offset);
  tiles->lines_at = tiles->row_slots_at + (int)(rows * (int64_t)sizeof(int32_t));
  tiles->turns_at = tiles->lines_at + (int)tm_round_up(lines, TM_WORD);
  tiles->tile_at = tiles->turns_at + (int)offset * TM_TILE_TURNS * (TM_OPERANDS + 1) + TM_WORD;
  tiles->shared_bytes = tiles->tile_at + (int)(bytes + bytes / tiles->segment.size * tiles->gap);
}

/* The most words that the first warp stores to one bank of shared memory. */
static int count_conflicts(const tm_tiles *tiles, const tm_map *map) {
  int64_t last[BANKS] = {0};
  int words[BANKS] = {0};
  int most = 1;
  for (int lane = 0; lane < tm_min(BANKS, tiles->gangs.size); lane++) {
    const int64_t slot = tm_evaluate(map, tiles->col_slot, (int64_t)lane * tiles->gang);
    const int64_t word = (slot + tm_divide(slot, &tiles->segment) * tiles->gap) / BANK_BYTES;
    const int64_t bank = word % BANKS;
    words[bank] += !words[bank] || last[bank] != word;
    last[bank] = word;
    most = (int)tm_max(most, words[bank]);
  }
  return most;
}

/* Instructions per byte, roughly. They bound the kernel from about 8 on. */
static int64_t estimate_cost(const tm_tiles *tiles, const tm_map *map, const tm_box *b) {
  enum {
    PER_TURN = 60,
    PER_TABLES = 600,
    PER_LOAD = 7,
    PER_ELEMENT = 2,
    PER_WORD = 25,
    PER_PARTIAL_WORD = 70,
    PER_CONFLICT = 2,
    OTHER_ACCESSES = 3,
    LEAST_SINGLE = 9,
    LEAST_ARITHMETIC = 11
  };
  int64_t sharing = 1;
  for (int i = tiles->grid.begin; i < tiles->first_varying; i++)
    sharing *= map->cell[i].digit.radix.size;
  const int64_t thread =
      PER_TURN + PER_TABLES / sharing + tiles->depth.size * (PER_LOAD + PER_ELEMENT * tiles->gang);
  const int64_t stores =
      tiles->line_count * tiles->words.size * (tiles->aligned ? PER_WORD : PER_PARTIAL_WORD);
  /* Single loads keep too few bytes in flight, the narrower the worse. */
  const int64_t single = tiles->gang == 1 ? LEAST_SINGLE + TM_TILE_GANG / b->unit : 0;
  const int64_t banks = OTHER_ACCESSES + PER_CONFLICT * count_conflicts(tiles, map) / b->unit;
  const int64_t least = tm_max(banks, b->move->arithmetic ? LEAST_ARITHMETIC : single);
  return tm_max(least, (TM_TILE_THREADS * thread + stores) / (tm_box_volume(b) * b->unit));
}

bool tm_tile_in_place(tm_tiles *tiles, tm_map *map, const tm_move *move, tm_move *rest) {
  if (tiles->first_varying != tiles->grid.end) return false;
  rest->axes = 0;
  for (int d = tiles->grid.begin; d < tiles->grid.end; d++) {
    tm_cell *cell = &map->cell[d];
    if (cell->digit.last % cell->digit.weight == 0) continue;
    /* Only the outermost axis may be uneven. It is plain, so what it leaves is whole slabs. */
    const int outer = move->axes - 1;
    const int64_t below = tm_volume(move, outer);
    if (cell->digit.weight < below) return false;
    const int64_t whole = cell->digit.radix.size - 1;
    const int64_t done = whole * (cell->digit.weight / below);
    tiles->count = tiles->count / cell->digit.radix.size * whole;
    cell->digit.radix = tm_make_divider(whole);
    *rest = *move;
    tm_narrow_axis(rest, outer, done, move->axis[outer].size - done);
  }
  return true;
}

bool tm_plan_tiles(const tm_context *context, tm_tiles *tiles, tm_map *map, const tm_move *move) {
  /* The tile holds fill as a source element: it must be one, and must survive the arithmetic. */
  if (move->axes == 0 || !tm_fills_evenly(move)) return false;
  if (move->data[TM_SCALE] && tm_may_fill(move)) return false;

  tm_box b = {.move = move};
  b.unit = tm_source_unit(move);
  for (int i = 0; i < move->axes; i++) b.out_order[i] = i;
  tm_source_order(move, b.source_order);

  const int64_t bytes = tm_volume(move, move->axes) * b.unit;
  const int64_t wanted = context->tuning.chunk_bytes > 0
                             ? tm_clamp(context->tuning.chunk_bytes, 2L * TM_WORD, SHARED_BYTES)
                             : tm_clamp(bytes / MIN_TILES, MIN_TILE_BYTES,
                                        move->arithmetic ? TILE_BYTES : WIDE_TILE_BYTES);
  for (int64_t budget = wanted / b.unit; budget > 1; budget /= 2) {
    tiles->gang = tm_shape_box(&b, budget);
    const uint8_t cells = map->cells;
    if (cells + 6 * move->axes > TM_MAX_CELLS) return false;
    plan_grid(tiles, map, &b);
    plan_loads(tiles, map, &b);
    plan_stores(tiles, map, &b);
    plan_shared_memory(tiles, &b);
    if (map->cells > TM_FEW_CELLS || tiles->count > INT32_MAX) return false;
    if (tiles->shared_bytes <= SHARED_BYTES) {
      tiles->cost = estimate_cost(tiles, map, &b);
      return true;
    }
    map->cells = cells;
  }
  return false;
}
