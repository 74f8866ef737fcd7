/* Sends a move to its device. */
#include "core/cuts.h"
#include "core/digits.h"
#include "core/gpu.h"

enum {
  SHORT_ROW = 128,
  LONG_AXIS = 1 << 14,
  FAIR_GATHER = 11 /* instructions a byte, below which a cut lost up to 20 points */
};

bool tm_has_cuda(void) {
#ifdef TM_WITH_CUDA
  return true;
#else
  return false;
#endif
}

tm_status tm_launch_runs(tm_context *context, const tm_move *move, tm_runs *runs) {
  tm_map map;
  tm_compile(&map, move);
  context->kernels |= tm_kernel_of(runs->order);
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

/* Tiles and slabs share their tables only along plain axes. Where short runs lie along one long
 * shifted axis and nothing else, two moves that each need no coordinate for it are many times
 * faster than one. So are the whole rows of a flat roll whose source has gaps. */
static bool cut_long_axis(const tm_context *context, tm_move *move, const tm_runs *runs,
                          tm_move *rest) {
  const int64_t long_axis = context->tuning.chunk_bytes > 0 ? TM_WORD : LONG_AXIS;
  const int outer = move->axes - 1;
  const bool flat_rows = outer == 0 && move->coords == 1 && move->coord->parts == 2;
  return runs->line * move->unit < SHORT_ROW && outer >= 0 && !move->groups &&
         move->axis[outer].size >= long_axis &&
         (flat_rows || tm_has_one_cut(move, &move->axis[outer])) && tm_cut_edge(move, outer, rest);
}

/* Cuts a move that has too many elements to gather, if its outermost axis is plain. */
static bool halve(const tm_context *context, tm_move *move, tm_move *rest) {
  const tm_kernel forced = context->tuning.kernel;
  const int outer = move->axes - 1;
  if (tm_volume(move, move->axes) <= TM_MAX_SUM || (forced && forced != TM_KERNEL_GATHER) ||
      !tm_is_plain(move, &move->axis[outer]))
    return false;
  tm_cut_axis(move, outer, move->axis[outer].size / 2, rest);
  return true;
}

tm_status tm_launch_parts(tm_context *context, tm_move *move, tm_move *rest) {
  tm_simplify(move);
  tm_simplify(rest);
  TM_TRY(tm_launch(context, move));
  return tm_launch(context, rest);
}

tm_status tm_launch(tm_context *context, tm_move *move) {
  if (context->device == TM_CHECK_ONLY) return TM_OK;
  const bool gpu = context->device == TM_CUDA;
  if (move->arithmetic) return gpu ? tm_gpu_combine(context, move) : tm_cpu_combine(context, move);
  tm_gather gather;
  tm_runs runs;
  tm_move rest;
  if (gpu && tm_gpu_try_gather(context, &gather, move)) return tm_launch_gather(context, &gather);
  if (gpu && halve(context, move, &rest)) return tm_launch_parts(context, move, &rest);
  tm_plan_runs(context, &runs, move);
  const bool gathers = gpu && gather.cost < FAIR_GATHER && !context->tuning.kernel;
  if (!gathers && cut_long_axis(context, move, &runs, &rest))
    return tm_launch_parts(context, move, &rest);
  return gpu ? tm_gpu_copy(context, move, &runs, &gather) : tm_cpu_copy(context, move, &runs);
}

tm_status tm_run(tm_context *context, tm_move *move) {
  TM_TRY(tm_prepare(context, move));
  return tm_launch(context, move);
}
