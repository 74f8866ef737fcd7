#include "core/gpu.h"

#include <math.h>

/* In instructions, fitted to an H100 and an H200. */
enum {
  PER_RUN = 300,
  PER_SEAM = 250,
  PER_BYTE = 4,
  PER_HELD = 50,  /* element that runs may take in a hold, on top of twice TM_FREE_COST a byte */
  TILE_FLOOR = 9, /* tiles never quite reach the roof */
  RUNS_START = 9 << 22 /* the 2 us that runs and tiles take to fill their first tables */
};

enum {
  /* A few blocks that hold such slabs, or strips, take three times as long as a trip through the
   * scratch. */
  LONELY_SLAB = 16 << 10,
  FEW_SLABS_BYTES = 1 << 20
};

static double bytes_of(const tm_move *move) {
  return (double)tm_volume(move, move->axes) * move->unit;
}

/* The cost per byte of `count` runs. */
static double cost_of(const tm_move *move, int64_t count, int per_run) {
  return PER_BYTE + per_run * (double)count / bytes_of(move);
}

static double runs_cost(const tm_move *move, const tm_runs *runs) {
  return cost_of(move, runs->rows * runs->pieces, PER_RUN + (move->unit < TM_WORD ? PER_SEAM : 0));
}

/* A time is a cost per byte, with the start shared out. A forced kernel takes none. */
static double time_of(const tm_context *context, const tm_move *move, tm_kernel kernel,
                      double cost) {
  if (context->tuning.kernel == kernel) return isinf(cost) ? cost : 0;
  if (kernel == TM_KERNEL_GATHER) return context->tuning.kernel ? INFINITY : cost;
  /* Memory hides only half of what locating runs costs. */
  const double least =
      kernel == TM_KERNEL_TILES ? TILE_FLOOR : TM_FREE_COST + (cost - PER_BYTE) / 2;
  return fmax(cost, least) + RUNS_START / bytes_of(move);
}

static double gather_time(const tm_context *context, tm_gather *gather, const tm_move *move,
                          tm_order order, int64_t slab) {
  if (!tm_plan_gather(context, gather, move, order, slab)) gather->cost = INFINITY;
  return time_of(context, move, TM_KERNEL_GATHER, gather->cost);
}

/* Plans tiles if they beat the time `best`. */
static bool prefer_tiles(const tm_context *context, tm_tiles *tiles, tm_map *map,
                         const tm_move *move, double best) {
  if (time_of(context, move, TM_KERNEL_TILES, 0) >= best) return false;
  tm_compile(map, move);
  return tm_plan_tiles(context, tiles, map, move) &&
         time_of(context, move, TM_KERNEL_TILES, (double)tiles->cost) < best;
}

static tm_status launch_tiles(tm_context *context, const tm_move *move, const tm_map *map,
                              const tm_tiles *tiles) {
  context->kernels |= TM_KERNEL_TILES;
  return TM_ON_CUDA(context, tm_cuda_tiles(context, map, tiles, move->arithmetic));
}

static bool prefer_squares(const tm_context *context, tm_squares *squares, tm_map *map,
                           const tm_move *move) {
  const tm_kernel forced = context->tuning.kernel;
  return (!forced || forced == TM_KERNEL_SQUARES) && tm_plan_squares(squares, map, move, forced);
}

static tm_status launch_squares(tm_context *context, const tm_map *map, const tm_squares *squares) {
  context->kernels |= TM_KERNEL_SQUARES;
  return TM_ON_CUDA(context, tm_cuda_squares(context, map, squares));
}

tm_status tm_launch_gather(tm_context *context, const tm_gather *gather) {
  context->kernels |= TM_KERNEL_GATHER | (gather->order ? tm_kernel_of(gather->order) : 0);
  return TM_ON_CUDA(context, tm_cuda_gather(context, gather));
}

bool tm_gpu_try_gather(const tm_context *context, tm_gather *gather, const tm_move *move) {
  return gather_time(context, gather, move, TM_COPY, 0) <
         time_of(context, move, TM_KERNEL_RUNS, PER_BYTE);
}

tm_status tm_gpu_copy(tm_context *context, const tm_move *move, tm_runs *runs,
                      const tm_gather *gather) {
  tm_map map;
  tm_tiles tiles;
  tm_squares squares;
  if (prefer_squares(context, &squares, &map, move)) return launch_squares(context, &map, &squares);
  const double by_runs = time_of(context, move, TM_KERNEL_RUNS, runs_cost(move, runs));
  const double by_gather = time_of(context, move, TM_KERNEL_GATHER, gather->cost);
  if (prefer_tiles(context, &tiles, &map, move, fmin(by_runs, by_gather)))
    return launch_tiles(context, move, &map, &tiles);
  return by_gather < by_runs ? tm_launch_gather(context, gather)
                             : tm_launch_runs(context, move, runs);
}

static tm_status launch_bundles(tm_context *context, const tm_move *move,
                                const tm_bundles *bundles) {
  tm_map map;
  tm_start_map(&map, move);
  context->kernels |= TM_KERNEL_GATHER;
  return TM_ON_CUDA(context, tm_cuda_bundles(context, &map, bundles));
}

