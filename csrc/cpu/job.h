/* What the CPU launchers hand to the kernels, which are built once per instruction set. */
#ifndef TM_CPU_JOB_H
#define TM_CPU_JOB_H

#include "core/launch.h"
#include "cpu/walk.h"

/* Shares in the comments on tuning constants are of a plain copy's speed, on one Zen 3 core. */
enum {
  TM_PATTERN_COLS = 2048, /* the most columns, and bytes of output, in one table of shuffles */
  TM_PATTERN_BYTES = 4096,
  TM_PERIOD_RUNS = 64,               /* the most runs in a period of rows */
  TM_TILE_SIDE = 512,                /* the most rows or columns in a tile */
  TM_SLIDE_BYTES = 3 * TM_MAX_CHUNK, /* what a thread holds in place, within its stack */
  TM_TILE_BYTES = 32 << 10           /* 16 KiB gave 33%, and anything from 32 to 128 KiB 48% */
};

typedef struct {
  const tm_map *map;
  const tm_walk *rows; /* an array; for runs and lines, a second walk steps over whole periods */
  int64_t period;      /* rows in one step of that second walk, or 0 if there is none */
  bool stream;         /* the output is too large to stay in cache */

  const tm_runs *runs;
  int64_t batch; /* chunks in one work item of a slide */
  bool direct;   /* a batch reads nothing that it writes */
  const tm_lines *lines;
  const tm_taps *taps;
  const tm_tensor *sums, *image;

  /* Slabs and tiles see the move as a matrix whose source offset is a row's plus a column's. */
  const tm_walk *cols;
  unsigned col_coords;
  int64_t row_count, col_count;
  int64_t row_block, col_block; /* the size of one work item */
  bool arithmetic;
} tm_cpu_job;

/* Each takes a tm_cpu_job and a range of its work items. */
typedef struct {
  tm_task runs, inplace, lines, slabs, tiles, interlace, sums;
} tm_cpu_kernels;

extern const tm_cpu_kernels tm_baseline_kernels, tm_avx2_kernels, tm_avx512_kernels;

TM_INLINE int64_t tm_pattern_cols(int unit) {
  return tm_min(TM_PATTERN_COLS, TM_PATTERN_BYTES / unit);
}

/* Reorders the move's axes so that the columns are innermost, and returns how many there are, or 0
 * if the kernel cannot serve the move. Slabs may leave a remainder in `rest`, and then set `split`.
 */
int tm_plan_cpu_slabs(tm_move *move, tm_move *rest, bool *split, bool forced);
int tm_plan_cpu_tiles(tm_move *move, bool forced);

#endif
