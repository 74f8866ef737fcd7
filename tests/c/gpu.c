/* A stand-in for the GPU, so that its planners meet hostile calls under the sanitizers too. It
 * checks each plan against what a launch allows. It also follows those of gathers, bundles,
 * squares, chains and sums; after any other plan, the result cannot be judged. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/launch.h"
#include "gpu.h"

bool gpu_left_work_undone;

static tm_status skip_work(void) {
  gpu_left_work_undone = true;
  return TM_OK;
}

static void clear_flags(const tm_waits *waits, int64_t count) {
  memset(waits->flags, 0, (size_t)count * sizeof *waits->flags);
}

tm_status tm_cuda_processors(tm_context *context, int *count) {
  (void)context;
  *count = 132;
  return TM_OK;
}

/* Adds up an element's digits and coordinates. Returns a bit for each that fills it. */
static unsigned locate(const tm_gather *plan, uint32_t index, uint32_t *sum) {
  for (uint32_t a = 0; a < plan->axes; a++) {
    index = tm_divide_small((int)index, plan->axis[a].by_inner);
    for (int s = 0; s < TM_SUMS; s++) sum[s] += index * plan->axis[a].weight[s];
  }
  unsigned filling = 0;
  for (uint32_t k = 0; k < plan->coords; k++) {
    const tm_gather_coord *coord = &plan->coord[k];
    uint32_t g = 0;
    while (g < plan->groups && plan->group[g].end <= sum[TM_SUM_KEY]) g++;
    int64_t value = (int32_t)plan->group[g].offset[k];
    if (plan->table && k == 0) {
      const int64_t shift = tm_table_entry(plan->table + sum[TM_SUM_KEY], plan->wide_table);
      value = tm_add_shift(value, shift, coord->extent, coord->period, plan->reverse);
    }
    value += sum[TM_SUM_POSITION + k];
    if (value >= coord->period) value -= coord->period;
    if (sum[TM_SUM_POSITION + k] >= coord->limit || value < 0 || value >= coord->extent)
      filling |= 1U << k;
    if (filling) continue;
    sum[TM_SUM_SOURCE] += (uint32_t)value * coord->weight[0] +
                          tm_divide_small((int)value, coord->by_part) * coord->weight[1];
  }
  return filling;
}

static void run_block(const tm_gather *plan, uint32_t block, uint32_t side, uint32_t repeat) {
  struct {
    char *to, value[TM_WORD];
  } *held = calloc(plan->chunk, sizeof *held);
  const size_t unit = (size_t)plan->unit;
  for (uint32_t i = 0; i < plan->chunk && block * plan->chunk + i < plan->count; i++) {
    uint32_t sum[TM_SUMS] = {0};
    const unsigned filling = locate(plan, block * plan->chunk + i, sum);
    if (repeat + 1 == plan->repeats && sum[TM_SUM_PIECE] >= plan->last_piece) continue;
    for (int s = 0; s <= TM_SUM_KEY; s++) sum[s] += repeat * plan->step[s];
    for (int s = 0; s <= TM_SUM_SOURCE; s++) sum[s] += side * plan->side_step[s];
    held[i].to = plan->out + sum[TM_SUM_OUT] * unit;
    if (plan->packed) assert((uintptr_t)held[i].to / unit % TM_GATHER_WIDTH == i % TM_GATHER_WIDTH);
    const char *fill = plan->filler && 2 * filling >> plan->coords
                           ? plan->filler + sum[TM_SUM_KEY] * unit
                           : (const char *)plan->fill;
    memcpy(held[i].value, !filling ? plan->source + sum[TM_SUM_SOURCE] * unit : fill, unit);
  }
  for (uint32_t i = 0; i < plan->chunk; i++)
    if (held[i].to) memcpy(held[i].to, held[i].value, unit);
  free(held);
}

tm_status tm_cuda_gather(tm_context *context, const tm_gather *gather) {
  (void)context;
  assert(gather->count > 0 && gather->repeats > 0 && gather->axes <= TM_GATHER_AXES);
  assert(gather->chunk > 0 && gather->chunk * gather->sides <= TM_MAX_THREADS * gather->width);
  assert(!gather->packed || (gather->count | gather->chunk) % TM_GATHER_WIDTH == 0);
  const uint32_t blocks = (uint32_t)tm_gather_chunks(gather);
  for (uint32_t block = 0; block < blocks; block++)
    for (uint32_t repeat = 0; repeat < gather->repeats; repeat++)
      for (uint32_t side = 0; side < gather->sides; side++) run_block(gather, block, side, repeat);
  return TM_OK;
}

