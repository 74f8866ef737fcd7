#include "core/runs.h"

enum {
  GPU_THREADS = 128, /* 4 points faster than 256 on an H200, and the same on an H100 */
  GPU_CHUNK = GPU_THREADS * TM_WORDS_PER_THREAD * TM_WORD,
  CPU_CHUNK = 32 << 10,
  CACHE_LINE = 128
};

int64_t tm_chunk_target(const tm_context *context) {
  if (context->tuning.chunk_bytes > 0)
    return tm_clamp(context->tuning.chunk_bytes, TM_WORD, TM_MAX_CHUNK) & -TM_WORD;
  return context->device == TM_CUDA ? GPU_CHUNK : CPU_CHUNK;
}

/* Whether the axis is contiguous but for one cut, where its own coordinate wraps or ends. */
static bool has_one_cut(const tm_move *move, const tm_axis *axis, int64_t stride) {
  if (axis->coord == TM_PLAIN || axis->weight != 1) return false;
  const tm_coord *coord = &move->coord[axis->coord];
  for (int i = 0; i < move->axes; i++)
    if (move->axis[i].coord == axis->coord && &move->axis[i] != axis) return false;
  return coord->parts == 1 && move->part[coord->first_part].stride == stride &&
         coord->extent == axis->size && coord->limit >= axis->size &&
         (coord->period ? coord->period == axis->size : tm_abs(coord->offset) <= axis->size);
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
  } else if (has_one_cut(move, axis, stride)) {
    runs->pieces = 2;
    runs->cut_coord = axis->coord;
    runs->axes++;
  }
}

static void set_chunk(tm_runs *runs, int64_t chunk) {
  const int64_t straddling = runs->order == TM_HOLD ? 0 : 2;
  runs->most_runs = tm_min(runs->rows, chunk / runs->pitch.size + straddling) * runs->pieces;
  runs->chunk = chunk;
  runs->count = runs->chunks = tm_ceil_div(runs->rows * runs->pitch.size + runs->lead, chunk);
}

void tm_plan_runs(const tm_context *context, tm_runs *runs, const tm_move *move) {
  *runs = (tm_runs){.block = 1, .pieces = 1, .cut_coord = TM_PLAIN, .dense = true};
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
  int64_t chunk = tm_chunk_target(context);
  if (context->device == TM_CUDA) {
    if (!runs->dense) pitch = tm_round_up(pitch + TM_WORD - tm_alignment(bits), TM_WORD);
    const int64_t most_rows = (2 * GPU_THREADS - 1) / tm_threads_per_row(runs, move->unit) - 2;
    if (chunk / pitch > most_rows) chunk = most_rows * pitch;
    const int64_t grain = chunk >= 8L * CACHE_LINE ? CACHE_LINE : TM_WORD;
    chunk = tm_max(chunk & -grain, TM_WORD);
    if (runs->dense) runs->lead = tm_address(move->data[TM_OUT]) % grain;
  }
  runs->pitch = tm_make_divider(pitch);
  set_chunk(runs, chunk);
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
      tm_min((target - slack) / bytes, gpu ? (2 * GPU_THREADS - 1) / threads : INT64_MAX);
  runs->order = TM_HOLD;
  runs->lead = 0;
  set_chunk(runs, bytes * tm_max(slabs, 1));
  return true;
}

void tm_plan_slide(tm_runs *runs, const tm_move *move, int64_t nearest, int64_t farthest) {
  const int64_t line = runs->line * move->unit;
  const int64_t padding = runs->pitch.size - line;
  runs->order = TM_SLIDE;
  runs->descending = nearest < 0;
  nearest = tm_abs(nearest);
  farthest = tm_abs(farthest);
  nearest += nearest / line * padding - TM_WORD;
  farthest += tm_ceil_div(farthest, line) * padding + TM_WORD;
  runs->near = tm_max(1, nearest / runs->chunk);
  runs->far = tm_ceil_div(farthest, runs->chunk);
}
