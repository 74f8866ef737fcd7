/* Picks the instruction set, and spreads a kernel's work over the caller's threads. */
#include "cpu/launch.h"

#include "cpu/periods.h"

enum {
  CACHED_BYTES = 1 << 20, /* fetching ahead made a smaller move up to 1.5 times as slow */
  /* While the output and the source fit the last cache, plain stores are up to 30 points faster,
   * and leave the output there for its reader. Beyond that, streaming is a quarter faster. The
   * scattered lines of tiles and deals gain 20 points from it sooner. */
  STREAM_BYTES = 12 << 20,
  SCATTERED_STREAM_BYTES = 8 << 20,
  WIDEST_LANES = 16 /* floats in a register of AVX-512 */
};

tm_isa tm_best_isa(void) {
#ifdef __x86_64__
  /* Processors whose AVX-512 lacks byte permutes take the AVX2 kernels. */
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vl"))
    return TM_ISA_AVX512;
  if (__builtin_cpu_supports("avx2")) return TM_ISA_AVX2;
#endif
  return TM_ISA_BASELINE;
}

tm_isa tm_cpu_isa(const tm_context *context) {
  const tm_isa most = context->tuning.isa == TM_ISA_BEST ? TM_ISA_AVX512 : context->tuning.isa;
  return (tm_isa)tm_min(most, tm_best_isa());
}

const tm_cpu_kernels *tm_cpu_kernels_up_to(const tm_context *context, tm_isa most) {
  switch (tm_min(tm_cpu_isa(context), most)) {
#ifdef __x86_64__
  case TM_ISA_AVX512:
    return &tm_avx512_kernels;
  case TM_ISA_AVX2:
    return &tm_avx2_kernels;
#endif
  default:
    return &tm_baseline_kernels;
  }
}

static const tm_cpu_kernels *kernels_for(const tm_context *context) {
  return tm_cpu_kernels_up_to(context, TM_ISA_AVX512);
}

static bool is_cached(const tm_context *context, const tm_move *move, int64_t limit) {
  return context->tuning.chunk_bytes <= 0 && tm_out_bytes(move) < limit;
}

/* Sets how the job fetches its source. The hardware foresees little of a slide downwards. */
static void plan_fetching(const tm_context *context, tm_cpu_job *job, const tm_move *move) {
  const bool descending = job->runs && job->runs->waits.descending;
  job->unfetched = is_cached(context, move, descending ? CACHED_BYTES / 8 : CACHED_BYTES);
  /* The hardware is a tenth faster on its own there. */
  job->unfetched |= job->runs && job->runs->order == TM_COPY && job->runs->pieces == 1 &&
                    tm_is_gapped_stream(move, job->runs->axes);
  job->window = job->unfetched ? 0 : tm_source_window(move);
  if (job->window && descending) job->window += job->runs->chunk;
}

static void spread(const tm_context *context, tm_task task, tm_cpu_job *job, int64_t items,
                   int64_t bytes) {
  const bool tuned = context->tuning.chunk_bytes > 0; /* small tensors then act as huge ones */
  const bool scattered = task == kernels_for(context)->tiles || job->dealing;
  job->stream = tuned || bytes >= (scattered ? SCATTERED_STREAM_BYTES : STREAM_BYTES);
  if (context->parallel_for && items > 1 && (tuned || bytes >= TM_PARALLEL_BYTES)) {
    context->parallel_for(context->user, items, task, job);
  } else {
    task(job, 0, items);
  }
}

void tm_cpu_run_items(tm_context *context, const tm_move *move, tm_cpu_job job, int64_t items) {
  const tm_runs *runs = job.runs;
  tm_walk rows[2];
  tm_walk_rows(&job, rows, move);
  plan_fetching(context, &job, move);
  const tm_cpu_kernels *kernels = kernels_for(context);
  spread(context, runs->order == TM_SLIDE ? kernels->slide : kernels->runs, &job, items,
         tm_out_bytes(move));
}

void tm_cpu_loops(tm_context *context, const tm_move *move, int first) {
  context->kernels |= TM_KERNEL_LOOPS;
  kernels_for(context)->loops(move, first);
}

void tm_cpu_deal(tm_context *context, const tm_move *move, const tm_dealing *dealing) {
  tm_map map;
  tm_compile(&map, move);
  tm_cpu_job job = {
      .map = &map, .dealing = dealing, .unfetched = is_cached(context, move, CACHED_BYTES)};
  context->kernels |= TM_KERNEL_DEAL;
  spread(context, kernels_for(context)->deal, &job, tm_volume(move, move->axes) / dealing->pixel,
         tm_out_bytes(move));
}

