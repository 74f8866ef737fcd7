#include "core/runs.h"

enum {
  GPU_THREADS = 256,
  /* On the GPU, 3 points faster than 16 KiB on unaligned runs, and on an H200. On the CPU, a chunk,
   * its buffer and the next one stay in the first cache: 32 KiB lost a third in place. */
  CHUNK = 8 << 10,
  /* A slide takes a chunk of 24 KiB in two rounds: 15 points over a team's settings. */
  SLIDE_CHUNKS = 3,
  SLIDE_ROUNDS = 2,
  LARGE_HOLD = 16 << 10,       /* above this, two rounds fit more blocks: up to 30 points */
  MAX_WAITING_CHUNK = 47 << 10 /* keeps the parked words and the runs within 48 KiB */
};

int64_t tm_chunk_target(const tm_context *context) {
  if (context->tuning.chunk_bytes > 0)
    return tm_clamp(context->tuning.chunk_bytes, TM_WORD, TM_MAX_CHUNK) & -TM_WORD;
  return CHUNK;
}

static void find_rows(tm_runs *runs, const tm_move *move) {
  const tm_axis *axis = move->axis;
  if (move->axes > 0 && tm_is_plain(move, axis) && axis->stride[TM_OUT] == move->unit &&
      axis->stride[TM_SOURCE] == move->unit) {
    runs->block = axis++->size;
    runs->axes++;
  }
  const int64_t stride = runs->block * move->unit;
  if (runs->axes == move->axes || axis->stride[TM_OUT] != stride) return;
  if (axis->stride[TM_CHANNEL] && axis->stride[TM_SOURCE] == stride) {
    runs->pieces = move->groups;
    runs->axes++;
  } else if (tm_has_one_cut(move, axis) && tm_source_stride(move, axis) == stride) {
    runs->pieces = 2;
    runs->cut_coord = axis->coord;
    runs->axes++;
  }
}

static void set_chunk(tm_runs *runs, int64_t chunk) {
  const int64_t straddling = runs->order == TM_HOLD ? 0 : 2;
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a move is not empty, so it has a pitch
  runs->most_runs = tm_min(runs->rows, chunk / runs->pitch.size + straddling) * runs->pieces;
  runs->chunk = chunk;
  runs->count = runs->chunks = tm_ceil_div(runs->rows * runs->pitch.size + runs->lead, chunk);
}

/* A GPU chunk has no more runs than threads, and starts on a cache line. */
static void fit_chunk(const tm_context *context, tm_runs *runs, const tm_move *move,
                      int64_t chunk) {
  if (context->device == TM_CUDA) {
    const int64_t most_rows = (GPU_THREADS - 1) / tm_threads_per_row(runs, move->unit) - 2;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a move is not empty, so it has a pitch
    if (chunk / runs->pitch.size > most_rows) chunk = most_rows * runs->pitch.size;
    const int64_t grain = chunk >= 8L * TM_GPU_LINE ? TM_GPU_LINE : TM_WORD;
    chunk = tm_max(chunk & -grain, TM_WORD);
    runs->lead = runs->dense ? tm_address(move->data[TM_OUT]) % grain : 0;
  }
  set_chunk(runs, chunk);
}

void tm_plan_runs(const tm_context *context, tm_runs *runs, const tm_move *move) {
  *runs = (tm_runs){.block = 1, .pieces = 1, .rounds = 1, .cut_coord = TM_PLAIN, .dense = true};
  find_rows(runs, move);
  runs->line = tm_volume(move, runs->axes);
  runs->rows = 1;
  int64_t pitch = runs->line * move->unit;
  int64_t bits = tm_address(move->data[TM_OUT]);
  for (int i = runs->axes; i < move->axes; i++) {
    runs->dense &= move->axis[i].stride[TM_OUT] == runs->rows * pitch;
    runs->rows *= move->axis[i].size;
    bits |= move->axis[i].stride[TM_OUT];
  }
  if (context->device == TM_CUDA && !runs->dense)
    pitch = tm_round_up(pitch + TM_WORD - tm_alignment(bits), TM_WORD);
  runs->pitch = tm_make_divider(pitch);
  fit_chunk(context, runs, move, tm_chunk_target(context));
}

bool tm_plan_hold(const tm_context *context, tm_runs *runs, const tm_move *move, int64_t slab) {
  const bool gpu = context->device == TM_CUDA;
  const int64_t rows = slab / (runs->line * move->unit);
  const int64_t bytes = rows * runs->pitch.size;
  /* A GPU chunk that starts inside a word takes one word more. */
  const int64_t slack = gpu && runs->dense && (runs->lead | bytes) % TM_WORD ? TM_WORD : 0;
  const int64_t target = tm_chunk_target(context);
  const int64_t most = context->tuning.chunk_bytes > 0 ? target : TM_MAX_CHUNK;
  const int64_t threads = gpu ? rows * tm_threads_per_row(runs, move->unit) : 0;
  if (bytes + slack > most || threads >= TM_MAX_THREADS) return false;
  const int64_t slabs =
      tm_min((target - slack) / bytes, gpu ? (GPU_THREADS - 1) / threads : INT64_MAX);
  runs->order = TM_HOLD;
  runs->reads_all = runs->dense && !tm_may_fill(move);
  runs->lead = 0;
  set_chunk(runs, bytes * tm_max(slabs, 1));
  if (runs->chunk > LARGE_HOLD && 2 * threads < TM_MAX_THREADS) runs->rounds = 2;
  return true;
}

static int64_t waiting_chunk(const tm_context *context, int chunks) {
  return tm_min(chunks * tm_chunk_target(context), MAX_WAITING_CHUNK);
}

bool tm_plan_team(const tm_context *context, tm_runs *runs, const tm_move *move, int64_t slab,
                  int64_t blocks) {
  const int64_t rows = slab / (runs->line * move->unit);
  const int64_t bytes = rows * runs->pitch.size;
  const int64_t usual = waiting_chunk(context, TM_WAITING_ROUNDS);
  const int64_t needed = tm_round_up(tm_ceil_div(bytes, blocks), TM_GPU_LINE);
  fit_chunk(context, runs, move, tm_clamp(needed, usual, tm_min(2 * usual, MAX_WAITING_CHUNK)));
  const int64_t team = tm_ceil_div(bytes, runs->chunk);
  if (team > blocks) return false;
  runs->order = TM_TEAM;
  runs->rounds = TM_WAITING_ROUNDS;
  runs->lead = 0;
  runs->team = tm_make_divider(team);
  runs->slab = bytes;
  runs->count = runs->chunks = runs->rows / rows * team;
  return runs->chunks <= INT32_MAX;
}

void tm_plan_slide(const tm_context *context, tm_runs *runs, const tm_move *move, int64_t nearest,
                   int64_t farthest) {
  const int64_t line = runs->line * move->unit;
  const int64_t padding = runs->pitch.size - line;
  runs->rounds = SLIDE_ROUNDS;
  if (context->device == TM_CUDA)
    fit_chunk(context, runs, move, waiting_chunk(context, SLIDE_CHUNKS));
  runs->order = TM_SLIDE;
  runs->waits.descending = nearest < 0;
  nearest = tm_abs(nearest);
  farthest = tm_abs(farthest);
  runs->waits.near = tm_max(1, (nearest + nearest / line * padding - TM_WORD) / runs->chunk);
  runs->waits.far =
      tm_ceil_div(farthest + tm_ceil_div(farthest, line) * padding + TM_WORD, runs->chunk);
}
