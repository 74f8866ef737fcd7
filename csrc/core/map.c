#include "core/map.h"

#include <string.h>

tm_divider tm_make_divider(int64_t size) {
  const uint32_t bits = size > 1 ? 64 - (uint32_t)__builtin_clzll((uint64_t)size - 1) : 0;
  const bool exact = (size & (size - 1)) == 0;
  const uint64_t under =
      exact ? UINT64_C(1) << 63 : (uint64_t)(((__uint128_t)1 << (63 + bits)) / (uint64_t)size);
  const uint32_t small = bits > TM_SMALL_BITS ? 0 : (uint32_t)(under >> 32) + !exact;
  return (tm_divider){size, under + !exact, {small, bits + TM_SMALL_BITS}};
}

tm_form tm_add_form(tm_map *map, const tm_part *digits, int count) {
  const uint8_t begin = map->cells;
  tm_part open = {1, 0};
  for (int i = 0; i < count; i++) {
    if (digits[i].size == 1) continue;
    if (open.size == 1) {
      open = digits[i];
    } else if (open.size * open.stride == digits[i].stride) {
      open.size *= digits[i].size;
    } else {
      map->cell[map->cells].digit.radix = tm_make_divider(open.size);
      map->cell[map->cells++].digit.weight = open.stride;
      open = digits[i];
    }
  }
  if (open.stride || map->cells > begin) map->cell[map->cells++].digit.weight = open.stride;
  return (tm_form){begin, map->cells};
}

static tm_form add_stride_form(tm_map *map, const tm_move *move, int slot) {
  tm_part digits[TM_AXIS_ROOM];
  for (int i = 0; i < move->axes; i++)
    digits[i] = (tm_part){move->axis[i].size, move->axis[i].stride[slot]};
  return tm_add_form(map, digits, move->axes);
}

static void compile_coord(tm_map *map, const tm_move *move, int k) {
  const tm_coord *coord = &move->coord[k];
  tm_cell *cell = &map->cell[k];
  tm_part digits[TM_AXIS_ROOM];
  for (int i = 0; i < move->axes; i++)
    digits[i] = (tm_part){move->axis[i].size, move->axis[i].coord == k ? move->axis[i].weight : 0};
  cell->coord.limit = coord->limit;
  cell->coord.offset = coord->offset;
  cell->coord.period = coord->period;
  cell->coord.extent = coord->extent;
  cell->coord.position = tm_add_form(map, digits, move->axes);
  cell->coord.parts = tm_add_form(map, &move->part[coord->first_part], coord->parts);
  cell->coord.first_table = (uint8_t)(move->coords + coord->first_table);
  cell->coord.end_table = (uint8_t)(cell->coord.first_table + coord->tables);
}

void tm_start_map(tm_map *map, const tm_move *move) {
  memset(map, 0, offsetof(tm_map, cell));
  memcpy((void *)map->data, (const void *)move->data, sizeof map->data);
  memcpy(map->dtype, move->dtype, sizeof map->dtype);
  memcpy(map->fill, move->fill, sizeof map->fill);
  map->source_begin = move->source_begin;
  map->source_end = move->source_end;
  map->unit = move->unit;
  map->reverse = move->reverse;
}

void tm_compile(tm_map *map, const tm_move *move) {
  tm_start_map(map, move);
  map->coords = (uint8_t)move->coords;
  map->first_group = (uint8_t)(move->coords + move->tables);
  map->groups = (uint8_t)move->groups;
  map->cells = (uint8_t)(map->first_group + map->groups);

  for (int operand = 0; operand < TM_OPERANDS; operand++)
    if (move->data[operand]) map->offset[operand] = add_stride_form(map, move, operand);
  for (int k = 0; k < move->coords; k++) compile_coord(map, move, k);
  for (int t = 0; t < move->tables; t++) {
    tm_cell *cell = &map->cell[move->coords + t];
    cell->table.data = move->table[t]->data;
    cell->table.wide = move->table[t]->dtype == TM_INT64;
    cell->table.offset = add_stride_form(map, move, TM_TABLE + t);
  }
  for (int g = 0; g < move->groups; g++) map->cell[map->first_group + g].group = move->group[g];
  if (move->groups) map->channel = add_stride_form(map, move, TM_CHANNEL);
}