void tm_cpu_lines(tm_context *context, const tm_move *move, const tm_lines *lines) {
  tm_map map;
  tm_compile(&map, move);
  tm_walk rows[2];
  for (int i = 0; i < 2; i++) tm_walk_init(&rows[i], move, lines->axes + i);
  tm_cpu_job job = {
      .map = &map, .rows = rows, .lines = lines, .batch = tm_chunk_target(context) / move->unit};
  tm_walk images;
  tm_walk_images(&job, &images, move);
  plan_fetching(context, &job, move);
  context->kernels |= TM_KERNEL_RUNS;
  spread(context, kernels_for(context)->lines, &job,
         tm_ceil_div(lines->rows * lines->length, job.batch), tm_out_bytes(move));
}

void tm_cpu_matrix(tm_context *context, const tm_move *move, tm_cpu_job job, tm_kernel kernel) {
  const tm_matrix *matrix = job.matrix;
  tm_map map;
  tm_compile(&map, move);
  tm_walk rows[TM_LEVELS];
  tm_walk cols[TM_LEVELS];
  for (int i = 0; i < TM_LEVELS; i++) {
    tm_walk_init(&cols[i], move, i);
    tm_walk_init(&rows[i], move, matrix->col_axes + i);
  }
  job.map = &map;
  job.rows = rows;
  job.cols = cols;
  plan_fetching(context, &job, move);
  if (matrix->col_block < matrix->cols) job.window = 0; /* each block of columns takes a pass */
  const tm_cpu_kernels *kernels = kernels_for(context);
  context->kernels |= kernel;
  const tm_task task = kernel == TM_KERNEL_WEAVE ? tm_cpu_kernels_up_to(context, TM_ISA_AVX2)->weave
                       : kernel == TM_KERNEL_SLABS ? kernels->slabs
                                                   : kernels->tiles;
  spread(context, task, &job,
         tm_ceil_div(matrix->rows, matrix->row_block) *
             tm_ceil_div(matrix->cols, matrix->col_block),
         tm_out_bytes(move));
}

void tm_cpu_interlace(tm_context *context, const tm_move *move, const tm_map *map,
                      const tm_taps *taps) {
  tm_cpu_job job = {.map = map, .taps = taps};
  tm_walk rows;
  tm_walk_init(&rows, move, taps->lines.axes);
  job.rows = &rows;
  const int64_t parts = !taps->jobs ? 0 : taps->clips * (taps->pixel ? 1 : taps->groups.size);
  const int64_t bytes =
      taps->pixel ? taps->lines.rows * taps->pixel * move->unit : tm_out_bytes(move);
  const bool narrow = (taps->pixel ? taps->pixel : taps->lines.length) < WIDEST_LANES;
  spread(context, tm_cpu_kernels_up_to(context, narrow ? TM_ISA_AVX2 : TM_ISA_AVX512)->interlace,
         &job, parts * taps->pieces.size, parts * taps->frames.size * bytes);
  for (int64_t pair = 0; taps->backward && pair < taps->clips * taps->groups.size; pair++) {
    const int64_t n = pair / taps->groups.size;
    const int64_t g = pair % taps->groups.size;
    const tm_split split = tm_split_offset(map, taps, n, g);
    double sum = 0;
    for (int64_t t = 0; t < taps->frames.size; t++) {
      double product[2] = {0};
      tm_sum_products(taps, pair, &split, t, 0, 1, product);
      sum += tm_finish_frame(taps, &split, n, t, g, product);
    }
    tm_cube_store(&taps->offset_grad, n, 0, g, sum);
  }
}

void tm_cpu_chains(tm_context *context, const tm_chains *chains) {
  tm_cpu_job job = {.chains = chains};
  for (int t = 0; t < 2; t++) {
    const int64_t row = chains->tower[t].digit[0].size;
    if (!row) continue;
    const int64_t in_row = tm_ceil_div(row * chains->unit, TM_STRIP_BYTES);
    const int64_t width = tm_round_up(tm_ceil_div(row, in_row), CACHE_LINE / chains->unit);
    job.strips[t] = (tm_strips){width, in_row, chains->tower[t].shares / row * in_row};
  }
  /* Only rolls that are worth all threads go in chains. */
  spread(context, kernels_for(context)->chains, &job, job.strips[0].count + job.strips[1].count,
         TM_PARALLEL_BYTES);
}

void tm_cpu_sums(tm_context *context, const tm_tensor *out, const tm_tensor *image) {
  tm_cpu_job job = {.sums = out, .image = image};
  spread(context, kernels_for(context)->sums, &job, out->shape[0], tm_span(image));
}