static double lines_time(const tm_context *context, tm_lines *lines, const tm_move *move) {
  int order[TM_AXIS_ROOM] = {0};
  tm_plan_lines(lines, move);
  tm_source_order(move, order);
  /* A line that crosses the source's rows is as good as a run per element. */
  const int64_t count = order[0] == 0 ? lines->rows : lines->rows * lines->length;
  return time_of(context, move, TM_KERNEL_RUNS, cost_of(move, count, PER_RUN));
}

tm_status tm_gpu_combine(tm_context *context, const tm_move *move) {
  tm_bundles bundles;
  const double by_bundles = tm_plan_bundles(context, &bundles, move)
                                ? time_of(context, move, TM_KERNEL_GATHER, bundles.places.cost)
                                : INFINITY;
  if (by_bundles <= TM_FREE_COST) return launch_bundles(context, move, &bundles);
  tm_map map;
  tm_tiles tiles;
  tm_squares squares;
  if (prefer_squares(context, &squares, &map, move)) return launch_squares(context, &map, &squares);
  tm_lines lines;
  const double by_lines = lines_time(context, &lines, move);
  if (prefer_tiles(context, &tiles, &map, move, fmin(by_bundles, by_lines)))
    return launch_tiles(context, move, &map, &tiles);
  if (by_bundles < by_lines) return launch_bundles(context, move, &bundles);
  context->kernels |= TM_KERNEL_RUNS;
  tm_compile(&map, move);
  return TM_ON_CUDA(context, tm_cuda_lines(context, &map, &lines));
}

bool tm_gpu_suits_runs(const tm_context *context, const tm_move *move, const tm_runs *runs) {
  if (context->tuning.kernel) return context->tuning.kernel != TM_KERNEL_GATHER;
  return runs_cost(move, runs) <= 2 * TM_FREE_COST + (double)PER_HELD / move->unit;
}

/* Readies tiles to run in place. Runs take the slabs that they leave in `rest`, if it has axes. */
static bool hold_tiles(const tm_context *context, tm_tiles *tiles, tm_map *map, const tm_move *move,
                       int64_t slab, tm_move *rest, tm_runs *rest_runs) {
  if (!tm_tile_in_place(tiles, map, move, rest)) return false;
  if (!rest->axes) return true;
  tm_plan_runs(context, rest_runs, rest);
  return tm_volume(move, move->axes - 1) * move->unit >= slab &&
         tm_plan_hold(context, rest_runs, rest, slab);
}

tm_status tm_gpu_hold(tm_context *context, const tm_move *move, tm_runs *runs, int64_t slab,
                      bool rehearsal, bool *held) {
  tm_map map;
  tm_tiles tiles;
  tm_move rest;
  tm_runs rest_runs;
  tm_gather gather;
  const bool lonely = !context->tuning.kernel && (slab > LONELY_SLAB || !runs->dense) &&
                      bytes_of(move) < FEW_SLABS_BYTES;
  const bool fits =
      !lonely && tm_gpu_suits_runs(context, move, runs) && tm_plan_hold(context, runs, move, slab);
  /* The fewer blocks fit a multiprocessor, the less of their locating is hidden. */
  const double cost = runs_cost(move, runs) * (1 + (double)runs->most_runs / TM_MAX_THREADS);
  const double by_runs = fits ? time_of(context, move, TM_KERNEL_RUNS, cost) : INFINITY;
  const double by_gather = gather_time(context, &gather, move, TM_HOLD, slab);
  const bool short_runs = cost > TM_FREE_COST || context->tuning.kernel == TM_KERNEL_TILES;
  const bool tiled = short_runs &&
                     prefer_tiles(context, &tiles, &map, move, fmin(by_runs, by_gather)) &&
                     hold_tiles(context, &tiles, &map, move, slab, &rest, &rest_runs);
  *held = tiled || fits || by_gather < by_runs;
  if (!*held || rehearsal) return TM_OK;
  if (!tiled)
    return by_gather < by_runs ? tm_launch_gather(context, &gather)
                               : tm_launch_runs(context, move, runs);
  context->kernels |= TM_KERNEL_HOLD;
  TM_TRY(launch_tiles(context, move, &map, &tiles));
  return rest.axes ? tm_launch_runs(context, &rest, &rest_runs) : TM_OK;
}

bool tm_gpu_try_filler(const tm_context *context, tm_gather *gather, const tm_move *move) {
  int axes = 1;
  while (move->axis[axes - 1].coord == TM_PLAIN) axes++;
  const int64_t slab = tm_volume(move, axes) * move->unit;
  /* A second pass would read and write at least a sector of each slab. */
  const double apart = TM_FREE_COST * (1 + 2 * TM_GPU_SECTOR / (double)slab) + 1;
  return gather_time(context, gather, move, TM_HOLD, slab) <
         time_of(context, move, TM_KERNEL_RUNS, apart);
}
