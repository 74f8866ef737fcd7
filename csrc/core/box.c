#include "core/box.h"

#include "core/tiles.h"

int64_t tm_box_volume(const tm_box *b) {
  int64_t volume = 1;
  for (int i = 0; i < b->move->axes; i++) volume *= b->extent[i];
  return volume;
}

/* The place in `order` of the first axis that the box does not cover. Multiplies `reach` by the
 * extents up to and with it. */
static int frontier(const tm_box *b, const int *order, int64_t *reach) {
  int place = 0;
  for (; place < b->move->axes; place++) {
    *reach *= b->extent[order[place]];
    if (b->extent[order[place]] < b->move->axis[order[place]].size) break;
  }
  return place;
}

/* The extent of at most `most` that cuts an axis into the fewest and most even tiles, rounded so
 * that tiles start aligned. */
static int64_t even_extent(int64_t size, int64_t most) {
  if (most >= size) return size;
  const int64_t grain = most >= 4L * TM_WORD        ? TM_WORD
                        : most >= 2L * TM_TILE_GANG ? TM_TILE_GANG
                                                    : 1;
  return tm_round_up(tm_ceil_div(size, tm_ceil_div(size, most - most % grain)), grain);
}

/* Doubles the box along whichever side is shorter, then evens out the axes that it cuts. */
static void grow(tm_box *b, int64_t budget) {
  const tm_move *move = b->move;
  for (int i = 0; i < move->axes; i++) b->extent[i] = 1;
  for (;;) {
    int64_t out_reach = 1;
    int64_t source_reach = 1;
    const int out_place = frontier(b, b->out_order, &out_reach);
    const int source_place = frontier(b, b->source_order, &source_reach);
    if (out_place == move->axes) return;
    const int i = out_reach <= source_reach ? out_place : b->source_order[source_place];
    const int64_t room = budget / (tm_box_volume(b) / b->extent[i]);
    const int64_t size = move->axis[i].size;
    const int64_t wanted = size <= 3 * b->extent[i] && size <= room ? size : 2 * b->extent[i];
    if (wanted > room) break;
    b->extent[i] = wanted;
  }
  for (int i = 0; i < move->axes; i++) b->extent[i] = even_extent(move->axis[i].size, b->extent[i]);
}

int64_t tm_col_extent(const tm_box *b, int place) {
  if (place >= b->col_axes) return 1;
  return place == b->col_axes - 1 ? b->last_cols : b->extent[b->source_order[place]];
}

int64_t tm_col_count(const tm_box *b) {
  int64_t cols = 1;
  for (int place = 0; place < b->col_axes; place++) cols *= tm_col_extent(b, place);
  return cols;
}

unsigned tm_box_affected(const tm_box *b, bool by_cols) {
  unsigned mask = 0;
  for (int place = 0; place < b->move->axes; place++) {
    const int i = b->source_order[place];
    if ((by_cols ? tm_col_extent(b, place) : b->extent[i] / tm_col_extent(b, place)) > 1)
      mask |= tm_affected(b->move, &b->move->axis[i]);
  }
  return mask;
}

/* Whether every TM_TILE_GANG columns are contiguous and aligned in the source. */
static bool can_gang(const tm_box *b) {
  const tm_move *move = b->move;
  int64_t bits = tm_address(move->data[TM_SOURCE]);
  int64_t run = b->unit;
  int place = 0;
  for (bool whole = true; whole && place < b->col_axes; place++) {
    const int i = b->source_order[place];
    const tm_axis *axis = &move->axis[i];
    if (!tm_is_plain(move, axis) || axis->stride[TM_SOURCE] != run) break;
    bits |= (axis->size - b->extent[i]) * run;
    whole = tm_col_extent(b, place) == axis->size;
    run *= tm_col_extent(b, place);
  }
  for (; place < move->axes; place++) bits |= move->axis[b->source_order[place]].stride[TM_SOURCE];
  bits |= tm_part_bits(move);
  return b->unit * TM_TILE_GANG <= TM_WORD && (bits | run) % ((int64_t)b->unit * TM_TILE_GANG) == 0;
}

