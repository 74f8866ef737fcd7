/* Shares slides among CPU threads: as whole slabs, which need no waiting, or else in batches. */
#include <string.h>

#include "cpu/launch.h"

enum {
  ITEMS_PER_THREAD = 4, /* enough to even out their shares */
  THREAD_CHUNKS = 8,    /* the least that is worth a thread */
  MAX_BATCH = 256,      /* chunks */
  TUNED_KEPT = 4        /* chunks, so that small tensors reach the batches that keep none too */
};

static int64_t threads_for(const tm_context *context, int64_t chunks) {
  const int64_t threads =
      context->parallel_for ? tm_min(context->threads, chunks / THREAD_CHUNKS) : 1;
  return tm_max(1, threads);
}

tm_view_strip tm_cpu_slab_strip(const tm_context *context, const tm_view *view, int outer) {
  const int64_t chunk = tm_chunk_target(context);
  const int64_t bytes = tm_bytes_below(view, view->axes);
  const int64_t slabs = bytes / tm_bytes_below(view, outer + 1);
  const int64_t threads = threads_for(context, bytes / chunk);
  const int64_t wanted = slabs % threads ? threads * ITEMS_PER_THREAD : threads;
  const int64_t strips = tm_max(tm_ceil_div(wanted, slabs),
                                tm_ceil_div(tm_wrapped_bytes(view, outer), TM_SLIDE_BYTES - chunk));
  if (strips <= 1) return (tm_view_strip){0, view->axis[0].size};
  for (int i = outer - 1; i >= 0; i--) {
    const int64_t step = tm_bytes_below(view, i);
    const int64_t size = (view->axis[i].size / strips * step & -CACHE_LINE) / step;
    if (!view->axis[i].offset && size * step >= chunk / 2) return (tm_view_strip){i, size};
  }
  return (tm_view_strip){0};
}

void tm_cpu_slide_slabs(tm_context *context, const tm_view *view, int outer, tm_view_strip strip) {
  const tm_view_axis *cut = &view->axis[strip.axis];
  const int64_t stride = strip.size * cut->stride;
  tm_view part;
  tm_view_copy(&part, view);
  part.axis[strip.axis].size = strip.size;
  tm_move move;
  tm_view_start_move(&move, view);
  for (int i = 0; i < view->axes; i++) {
    tm_view_add_to_move(&move, view, &part.axis[i]);
    if (i == outer) tm_add_axis(&move, cut->size / strip.size, stride, stride);
  }
  tm_runs runs;
  tm_view_plan_slide(context, &runs, &move, &part, outer);
  runs.slab = tm_bytes_below(&part, outer + 1);
  tm_map map;
  tm_compile(&map, &move);
  context->kernels |= TM_KERNEL_SLIDE;
  const tm_cpu_job job = {.map = &map, .runs = &runs, .kept = tm_wrapped_bytes(&part, outer)};
  tm_cpu_run_items(context, &move, job, tm_out_bytes(&move) / runs.slab);
}

/* What a batch keeps back for the one before it, or 0 if the scratch cannot hold that for all. */
static int64_t kept_bytes(const tm_context *context, const tm_runs *runs) {
  const int64_t threads = threads_for(context, runs->chunks);
  int64_t room = TM_CPU_KEPT_BYTES / threads / runs->chunk;
  if (context->tuning.chunk_bytes > 0) room = tm_min(room, TUNED_KEPT);
  return threads > 1 && runs->waits.far <= room ? runs->waits.far * runs->chunk : 0;
}

int64_t tm_cpu_slide_scratch(const tm_context *context, const tm_runs *runs) {
  return threads_for(context, runs->chunks) * kept_bytes(context, runs);
}

void tm_cpu_runs(tm_context *context, const tm_move *move, const tm_map *map, const tm_runs *runs) {
  tm_cpu_job job = {.map = map, .runs = runs, .batch = 1};
  if (runs->order == TM_SLIDE) {
    memset(runs->waits.flags, 0, (size_t)(runs->count + 1) * sizeof(uint32_t));
    const int64_t threads = threads_for(context, runs->chunks);
    job.kept = kept_bytes(context, runs);
    job.batch = tm_ceil_div(runs->count, threads);
    /* With nothing kept, batches that run together must not read each other. */
    if (!job.kept && threads > 1)
      job.batch =
          runs->waits.near > 1 ? tm_clamp(runs->waits.near / threads, 1, MAX_BATCH) : runs->count;
  }
  tm_cpu_run_items(context, move, job, tm_ceil_div(runs->count, job.batch));
}
