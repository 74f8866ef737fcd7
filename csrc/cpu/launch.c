/* Picks the CPU kernel and instruction set, and spreads the work over the caller's threads. */
#include <string.h>

#include "cpu/job.h"

enum {
  /* Bytes from which runs beat shuffles. Rows in two pieces broke even at 13. Where groups or
   * tables vary the shift, a pattern is scattered: 8-byte runs gave 75% and shuffles 21%. */
  LONG_RUN = 32,
  LONG_PIECE = 14,
  LONG_VARIED_RUN = 4,
  SMALL_MOVE = 2048,         /* runs up to which any table costs more than it saves */
  PARALLEL_BYTES = 96 << 10, /* output from which waking other threads pays */
  MIN_BATCHES = 16,          /* in a slide, to share it among threads */
  MAX_BATCH = 32, /* chunks; on two threads, batches of 32 ran up to twice as fast as of 1 */
  FEW_STEPS = 4,  /* an axis too short to repay finding a period's runs */
  /* Streaming took long runs from about 100% to 150%. Smaller outputs stay for their reader. */
  STREAM_BYTES = 8 << 20,
  TILE_SOURCE_BYTES = 128, /* contiguous bytes on each side of a tile; 64 to 256 were within 2% */
  TILE_OUT_BYTES = 2048
};

tm_isa tm_best_isa(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return TM_ISA_AVX512;
  if (__builtin_cpu_supports("avx2")) return TM_ISA_AVX2;
#endif
  return TM_ISA_BASELINE;
}

static const tm_cpu_kernels *kernels_for(const tm_context *context) {
#ifdef __x86_64__
  const tm_isa most = context->tuning.isa == TM_ISA_BEST ? TM_ISA_AVX512 : context->tuning.isa;
  const int64_t isa = tm_min(most, tm_best_isa());
  if (isa == TM_ISA_AVX512) return &tm_avx512_kernels;
  if (isa == TM_ISA_AVX2) return &tm_avx2_kernels;
#endif
  (void)context;
  return &tm_baseline_kernels;
}

static void spread(const tm_context *context, tm_task task, tm_cpu_job *job, int64_t items,
                   int64_t bytes) {
  const int64_t enough = context->tuning.chunk_bytes > 0 ? 0 : PARALLEL_BYTES;
  job->stream = bytes >= (context->tuning.chunk_bytes > 0 ? 0 : STREAM_BYTES);
  if (context->parallel_for && items > 1 && bytes >= enough) {
    context->parallel_for(context->user, items, task, job);
  } else {
    task(job, 0, items);
  }
}

static int64_t out_bytes(const tm_move *move) { return tm_volume(move, move->axes) * move->unit; }

/* Walks the rows along `axis`. If they are few, a second walk repeats them further out. */
static void walk_rows(tm_cpu_job *job, tm_walk *walks, const tm_move *move, int axis,
                      int64_t most) {
  job->rows = walks;
  tm_walk_init(walks, move, axis);
  if (axis + 1 >= move->axes || move->axis[axis].size > most) return;
  job->period = move->axis[axis++].size;
  for (; axis + 1 < move->axes; axis++) {
    const int64_t size = move->axis[axis].size;
    if (size > FEW_STEPS || job->period * size > most) break;
    job->period *= size;
  }
  tm_walk_init(walks + 1, move, axis);
  if (walks[1].erratic) job->period = 0;
}

void tm_cpu_runs(tm_context *context, const tm_move *move, const tm_map *map, const tm_runs *runs) {
  tm_cpu_job job = {.map = map, .runs = runs};
  tm_walk rows[2];
  walk_rows(&job, rows, move, runs->axes, TM_PERIOD_RUNS / runs->pieces);
  job.batch = 1;
  if (runs->order == TM_SLIDE) {
    memset(runs->flags, 0, (size_t)(runs->count + 1) * sizeof(uint32_t));
    const bool fits = (runs->far + 1) * runs->chunk <= TM_SLIDE_BYTES;
    job.direct = !fits && runs->near > 1;
    job.batch = tm_clamp(fits ? runs->count / MIN_BATCHES : runs->near / 2, 1, MAX_BATCH);
  }
  const tm_cpu_kernels *kernels = kernels_for(context);
  spread(context, runs->order == TM_COPY ? kernels->runs : kernels->inplace, &job,
         tm_ceil_div(runs->count, job.batch), out_bytes(move));
}

static void run_lines(tm_context *context, const tm_move *move) {
  tm_map map;
  tm_lines lines;
  tm_compile(&map, move);
  tm_plan_lines(&lines, move, 0);
  tm_cpu_job job = {
      .map = &map, .lines = &lines, .col_block = tm_chunk_target(context) / move->unit};
  tm_walk rows[2];
  for (int i = 0; i < 2; i++) tm_walk_init(&rows[i], move, lines.axes + i);
  job.rows = rows;
  context->kernels |= TM_KERNEL_RUNS;
  spread(context, kernels_for(context)->lines, &job,
         tm_ceil_div(lines.rows * lines.length, job.col_block), out_bytes(move));
}

/* Cuts `count` into the fewest blocks of at most `most`, evenly, in whole words. */
static int64_t even_block(int64_t count, int64_t most) {
  return tm_min(most, tm_round_up(tm_ceil_div(count, tm_ceil_div(count, most)), TM_WORD));
}

