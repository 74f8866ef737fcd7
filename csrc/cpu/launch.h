/* The CPU's own launchers. Those that the core calls are in core/launch.h. */
#ifndef TM_CPU_LAUNCH_H
#define TM_CPU_LAUNCH_H

#include "cpu/job.h"

enum { TM_PARALLEL_BYTES = 96 << 10 }; /* output from which waking other threads pays */

/* The instruction set that the call runs on. */
tm_isa tm_cpu_isa(const tm_context *context);
const tm_cpu_kernels *tm_cpu_kernels_up_to(const tm_context *context, tm_isa most);

TM_INLINE int64_t tm_out_bytes(const tm_move *move) {
  return tm_volume(move, move->axes) * move->unit;
}

/* Runs `items` work items of the run kernel, given the job's map and plan. */
void tm_cpu_run_items(tm_context *context, const tm_move *move, tm_cpu_job job, int64_t items);

void tm_cpu_loops(tm_context *context, const tm_move *move, int first);
void tm_cpu_deal(tm_context *context, const tm_move *move, const tm_dealing *dealing);
void tm_cpu_lines(tm_context *context, const tm_move *move, const tm_lines *lines);
void tm_cpu_matrix(tm_context *context, const tm_move *move, tm_cpu_job job, tm_kernel kernel);

#endif
