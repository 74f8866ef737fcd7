// The run kernel. A block moves one chunk of the tape of rows. First its threads locate the chunk's
// runs, one each, so that the cost of the map is paid per run and not per word. Then each thread
// loads four aligned words of the output that lie within one run, and one seam: a word where runs
// meet or a row starts, which keeps the work on those from spreading over every warp. Stores come
// after all loads, and that gap is where the in-place orders wait.
#include "cuda/chunk.cuh"
#include "cuda/waits.cuh"

namespace tensormove {
namespace {

constexpr int WORDS = TM_WORDS_PER_THREAD;
constexpr int LONG_RUN = 1024;

// Shared memory starts with this. The runs follow, and one that ends them.
struct Shared {
  Chunk chunk;
  uint32_t ticket;
};

// A block that waits for others spends most of its life doing so, and one with a large slab would
// fill a multiprocessor. Both take more words than their registers hold, and park the others here.
__host__ __device__ int parking_at(const tm_runs *plan) {
  const int tables =
      int{sizeof(Shared)} + (static_cast<int>(plan->most_runs) + 1) * int{sizeof(Run)};
  return (tables + TM_WORD - 1) & -TM_WORD;
}

template <bool ALIGNED, bool TEAM>
__device__ __forceinline__ void move_chunk(const tm_map *map, const tm_runs *plan, uint32_t turn) {
  const bool slide = !TEAM && plan->order == TM_SLIDE;
  const bool copy = !TEAM && plan->order == TM_COPY;
  const int threads = static_cast<int>(blockDim.x);
  const int thread = static_cast<int>(threadIdx.x);
  Shared *shared = reinterpret_cast<Shared *>(shared_memory());
  Run *table = reinterpret_cast<Run *>(shared + 1);
  const Chunk &chunk = shared->chunk;

  if (slide) take_ticket(&plan->waits, &shared->ticket);
  if (!TEAM && plan->reads_all && thread == threads - 1) { // memory works during the locating
    prefetch(map->data[TM_OUT] + tm_chunk_start(plan, plan->first + blockIdx.x),
             map->data[TM_OUT] + tm_chunk_start(plan, plan->first + blockIdx.x + 1));
  }
  bool at_edge = false;
  if (thread < plan->most_runs) {
    const Chunk found =
        find_chunk(map, plan, slide ? shared->ticket : blockIdx.x + turn * gridDim.x);
    if (thread == 0) {
      shared->chunk = found;
      table[found.runs] = {INT32_MAX, INT32_MAX, nullptr, nullptr};
    }
    if (thread < found.runs) {
      const Run run = table[thread] = locate_run(map, plan, found, thread);
      // The later rounds then find their words in L2: 5 points for a slide, but teams lose 4.
      if (slide && run.from && run.end - run.begin >= LONG_RUN)
        prefetch(run.from + run.begin, run.from + run.end);
      at_edge = !ALIGNED && run.from && overhangs(map, run.from + run.begin, run.from + run.end);
    }
  }
  at_edge = __syncthreads_or(at_edge);

  Word *parked = reinterpret_cast<Word *>(shared_memory() + parking_at(plan));
  Word words[WORDS];
  const Run *owner[WORDS];
  int first = thread; // the first of the words in registers
#pragma unroll 1
  for (;; first += WORDS * threads) {
    Fetch fetched[WORDS];
#pragma unroll
    for (int w = 0; w < WORDS; w++) {
      const int position = (first + w * threads) * TM_WORD;
      owner[w] = find_owner(plan, chunk, table, position);
      fetched[w] = fetch<ALIGNED>(map, owner[w]->from, position, 0, TM_WORD, at_edge);
    }
#pragma unroll
    for (int w = 0; w < WORDS; w++) words[w] = ALIGNED ? fetched[w].low : fetched[w].word();
    if ((first - thread + WORDS * threads) * TM_WORD >= chunk.end) break;
#pragma unroll
    for (int w = 0; w < WORDS; w++) parked[first + w * threads] = words[w];
  }
  const auto store_words = [&] {
#pragma unroll
    for (int w = 0; w < WORDS; w++)
      if (char *to = owner[w]->to) store_word(to + (first + w * threads) * TM_WORD, words[w]);
  };
  if (copy) store_words();
  const Seam seam = ALIGNED ? Seam{} : load_seam(map, plan, chunk, table, at_edge);

  if (!copy) {
    const uint32_t bit = loaded_bit(digest(seam.word) ^ digest(words));
    if (TEAM) wait_for_team(plan, turn, bit);
    if (slide) wait_for_readers(&plan->waits, shared->ticket, bit);
#pragma unroll 1
    for (int i = thread; i < first; i += threads)
      if (char *to = find_owner(plan, chunk, table, i * TM_WORD)->to)
        store_word(to + i * TM_WORD, parked[i]);
    store_words();
  }
  if (seam.begin < seam.end) store_bytes(seam.to, seam.word, seam.begin, seam.end);
}

template <bool ALIGNED, int CELLS>
__global__ void __maxnreg__(56)
    runs_kernel(const __grid_constant__ Arguments<tm_runs, CELLS> arguments) {
  if (!arguments.plan.waits.descending) warm_up(arguments.map());
  move_chunk<ALIGNED, false>(arguments.map(), &arguments.plan, 0);
}

// The grid is whole teams, which take slabs in turn.
template <bool ALIGNED, int CELLS>
__global__ void __maxnreg__(64)
    teams_kernel(const __grid_constant__ Arguments<tm_runs, CELLS> arguments) {
  warm_up(arguments.map());
#pragma unroll 1
  for (uint32_t turn = 0; blockIdx.x + turn * gridDim.x < arguments.plan.count; turn++) {
    move_chunk<ALIGNED, true>(arguments.map(), &arguments.plan, turn);
    __syncthreads();
  }
}

template <bool ALIGNED, int CELLS>
tm_status launch_runs(tm_context *context, const tm_map *map, const tm_runs *runs, Grid grid) {
  if (runs->order == TM_SLIDE) TM_TRY(clear_flags(context, &runs->waits, runs->count + 1));
  if (runs->order != TM_TEAM) return launch(context, runs_kernel<ALIGNED, CELLS>, grid, map, runs);

  int processors = 0;
  int resident = 0;
  TM_TRY(tm_cuda_processors(context, &processors));
  TM_TRY(check(context, cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                            &resident, teams_kernel<ALIGNED, CELLS>, static_cast<int>(grid.threads),
                            grid.shared_bytes)));
  const int64_t slabs = runs->count / runs->team.size;
  const int64_t most =
      tm_clamp(int64_t{processors} * resident / runs->team.size, 1, TM_TEAM_FLAGS / COUNTER_STRIDE);
  const int64_t teams =
      tm_ceil_div(slabs, tm_ceil_div(slabs, most)); // all take about as many turns
  grid.blocks = teams * runs->team.size;
  grid.together = true;
  TM_TRY(clear_flags(context, &runs->waits, teams * COUNTER_STRIDE));
  return launch(context, teams_kernel<ALIGNED, CELLS>, grid, map, runs);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_runs(tm_context *context, const tm_map *map, const tm_runs *runs) {
  using namespace tensormove;
  const int64_t words = tm_words_per_chunk(map, runs);
  const int64_t locating = runs->most_runs / runs->pieces * tm_threads_per_row(runs, map->unit) + 1;
  const int64_t threads =
      tm_round_up(tm_max(tm_ceil_div(words, int64_t{runs->rounds} * WORDS), locating), WARP);
  const int64_t parked = (tm_ceil_div(words, threads * WORDS) - 1) * threads * WORDS;
  const Grid grid = {runs->count, threads, parking_at(runs) + parked * TM_WORD};
  if (map->cells > TM_FEW_CELLS) return launch_runs<false, TM_MAX_CELLS>(context, map, runs, grid);
  return map->unit == TM_WORD ? launch_runs<true, TM_FEW_CELLS>(context, map, runs, grid)
                              : launch_runs<false, TM_FEW_CELLS>(context, map, runs, grid);
}
