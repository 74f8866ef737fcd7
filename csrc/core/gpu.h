/* Picks the GPU kernel for a simplified move, by estimates of its time. */
#ifndef TM_CORE_GPU_H
#define TM_CORE_GPU_H

#include "core/launch.h"

/* These three also run it. A hold sets `held` if a kernel suits, and a rehearsal does only that. */
tm_status tm_gpu_copy(tm_context *context, const tm_move *move, tm_runs *runs,
                      const tm_gather *gather);
tm_status tm_gpu_combine(tm_context *context, const tm_move *move);
tm_status tm_gpu_hold(tm_context *context, const tm_move *move, tm_runs *runs, int64_t slab,
                      bool rehearsal, bool *held);

/* Whether runs are long enough that a hold or a team of them beats a second pass. */
bool tm_gpu_suits_runs(const tm_context *context, const tm_move *move, const tm_runs *runs);

/* Plans a copy as a gather. False if another kernel might be faster; tm_gpu_copy then decides. */
bool tm_gpu_try_gather(const tm_context *context, tm_gather *gather, const tm_move *move);

/* Plans a shift in place along one axis, with a filler. False if two passes are faster. */
bool tm_gpu_try_filler(const tm_context *context, tm_gather *gather, const tm_move *move);

tm_status tm_launch_gather(tm_context *context, const tm_gather *gather);

#endif