/* Shares a plain axis between at most `room` columns and the rows. Returns the columns' part, and
 * trims the extent to a multiple of it. */
static int64_t share_axis(int64_t *extent, int64_t size, int64_t room) {
  for (int64_t share = room; 4 * share >= 3 * room; share--)
    if (*extent % share == 0 && (share % TM_TILE_GANG == 0 || *extent % TM_TILE_GANG)) return share;
  for (;; *extent = tm_ceil_div(*extent, 2)) {
    const int64_t share = even_extent(*extent, room);
    const int64_t whole = tm_round_up(*extent, share);
    if (whole > size) continue;
    *extent = whole;
    return share;
  }
}

/* Gives the columns as many axes as `most` columns allow. A long axis is shared with the rows if
 * it is plain; any other is left to the rows if the columns can do without, or else cut short. */
static void deal_columns(tm_box *b, int64_t most) {
  int64_t cols = 1;
  b->col_axes = 0;
  for (int place = 0; place < b->move->axes && 2 * cols <= most; place++) {
    const int i = b->source_order[place];
    const int64_t size = b->move->axis[i].size;
    const int64_t room = most / cols;
    b->col_axes = place + 1;
    b->last_cols = b->extent[i];
    if (b->extent[i] <= room) {
      cols *= b->extent[i];
      continue;
    }
    if (cols >= TM_TILE_THREADS / 8 &&
        (!tm_is_plain(b->move, &b->move->axis[i]) || cols * TM_TILE_GANG >= most)) {
      b->last_cols = 1;
    } else if (tm_is_plain(b->move, &b->move->axis[i])) {
      b->last_cols = share_axis(&b->extent[i], size, room);
    } else {
      b->last_cols = b->extent[i] = even_extent(size, room);
    }
    return;
  }
}

/* Takes axes out of the rows, outermost first, until rows and columns share no coordinate. */
static void separate(tm_box *b) {
  const tm_move *move = b->move;
  while (b->col_axes > 1 && (tm_box_affected(b, true) & tm_box_affected(b, false))) {
    tm_box fewer = *b;
    fewer.last_cols = fewer.extent[fewer.source_order[--fewer.col_axes - 1]];
    if (tm_col_count(&fewer) < TM_TILE_THREADS / 8) break;
    *b = fewer;
  }
  const unsigned mask = tm_box_affected(b, true);
  for (int place = 0; place < move->axes; place++) {
    const int i = b->source_order[place];
    if (mask & tm_affected(move, &move->axis[i])) b->extent[i] = tm_col_extent(b, place);
  }
}

/* Spends what cutting the columns left of the budget on more rows. */
static void top_up(tm_box *b, int64_t budget) {
  const tm_move *move = b->move;
  const unsigned mask = tm_box_affected(b, true);
  for (int place = 0; place < move->axes && 2 * tm_box_volume(b) <= budget; place++) {
    const int i = b->source_order[place];
    const bool in_cols = place < b->col_axes - 1 || tm_col_extent(b, place) > 1;
    if (in_cols || mask & tm_affected(move, &move->axis[i])) continue;
    b->extent[i] = even_extent(move->axis[i].size, budget / (tm_box_volume(b) / b->extent[i]));
  }
}

int tm_shape_box(tm_box *b, int64_t budget) {
  grow(b, budget);
  tm_box ganged = *b;
  deal_columns(&ganged, (int64_t)TM_TILE_THREADS * TM_TILE_GANG);
  separate(&ganged);
  top_up(&ganged, budget);
  if (can_gang(&ganged)) {
    *b = ganged;
    return TM_TILE_GANG;
  }
  deal_columns(b, TM_TILE_THREADS);
  separate(b);
  top_up(b, budget);
  return 1;
}
