/* A GPU that runs nothing, so that its planners meet hostile calls under the sanitizers too. It
 * checks each plan against what a launch allows, and clears the flags as a launch would. */
#include <assert.h>
#include <string.h>

#include "core/launch.h"

static void clear_flags(const tm_waits *waits, int64_t count) {
  memset(waits->flags, 0, (size_t)count * sizeof *waits->flags);
}

tm_status tm_cuda_processors(tm_context *context, int *count) {
  (void)context;
  *count = 132;
  return TM_OK;
}

tm_status tm_cuda_gather(tm_context *context, const tm_gather *gather) {
  (void)context;
  assert(gather->count > 0 && gather->repeats > 0 && gather->axes <= TM_GATHER_AXES);
  assert(gather->chunk > 0 && gather->chunk <= (uint32_t)TM_MAX_THREADS * gather->width);
  assert(!gather->packed || (gather->count | gather->chunk) % TM_GATHER_WIDTH == 0);
  if (gather->order == TM_SLIDE) clear_flags(&gather->waits, tm_gather_chunks(gather) + 1);
  return TM_OK;
}

tm_status tm_cuda_runs(tm_context *context, const tm_map *map, const tm_runs *runs) {
  (void)context;
  assert(runs->most_runs / runs->pieces * tm_threads_per_row(runs, map->unit) < TM_MAX_THREADS);
  assert(tm_words_per_chunk(map, runs) * TM_WORD <= TM_MAX_CHUNK);
  if (runs->order == TM_SLIDE) clear_flags(&runs->waits, runs->count + 1);
  if (runs->order == TM_TEAM) clear_flags(&runs->waits, TM_TEAM_FLAGS);
  return TM_OK;
}

tm_status tm_cuda_lines(tm_context *context, const tm_map *map, const tm_lines *lines) {
  (void)context;
  (void)map;
  assert(lines->rows > 0 && lines->bundles.size * TM_BUNDLE >= lines->length);
  return TM_OK;
}

tm_status tm_cuda_tiles(tm_context *context, const tm_map *map, const tm_tiles *tiles,
                        bool arithmetic) {
  (void)context;
  (void)arithmetic;
  assert(tiles->count > 0 && map->cells <= TM_FEW_CELLS && tiles->shared_bytes <= 48 << 10);
  return TM_OK;
}

tm_status tm_cuda_interlace(tm_context *context, const tm_map *map, const tm_taps *taps) {
  (void)context;
  assert(map->cells <= TM_FEW_CELLS && (taps->jobs > 0 || taps->backward));
  return TM_OK;
}