static void run_matrix(tm_context *context, const tm_move *move, int col_axes, tm_kernel kernel) {
  tm_map map;
  tm_compile(&map, move);
  tm_cpu_job job = {
      .map = &map, .col_count = tm_volume(move, col_axes), .arithmetic = move->arithmetic};
  job.row_count = tm_volume(move, move->axes) / job.col_count;
  tm_walk rows[TM_LEVELS];
  tm_walk cols[TM_LEVELS];
  for (int i = 0; i < TM_LEVELS; i++) {
    tm_walk_init(&cols[i], move, i);
    tm_walk_init(&rows[i], move, col_axes + i);
  }
  job.rows = rows;
  job.cols = cols;
  for (int i = 0; i < col_axes; i++) job.col_coords |= tm_affected(move, &move->axis[i]);
  if (kernel == TM_KERNEL_SLABS) {
    job.col_block = even_block(job.col_count, tm_pattern_cols(move->unit));
    job.row_block = tm_ceil_div(tm_chunk_target(context), job.col_block * move->unit);
  } else {
    const int unit = move->arithmetic ? tm_dtype_size(move->dtype[TM_SOURCE]) : move->unit;
    const int64_t area = TM_TILE_BYTES / unit;
    const int64_t height = tm_min(job.row_count, TILE_SOURCE_BYTES / unit);
    const int64_t width = tm_min(tm_min(TM_TILE_SIDE, TILE_OUT_BYTES / unit), area / height);
    job.col_block = even_block(job.col_count, width & -TM_WORD);
    job.row_block =
        even_block(job.row_count, tm_min(TM_TILE_SIDE, area / job.col_block & -TM_WORD));
  }
  const tm_cpu_kernels *kernels = kernels_for(context);
  context->kernels |= kernel;
  spread(context, kernel == TM_KERNEL_SLABS ? kernels->slabs : kernels->tiles, &job,
         tm_ceil_div(job.row_count, job.row_block) * tm_ceil_div(job.col_count, job.col_block),
         out_bytes(move));
}

/* Returns false, with the move unchanged, if neither slabs nor tiles suit it. */
static bool try_matrix(tm_context *context, tm_move *move) {
  const tm_kernel forced = context->tuning.kernel;
  int col_axes = forced == TM_KERNEL_SLABS ? 0 : tm_plan_cpu_tiles(move, forced);
  if (col_axes) {
    run_matrix(context, move, col_axes, TM_KERNEL_TILES);
    return true;
  }
  if (move->arithmetic || forced == TM_KERNEL_TILES) return false;
  tm_move rest;
  bool split = false;
  col_axes = tm_plan_cpu_slabs(move, &rest, &split, forced);
  if (col_axes) run_matrix(context, move, col_axes, TM_KERNEL_SLABS);
  if (split) {
    tm_simplify(&rest);
    tm_cpu_move(context, &rest);
  }
  return col_axes > 0;
}

void tm_cpu_move(tm_context *context, tm_move *move) {
  tm_runs runs;
  bool short_runs = tm_volume(move, move->axes) > SMALL_MOVE;
  if (!move->arithmetic) {
    tm_plan_runs(context, &runs, move);
    const int64_t enough = move->groups || move->tables ? LONG_VARIED_RUN
                           : runs.pieces > 1            ? LONG_PIECE
                                                        : LONG_RUN;
    short_runs =
        runs.line * move->unit < enough * runs.pieces && runs.rows * runs.pieces > SMALL_MOVE;
  }
  const tm_kernel forced = context->tuning.kernel;
  if ((forced ? forced != TM_KERNEL_RUNS : short_runs) && try_matrix(context, move)) return;
  if (move->arithmetic) {
    run_lines(context, move);
  } else {
    (void)tm_launch_runs(context, move, &runs); /* cannot fail on the CPU */
  }
}

void tm_cpu_interlace(tm_context *context, const tm_move *move, const tm_map *map,
                      const tm_taps *taps) {
  tm_cpu_job job = {.map = map, .taps = taps};
  tm_walk rows;
  tm_walk_init(&rows, move, taps->lines.axes);
  job.rows = &rows;
  spread(context, kernels_for(context)->interlace, &job, taps->jobs,
         taps->jobs / taps->pieces.size * out_bytes(move));
  for (int64_t pair = 0; taps->backward && pair < taps->clips * taps->groups.size; pair++) {
    const int64_t n = pair / taps->groups.size;
    const int64_t g = pair % taps->groups.size;
    const tm_split split = tm_split_offset(map, taps, n, g);
    double sum = 0;
    for (int64_t t = 0; t < taps->frames.size; t++) {
      const double product[] = {tm_sum_products(taps, pair, &split, t, 0, 0, 1),
                                tm_sum_products(taps, pair, &split, t, 1, 0, 1)};
      sum += tm_finish_frame(taps, &split, n, t, g, product);
    }
    tm_cube_store(&taps->offset_grad, n, 0, g, sum);
  }
}

void tm_cpu_sums(tm_context *context, const tm_tensor *out, const tm_tensor *image) {
  tm_cpu_job job = {.sums = out, .image = image};
  spread(context, kernels_for(context)->sums, &job, out->shape[0], tm_span(image));
}
