/* A move compiled for kernels: a function from an element's index to its addresses. The index
 * counts through the move's axes, innermost first. Both compilers read this header, so the CPU
 * tests cover the GPU's index arithmetic. */
#ifndef TM_CORE_MAP_H
#define TM_CORE_MAP_H

#include "core/move.h"

enum { TM_SMALL_BITS = 31 };

/* Divides a number below 2^TM_SMALL_BITS with one product and one shift. */
typedef struct {
  uint32_t magic, shift; /* the shift is TM_SMALL_BITS more than the divisor's bits */
} tm_small_divider;

/* Divides any non-negative int64. */
typedef struct {
  int64_t size;
  uint64_t magic;
  tm_small_divider small;
} tm_divider;

/* A sum over the digits of a mixed-radix number, each with a weight: cells [begin, end). */
typedef struct {
  uint8_t begin, end;
} tm_form;

/* Everything of variable length shares one array, so that a launch copies only the used part. */
typedef union {
  struct {
    tm_divider radix; /* unset in a form's last digit, which takes what is left */
    int64_t weight;
    int64_t last; /* only in a grid of tiles: the most that the digit adds */
  } digit;
  struct {
    int64_t limit, offset, period, extent;
    tm_form position, parts;
    uint8_t first_table, end_table;
  } coord;
  struct {
    const char *data;
    tm_form offset;
    bool wide;
  } table;
  tm_group group;
} tm_cell;

enum {
  TM_FEW_CELLS = 60, /* enough for any ordinary move */
  TM_MAX_CELLS = 255 /* the worst one within the limits takes under 200 */
};

typedef struct {
  char *data[TM_OPERANDS];
  const char *source_begin, *source_end;
  uint32_t fill[TM_WORD / 4];
  tm_dtype dtype[TM_OPERANDS];
  int unit;
  tm_form offset[TM_OPERANDS], channel;
  uint8_t coords; /* these are the first cells */
  uint8_t first_group, groups, cells;
  bool reverse;
  tm_cell cell[TM_MAX_CELLS];
} tm_map;

#define TM_ALL_COORDS (~0U)
#define TM_FILLED INT64_C(-1) /* the source offset of an element that has no source */

TM_INLINE int64_t tm_divide(int64_t n, const tm_divider *by) {
#ifdef __CUDA_ARCH__
  const uint64_t high = __umul64hi((uint64_t)n << 1, by->magic);
#else
  const uint64_t high = (uint64_t)(((__uint128_t)((uint64_t)n << 1) * by->magic) >> 64);
#endif
  return (int64_t)(high >> (by->small.shift - TM_SMALL_BITS));
}

TM_INLINE int tm_divide_small(int n, tm_small_divider by) {
  return (int)((uint64_t)(uint32_t)n * by.magic >> by.shift % 64);
}

TM_INLINE int64_t tm_evaluate(const tm_map *map, tm_form form, int64_t n) {
  if (form.begin == form.end) return 0;
  int64_t sum = 0;
  int i = form.begin;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (; i < form.end - 1; i++) {
    const int64_t above = tm_divide(n, &map->cell[i].digit.radix);
    sum += (n - above * map->cell[i].digit.radix.size) * map->cell[i].digit.weight;
    n = above;
  }
  return sum + n * map->cell[i].digit.weight;
}

/* The cell of the group that a channel is in. */
TM_INLINE int tm_group_cell(const tm_map *map, int64_t channel) {
  int i = map->first_group;
  while (map->cell[i].group.end <= channel) i++;
  return i;
}

/* Turns a shift into an offset that is safe to add: negating a raw shift could overflow. */
TM_INLINE int64_t tm_shift_offset(int64_t shift, int64_t extent, bool wrap, bool reverse) {
  shift = wrap ? tm_modulo(shift, extent) : tm_clamp(shift, -extent, extent);
  return reverse ? shift : -shift;
}

TM_INLINE int64_t tm_table_entry(const char *entry, bool wide) {
  return wide ? *(const int64_t *)entry : *(const int32_t *)entry;
}

/* Adds a table's entry to a coordinate's offset. */
TM_INLINE int64_t tm_add_shift(int64_t offset, int64_t shift, int64_t extent, int64_t period,
                               bool reverse) {
  offset += tm_shift_offset(shift, extent, period != 0, reverse);
  return offset + (offset < 0 ? period : offset >= period ? -period : 0);
}

/* What coordinate k adds to its position at this index: within [0, period) if it wraps. */
TM_INLINE int64_t tm_coord_offset(const tm_map *map, int k, int64_t index) {
  const tm_cell *c = &map->cell[k];
  if (map->groups)
    return map->cell[tm_group_cell(map, tm_evaluate(map, map->channel, index))].group.offset[k];
  int64_t offset = c->coord.offset;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int t = c->coord.first_table; t < c->coord.end_table; t++) {
    const char *entry =
        map->cell[t].table.data + tm_evaluate(map, map->cell[t].table.offset, index);
    offset = tm_add_shift(offset, tm_table_entry(entry, map->cell[t].table.wide), c->coord.extent,
                          c->coord.period, map->reverse);
  }
  return offset;
}

/* The value of coordinate k, or TM_FILLED. */
TM_INLINE int64_t tm_coord_value(const tm_map *map, int k, int64_t index) {
  const tm_cell *c = &map->cell[k];
  const int64_t position = tm_evaluate(map, c->coord.position, index);
  int64_t value = position + tm_coord_offset(map, k, index);
  if (value >= c->coord.period) value -= c->coord.period;
  const bool inside = position < c->coord.limit && (uint64_t)value < (uint64_t)c->coord.extent;
  return inside ? value : TM_FILLED;
}

/* The part of the source offset that the coordinates in `mask` give, or TM_FILLED. */
TM_INLINE int64_t tm_coords_offset(const tm_map *map, unsigned mask, int64_t index) {
  int64_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int k = 0; k < map->coords; k++) {
    if (!(mask >> k & 1)) continue;
    const int64_t value = tm_coord_value(map, k, index);
    if (value < 0) return TM_FILLED;
    offset += tm_evaluate(map, map->cell[k].coord.parts, value);
  }
  return offset;
}

/* An element's source offset through its strides and the coordinates in `mask`, or TM_FILLED. */
TM_INLINE int64_t tm_source_offset(const tm_map *map, unsigned mask, int64_t index) {
  const int64_t offset = tm_coords_offset(map, mask, index);
  return offset < 0 ? TM_FILLED : offset + tm_evaluate(map, map->offset[TM_SOURCE], index);
}

TM_INLINE char *tm_operand_at(const tm_map *map, tm_operand operand, int64_t index) {
  return map->data[operand] + tm_evaluate(map, map->offset[operand], index);
}

/* Whether the arithmetic is done in fp64. */
TM_INLINE bool tm_is_double(const tm_map *map) {
  return map->dtype[TM_OUT] == TM_FLOAT64 || map->dtype[TM_SOURCE] == TM_FLOAT64;
}

tm_divider tm_make_divider(int64_t size);

/* Adds the form whose digits, least significant first, have these sizes and strides as weights.
 * It takes at most `count` cells. */
tm_form tm_add_form(tm_map *map, const tm_part *digits, int count);

/* Gives a map the move's operands, and no cells. */
void tm_start_map(tm_map *map, const tm_move *move);

/* Compiles a simplified move. */
void tm_compile(tm_map *map, const tm_move *move);

#endif
