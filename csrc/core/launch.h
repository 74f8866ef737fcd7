/* What each device provides. Without CUDA, the tm_cuda_* functions are never reached. */
#ifndef TM_CORE_LAUNCH_H
#define TM_CORE_LAUNCH_H

#include "core/bundles.h"
#include "core/chains.h"
#include "core/gather.h"
#include "core/interlace.h"
#include "core/runs.h"
#include "core/squares.h"
#include "core/sums.h"
#include "core/tiles.h"
#include "core/view.h"

enum {
  TM_SLIDE_BYTES = 224 << 10, /* on a CPU thread's stack: a chunk, and what wraps in its slab */
  TM_CPU_KEPT_BYTES = 7 << 20 /* in the scratch: what all batches of a slide keep back */
};

#ifdef __cplusplus
extern "C" {
#endif

/* These two pick a kernel for a simplified move, which they use up, and run it. */
tm_status tm_cpu_copy(tm_context *context, tm_move *move, tm_runs *runs);
tm_status tm_cpu_combine(tm_context *context, tm_move *move);

/* Runs a move in place by shuffles, with a filler if it has one. False, with nothing written, if
 * its slabs are too large or its runs long. */
bool tm_cpu_try_held_slabs(tm_context *context, const tm_move *move);

void tm_cpu_runs(tm_context *context, const tm_move *move, const tm_map *map, const tm_runs *runs);
void tm_cpu_interlace(tm_context *context, const tm_move *move, const tm_map *map,
                      const tm_taps *taps);
void tm_cpu_chains(tm_context *context, const tm_chains *chains);
void tm_cpu_sums(tm_context *context, const tm_tensor *out, const tm_tensor *image);

/* The scratch that a slide takes after its flags. */
int64_t tm_cpu_slide_scratch(const tm_context *context, const tm_runs *runs);

/* Whole slabs can go to CPU threads if there are enough, and if a thread can keep what wraps along
 * `outer`. An idle axis further in is cut into strips to that end. Their size is 0 if none can. */
tm_view_strip tm_cpu_slab_strip(const tm_context *context, const tm_view *view, int outer);

/* Moves the view's whole strips that way. */
void tm_cpu_slide_slabs(tm_context *context, const tm_view *view, int outer, tm_view_strip strip);

tm_status tm_cuda_bundles(tm_context *context, const tm_map *map, const tm_bundles *bundles);
tm_status tm_cuda_chains(tm_context *context, const tm_chains *chains);
tm_status tm_cuda_gather(tm_context *context, const tm_gather *gather);
tm_status tm_cuda_processors(tm_context *context, int *count);
tm_status tm_cuda_runs(tm_context *context, const tm_map *map, const tm_runs *runs);
tm_status tm_cuda_lines(tm_context *context, const tm_map *map, const tm_lines *lines);
tm_status tm_cuda_squares(tm_context *context, const tm_map *map, const tm_squares *squares);
tm_status tm_cuda_sums(tm_context *context, const tm_sums *sums);
tm_status tm_cuda_tiles(tm_context *context, const tm_map *map, const tm_tiles *tiles,
                        bool arithmetic);
tm_status tm_cuda_interlace(tm_context *context, const tm_map *map, const tm_taps *taps);
tm_status tm_cuda_products(tm_context *context, const tm_map *map, const tm_taps *taps);

/* Runs a simplified move, which it uses up, on the context's device. */
tm_status tm_launch(tm_context *context, tm_move *move);

/* Simplifies and runs the two parts of a cut. */
tm_status tm_launch_parts(tm_context *context, tm_move *move, tm_move *rest);

/* Runs a plan of the run kernel on the context's device. */
tm_status tm_launch_runs(tm_context *context, const tm_move *move, tm_runs *runs);

#ifdef TM_WITH_CUDA
#define TM_ON_CUDA(context, call) (call)
#else
#define TM_ON_CUDA(context, call)                                                                  \
  ((void)sizeof(call), tm_fail(context, TM_DEVICE_ERROR, "this build has no CUDA kernels"))
#endif

#ifdef __cplusplus
}
#endif

#endif
