/* What the CPU launchers hand to the kernels, which are built once per instruction set. */
#ifndef TM_CPU_JOB_H
#define TM_CPU_JOB_H

#include "core/launch.h"
#include "cpu/walk.h"

enum {
  TM_PATTERN_BYTES = 2048, /* output that one table of shuffles covers */
  TM_TILE_SIDE = 256,      /* the most rows or columns in a tile */
  TM_TILE_BYTES = 64 << 10
};

typedef struct {
  const tm_map *map;
  tm_walk rows;
  bool stream; /* the output is too large to stay in cache */

  const tm_runs *runs;
  const tm_lines *lines;
  const tm_taps *taps;

  /* Slabs and tiles see the move as a matrix whose source offset is a row's plus a column's. */
  tm_walk cols;
  unsigned col_coords;
  int64_t row_count, col_count;
  int64_t row_block, col_block; /* the size of one work item */
  bool arithmetic;
} tm_cpu_job;

/* Each takes a tm_cpu_job and a range of its work items. */
typedef struct {
  tm_task runs, lines, slabs, tiles, interlace;
} tm_cpu_kernels;

extern const tm_cpu_kernels tm_baseline_kernels, tm_avx2_kernels, tm_avx512_kernels;

/* Reorders the move's axes so that the columns are innermost, and returns how many there are, or 0
 * if the kernel cannot serve the move. Slabs may leave a remainder in `rest`, and then set `split`.
 */
int tm_plan_cpu_slabs(tm_move *move, tm_move *rest, bool *split, bool forced);
int tm_plan_cpu_tiles(tm_move *move, bool forced);

#endif
