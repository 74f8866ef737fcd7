/* Sends a move to its device, and picks its kernel on the GPU. */
#include "core/launch.h"

enum {
  LONG_RUN = 64,        /* bytes from which runs beat tiles */
  SMALL_MOVE = 16 << 10 /* elements up to which planning tiles costs more than it saves */
};

bool tm_has_cuda(void) {
#ifdef TM_WITH_CUDA
  return true;
#else
  return false;
#endif
}

tm_status tm_launch_runs(tm_context *context, const tm_move *move, tm_runs *runs) {
  static const tm_kernel kinds[] = {TM_KERNEL_RUNS, TM_KERNEL_HOLD, TM_KERNEL_SLIDE};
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

static bool wants_tiles(const tm_context *context, const tm_move *move, bool long_runs) {
  if (context->tuning.kernel) return context->tuning.kernel != TM_KERNEL_RUNS;
  return !long_runs && tm_volume(move, move->axes) > SMALL_MOVE;
}

static tm_status run_on_cuda(tm_context *context, const tm_move *move) {
  tm_map map;
  tm_runs runs;
  tm_lines lines;
  bool long_runs = false;
  if (move->arithmetic) {
    tm_plan_lines(&lines, move, 0);
    int order[TM_AXIS_ROOM] = {0};
    tm_source_order(move, order);
    long_runs = lines.axes && order[0] == 0;
  } else {
    tm_plan_runs(context, &runs, move);
    long_runs = runs.line * move->unit >= (int64_t)LONG_RUN * runs.pieces;
  }

  if (wants_tiles(context, move, long_runs)) {
    tm_tiles tiles;
    tm_compile(&map, move);
    if (tm_plan_tiles(context, &tiles, &map, move)) {
      context->kernels |= TM_KERNEL_TILES;
      return TM_ON_CUDA(context, tm_cuda_tiles(context, &map, &tiles, move->arithmetic));
    }
  }
  if (!move->arithmetic) return tm_launch_runs(context, move, &runs);
  context->kernels |= TM_KERNEL_RUNS;
  tm_compile(&map, move);
  return TM_ON_CUDA(context, tm_cuda_lines(context, &map, &lines));
}

tm_status tm_launch(tm_context *context, tm_move *move) {
  if (context->device == TM_CUDA) return run_on_cuda(context, move);
  if (context->device == TM_CPU) tm_cpu_move(context, move);
  return TM_OK;
}

tm_status tm_run(tm_context *context, tm_move *move) {
  TM_TRY(tm_prepare(context, move));
  return tm_launch(context, move);
}
