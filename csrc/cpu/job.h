/* What the CPU launchers hand to the kernels, which are built once per instruction set. */
#ifndef TM_CPU_JOB_H
#define TM_CPU_JOB_H

#include "core/launch.h"
#include "cpu/dealing.h"
#include "cpu/walk.h"
#include "cpu/weaving.h"

/* Shares in the comments on tuning constants are of a plain copy's speed, on AMD Zen 3 or 5. */
enum {
  TM_AHEAD_BYTES = 8 << 10, /* that the source is fetched: 4 KiB lost 6 points, 16 gained none */
  TM_STRIP_BYTES = 4 << 10, /* of chains side by side; up to 16 KiB gave the same */
  TM_PERIOD_RUNS = 512,     /* the most runs in a period of rows, */
  TM_SHORT_PERIOD = 64      /* and in one that may repeat only a few times */
};

/* How a tower's chains are cut into work items. */
typedef struct {
  int64_t width, in_row, count;
} tm_strips;

typedef struct {
  const tm_map *map;
  const tm_walk *rows; /* an array; for runs and lines, a second walk steps over whole periods */
  int64_t period;      /* rows in one step of that second walk, or 0 if there is none */
  int64_t strand;      /* the same, if instead each step shifts those rows by its own amount */
  bool unfetched;      /* fetching ahead costs more than it saves, as in a small move */
  int64_t window;      /* for a scout, or 0 if the kernel fetches in its own order */
  bool stream;         /* the output is too large to stay in cache */

  const tm_runs *runs;
  int64_t batch; /* in one work item: the chunks of a slide, or the elements of lines */
  int64_t kept;  /* bytes that a work item of a slide stores last */
  const tm_lines *lines;
  const tm_walk *images; /* along the outermost axis, if its steps all have the same sheets */
  const tm_chains *chains;
  tm_strips strips[2];
  const tm_dealing *dealing;
  const tm_taps *taps;
  const tm_tensor *sums, *image;
  const tm_matrix *matrix;
  const tm_walk *cols;
  const tm_weaving *weaving;
} tm_cpu_job;

/* Each takes a tm_cpu_job and a range of its work items. `weave` may be NULL. */
typedef struct {
  tm_task runs, slide, lines, slabs, tiles, weave, deal, interlace, sums, chains;
  void (*loops)(const tm_move *move, int first); /* is not a task, and has one thread */
} tm_cpu_kernels;

extern const tm_cpu_kernels tm_baseline_kernels, tm_avx2_kernels, tm_avx512_kernels;

#endif
