/* Sends a move to its device, and picks its kernel on the GPU. */
#include "core/launch.h"

/* The GPU's run kernels, in instructions, for comparison with a tile's cost. */
enum {
  PER_RUN = 300,
  PER_SEAM = 250,
  PER_BYTE = 4,
  FREE_COST = 7,  /* per byte; memory hides this much */
  FEW_RUNS = 4096 /* up to here, planning tiles costs more than it saves */
};

enum { SHORT_ROW = 128, LONG_AXIS = 1 << 14 };

bool tm_has_cuda(void) {
#ifdef TM_WITH_CUDA
  return true;
#else
  return false;
#endif
}

tm_status tm_launch_runs(tm_context *context, const tm_move *move, tm_runs *runs) {
  static const tm_kernel kinds[] = {TM_KERNEL_RUNS, TM_KERNEL_HOLD, TM_KERNEL_HOLD,
                                    TM_KERNEL_SLIDE};
  tm_map map;
  tm_compile(&map, move);
  context->kernels |= kinds[runs->order];
  const int64_t most = runs->order == TM_SLIDE ? TM_MAX_SLIDE : INT32_MAX;
  for (runs->first = 0; runs->first < runs->chunks; runs->first += runs->count) {
    runs->count = tm_min(runs->chunks - runs->first, most);
    if (context->device == TM_CUDA) {
      TM_TRY(TM_ON_CUDA(context, tm_cuda_runs(context, &map, runs)));
    } else {
      tm_cpu_runs(context, move, &map, runs);
    }
  }
  return TM_OK;
}

/* Plans tiles if they beat `count` runs that each cost `per_run`. */
static bool prefer_tiles(const tm_context *context, tm_tiles *tiles, tm_map *map,
                         const tm_move *move, int64_t count, int64_t per_run) {
  const tm_kernel forced = context->tuning.kernel;
  const int64_t cost =
      PER_BYTE + per_run / tm_max(1, tm_volume(move, move->axes) * move->unit / count);
  if (forced ? forced == TM_KERNEL_RUNS : cost <= FREE_COST || count <= FEW_RUNS) return false;
  tm_compile(map, move);
  return tm_plan_tiles(context, tiles, map, move) && (forced || tiles->cost < cost);
}

static bool prefer_tiles_to_runs(const tm_context *context, tm_tiles *tiles, tm_map *map,
                                 const tm_move *move, const tm_runs *runs) {
  return prefer_tiles(context, tiles, map, move, runs->rows * runs->pieces,
                      PER_RUN + (move->unit < TM_WORD ? PER_SEAM : 0));
}

static tm_status launch_tiles(tm_context *context, const tm_move *move, const tm_map *map,
                              const tm_tiles *tiles) {
  context->kernels |= TM_KERNEL_TILES;
  return TM_ON_CUDA(context, tm_cuda_tiles(context, map, tiles, move->arithmetic));
}

tm_status tm_launch_hold(tm_context *context, tm_move *move, tm_runs *runs, int64_t slab) {
  if (context->device == TM_CPU) return tm_cpu_hold(context, move, runs, slab);
  tm_map map;
  tm_tiles tiles;
  tm_move rest;
  tm_runs rest_runs;
  bool tiled = prefer_tiles_to_runs(context, &tiles, &map, move, runs) &&
               tm_tile_in_place(&tiles, &map, move, &rest);
  if (tiled && rest.axes) {
    tm_plan_runs(context, &rest_runs, &rest);
    tiled = tm_volume(move, move->axes - 1) * move->unit >= slab &&
            tm_plan_hold(context, &rest_runs, &rest, slab);
  }
  if (!tiled) return tm_launch_runs(context, move, runs);
  context->kernels |= TM_KERNEL_HOLD;
  TM_TRY(launch_tiles(context, move, &map, &tiles));
  return rest.axes ? tm_launch_runs(context, &rest, &rest_runs) : TM_OK;
}

/* Tiles and slabs share their tables only along plain axes. Where short runs lie along one long
 * shifted axis and nothing else, two moves that each need no coordinate for it are many times
 * faster than one. Cuts `move` short and returns the second part in `rest`. */
static bool cut_long_axis(const tm_context *context, tm_move *move, tm_move *rest) {
  const int64_t long_axis = context->tuning.chunk_bytes > 0 ? TM_WORD : LONG_AXIS;
  if (move->axes == 0 || move->tables || move->groups) return false;
  const int outer = move->axes - 1;
  const tm_axis *axis = &move->axis[outer];
  if (axis->size < long_axis || !tm_has_one_cut(move, axis)) return false;
  const int64_t offset = move->coord[axis->coord].offset;
  const int64_t cut = (offset > 0 ? axis->size : 0) - offset;
  if (cut == 0 || cut == axis->size) return false;
  *rest = *move;
  tm_narrow_axis(rest, outer, cut, axis->size - cut);
  rest->coord[axis->coord].offset = offset > 0 && !move->coord[axis->coord].period ? axis->size : 0;
  tm_narrow_axis(move, outer, 0, cut);
  return true;
}

static tm_status copy_on_cuda(tm_context *context, const tm_move *move, tm_runs *runs) {
  tm_map map;
  tm_tiles tiles;
  if (prefer_tiles_to_runs(context, &tiles, &map, move, runs))
    return launch_tiles(context, move, &map, &tiles);
  return tm_launch_runs(context, move, runs);
}

static tm_status combine_on_cuda(tm_context *context, const tm_move *move) {
  tm_map map;
  tm_tiles tiles;
  tm_lines lines;
  int order[TM_AXIS_ROOM] = {0};
  tm_plan_lines(&lines, move, 0);
  tm_source_order(move, order);
  /* A line that crosses the source's rows is as good as a run per element. */
  const int64_t count = order[0] == 0 ? lines.rows : lines.rows * lines.length;
  if (prefer_tiles(context, &tiles, &map, move, count, PER_RUN))
    return launch_tiles(context, move, &map, &tiles);
  context->kernels |= TM_KERNEL_RUNS;
  tm_compile(&map, move);
  return TM_ON_CUDA(context, tm_cuda_lines(context, &map, &lines));
}

tm_status tm_launch(tm_context *context, tm_move *move) {
  if (context->device == TM_CHECK_ONLY) return TM_OK;
  const bool gpu = context->device == TM_CUDA;
  if (move->arithmetic) return gpu ? combine_on_cuda(context, move) : tm_cpu_combine(context, move);
  tm_runs runs;
  tm_move rest;
  tm_plan_runs(context, &runs, move);
  if (runs.line * move->unit >= SHORT_ROW || !cut_long_axis(context, move, &rest))
    return gpu ? copy_on_cuda(context, move, &runs) : tm_cpu_copy(context, move, &runs);
  tm_simplify(move);
  tm_simplify(&rest);
  TM_TRY(tm_launch(context, move));
  return tm_launch(context, &rest);
}

tm_status tm_run(tm_context *context, tm_move *move) {
  TM_TRY(tm_prepare(context, move));
  return tm_launch(context, move);
}