tm_status tm_cuda_bundles(tm_context *context, const tm_map *map, const tm_bundles *bundles) {
  (void)context;
  const tm_gather *plan = &bundles->places;
  const bool packed = bundles->lines.packed;
  assert(map->data[TM_OUT] && map->cells == 0);
  assert(plan->repeats <= (packed ? 1 : TM_BUNDLE));
  for (uint32_t index = 0; index < plan->count; index++) {
    uint32_t sum[TM_SUMS] = {0};
    const unsigned filling = locate(plan, index, sum);
    const int64_t repeats = plan->repeats - (sum[TM_SUM_PIECE] >= plan->last_piece);
    for (int64_t e = 0; e < (packed ? TM_BUNDLE : repeats); e++) {
      char *at[TM_OPERANDS] = {NULL};
      for (int i = 0; i < (filling ? TM_SOURCE : TM_OPERANDS); i++) {
        if (!map->data[i]) continue;
        const int64_t step = bundles->lines.stride[i];
        at[i] = map->data[i] + tm_operand_bytes(plan, sum, i) + e * step;
        assert(!packed || e > 0 || !step || tm_address(at[i]) % TM_WORD == 0);
      }
      if (filling) {
        tm_store_real(at[TM_OUT], map->dtype[TM_OUT], 0);
      } else {
        tm_combine(map, at);
      }
    }
  }
  return TM_OK;
}

static void follow_chain(const tm_chains *plan, uint32_t thread) {
  const int moved = plan->moved_axes;
  const size_t unit = (size_t)plan->unit;
  tm_link link = tm_first_link(plan, moved, thread >= plan->second_share, thread);
  if (!link.links) return;
  char *at = tm_link_at(plan, moved, &link);
  assert(tm_address(at) % plan->unit == 0);
  if (plan->saving) {
    memcpy(plan->saved + thread * unit, at, unit);
    return;
  }
  char last[TM_WORD];
  const char *closing = plan->wrap ? at : (const char *)plan->fill;
  memcpy(last, plan->saved ? plan->saved + thread * unit : closing, unit);
  for (int left = link.links; left > 0; left--) {
    const bool inside = tm_follow(plan, moved, &link);
    char *next = tm_link_at(plan, moved, &link);
    memcpy(at, !inside ? (const char *)plan->fill : left > 1 ? next : last, unit);
    at = next;
  }
}

tm_status tm_cuda_chains(tm_context *context, const tm_chains *chains) {
  (void)context;
  for (uint32_t thread = 0; thread < tm_share_numbers(chains); thread++)
    follow_chain(chains, thread);
  return TM_OK;
}

tm_status tm_cuda_sums(tm_context *context, const tm_sums *sums) {
  (void)context;
  const int64_t size = tm_dtype_size(sums->dtype);
  const int threads = sums->tile * sums->lanes;
  assert(threads > 0 && threads <= TM_SUM_THREADS);
  for (int64_t share = 0; share < sums->shares; share++)
    memset(sums->out + share * sums->out_step, 0, sums->columns * sums->width * sizeof(float));
  for (int64_t i = 0; i < sums->shares * sums->tiles * threads; i++) {
    const tm_summer s = tm_summer_of(sums, (uint32_t)(i / threads), (int)(i % threads));
    for (int64_t at = s.positions.begin; at < s.positions.end; at += sums->lanes) {
      float *row = (float *)(sums->out + s.share * sums->out_step);
      const char *vector = tm_summand_at(sums, &s, at);
      assert(tm_address(vector) % sums->unit == 0);
      for (int64_t e = 0; e < sums->unit / size; e++)
        row[(s.first_column + s.column) * sums->width + e % sums->width] +=
            (float)tm_load_real(vector + e * size, sums->dtype);
    }
  }
  return TM_OK;
}

tm_status tm_cuda_runs(tm_context *context, const tm_map *map, const tm_runs *runs) {
  (void)context;
  assert(runs->most_runs / runs->pieces * tm_threads_per_row(runs, map->unit) < TM_MAX_THREADS);
  assert(tm_words_per_chunk(map, runs) * TM_WORD <= TM_MAX_CHUNK);
  if (runs->order == TM_SLIDE) clear_flags(&runs->waits, runs->count + 1);
  if (runs->order == TM_TEAM) clear_flags(&runs->waits, TM_TEAM_FLAGS);
  return skip_work();
}

tm_status tm_cuda_lines(tm_context *context, const tm_map *map, const tm_lines *lines) {
  (void)context;
  (void)map;
  assert(lines->rows > 0 && lines->bundles.size * TM_BUNDLE >= lines->length);
  return skip_work();
}

tm_status tm_cuda_squares(tm_context *context, const tm_map *map, const tm_squares *squares) {
  (void)context;
  assert(squares->count > 0 && map->cells <= TM_FEW_CELLS);
  if (squares->arithmetic) return skip_work();
  const int64_t unit = map->unit;
  for (int number = 0; number < squares->count; number++) {
    for (int64_t i = 0; i < TM_WORD / unit; i++) {
      char *row = tm_operand_at(map, TM_OUT, number) + i * squares->row_step[TM_OUT];
      for (int64_t k = 0; k < TM_WORD / unit; k++) {
        const char *col = tm_operand_at(map, TM_SOURCE, number) + k * squares->col_step;
        assert((tm_address(row) | tm_address(col)) % TM_WORD == 0);
        memcpy(row + k * unit, col + i * unit, (size_t)unit);
      }
    }
  }
  return TM_OK;
}

tm_status tm_cuda_tiles(tm_context *context, const tm_map *map, const tm_tiles *tiles,
                        bool arithmetic) {
  (void)context;
  (void)arithmetic;
  assert(tiles->count > 0 && map->cells <= TM_FEW_CELLS && tiles->shared_bytes <= 48 << 10);
  return skip_work();
}

/* Checks that a frame's slots hold each element once, in its group. */
tm_status tm_cuda_interlace(tm_context *context, const tm_map *map, const tm_taps *taps) {
  (void)context;
  const tm_slots *slots = &taps->slots;
  assert(map->cells <= TM_FEW_CELLS && slots->threads <= TM_TAP_THREADS);
  assert(slots->spells.size << slots->log_spell >= taps->frames.size);
  assert(taps->piece * taps->pieces.size >= slots->items && taps->piece % slots->threads == 0);
  const int64_t count = slots->items / slots->in_tile.size * slots->row;
  char *seen = calloc((size_t)count, 1);
  for (int64_t i = 0; i < slots->tiles.size * slots->items; i++) {
    const int64_t tile = i / slots->items;
    const tm_item item = tm_item_at(slots, i % slots->items);
    const int64_t group = tile * slots->tile + item.group;
    const tm_reach reach = tm_reach_of(slots, tile, group);
    const tm_slot slot = tm_slot_at(slots, slots->length, &reach, &item);
    const int thread = (int)(i % slots->items % slots->threads);
    assert(tm_place_by_group(slots, thread) / slots->members == item.group);
    for (int64_t e = slot.index + slot.begin; e < slot.index + slot.end; e++) {
      assert(tm_min(e % slots->row / slots->width, slots->groups) == tm_min(group, slots->groups));
      assert(!seen[e]);
      seen[e] = 1;
      for (tm_operand k = TM_OUT; k <= TM_SAVED && map->data[k]; k++) {
        const char *vector = tm_operand_at(map, k, slot.index);
        const bool loose = slots->loose && k != TM_OUT;
        const int64_t step = loose ? slots->step[k] : map->unit;
        assert(loose || tm_address(vector) % ((int64_t)slots->length * map->unit) == 0);
        assert(tm_operand_at(map, k, e) == vector + (e - slot.index) * step);
      }
    }
  }
  assert(!memchr(seen, 0, (size_t)count));
  free(seen);
  return skip_work();
}

tm_status tm_cuda_products(tm_context *context, const tm_map *map, const tm_taps *taps) {
  (void)context;
  (void)map;
  assert(taps->backward && (taps->products || !taps->jobs));
  return skip_work();
}
