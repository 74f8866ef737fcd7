// The run kernel. A block moves one chunk of the tape of rows. First its threads locate the chunk's
// runs, one each, so that the cost of the map is paid per run and not per word. Then each thread
// loads four aligned words of the output that lie within one run, and one seam: a word where runs
// meet or a row starts, which keeps the work on those from spreading over every warp. Stores come
// after all loads, and that gap is where the in-place orders wait.
#include "cuda/words.cuh"

namespace tensormove {
namespace {

constexpr int WORDS = TM_WORDS_PER_THREAD;

// Positions count from the chunk's first word.
struct Run {
  int begin, end;
  const char *from; // where position 0 would be in the source; null for fill
  char *to;
};

struct Chunk {
  int64_t origin, first_row;
  int begin, end;
  int second_row; // its position
  int rows, runs;
};

// Shared memory starts with this. The runs follow, and one that ends them.
struct Shared {
  Chunk chunk;
  uint32_t ticket;
};

__device__ Chunk find_chunk(const tm_map *map, const tm_runs *plan, int64_t ticket) {
  const int64_t number = tm_chunk_of_ticket(plan, ticket);
  const int64_t begin = tm_chunk_start(plan, number);
  const int64_t end = tm_chunk_start(plan, number + 1);
  Chunk chunk;
  chunk.begin =
      plan->dense ? static_cast<int>(tm_address(map->data[TM_OUT]) + begin) & (TM_WORD - 1) : 0;
  chunk.origin = begin - chunk.begin;
  chunk.end = static_cast<int>(end - chunk.origin);
  chunk.first_row = tm_divide(begin, &plan->pitch);
  chunk.second_row =
      static_cast<int>(tm_min((chunk.first_row + 1) * plan->pitch.size - chunk.origin, INT32_MAX));
  chunk.rows = static_cast<int>(tm_divide(end - 1, &plan->pitch) - chunk.first_row + 1);
  chunk.runs = chunk.rows * plan->pieces;
  return chunk;
}

__device__ Run locate_run(const tm_map *map, const tm_runs *plan, const Chunk &chunk, int number) {
  const int nth_row = plan->pieces == 1 ? number : number / plan->pieces;
  const int64_t row = chunk.first_row + nth_row;
  const tm_piece piece = tm_piece_at(map, plan, row, number - nth_row * plan->pieces);
  int64_t start = row * plan->pitch.size - chunk.origin;
  Run run;
  run.to = map->data[TM_OUT] + chunk.origin;
  if (!plan->dense) {
    char *out = tm_operand_at(map, TM_OUT, row * plan->line);
    start += tm_address(out) & (TM_WORD - 1);
    run.to = out - start;
  }
  run.begin = static_cast<int>(tm_clamp(start + piece.begin, chunk.begin, chunk.end));
  run.end = static_cast<int>(tm_clamp(start + piece.end, chunk.begin, chunk.end));
  const int64_t source = tm_source_offset(map, TM_ALL_COORDS, piece.index);
  run.from = source < 0 ? nullptr : map->data[TM_SOURCE] + source - (start + piece.begin);
  return run;
}

// Whether the aligned words that hold these bytes reach outside the source.
__device__ bool overhangs(const tm_map *map, const char *begin, const char *end) {
  return (tm_address(begin) & -TM_WORD) < tm_address(map->source_begin) ||
         ((tm_address(end) + TM_WORD - 1) & -TM_WORD) > tm_address(map->source_end);
}

__device__ __forceinline__ Word load_bytewise(const char *at, int begin, int end) {
  Word word = {};
#pragma unroll 1
  for (int i = 0; i < TM_WORD; i++) {
    const uint32_t byte = i >= begin && i < end ? static_cast<uint8_t>(*global(at + i)) : 0;
    word = skip_bytes({word.part[0], word.part[1], word.part[2], word.part[3], byte}, 1);
  }
  return word;
}

// The loads for one word, still in flight.
struct Fetch {
  Word low, high;
  int skip;

  __device__ Word word() const { return join(low, high, skip); }
};

// Fetches a word of which bytes [begin, end) belong to the run.
template <bool ALIGNED>
__device__ __forceinline__ Fetch fetch(const tm_map *map, const char *from, int position, int begin,
                                       int end, bool at_edge) {
  Fetch f = {{{map->fill[0], map->fill[1], map->fill[2], map->fill[3]}}, {}, 0};
  if (!from) return f;
  const char *at = from + position;
  if (ALIGNED) {
    f.low = load_word(at);
  } else if (at_edge && overhangs(map, at + begin, at + end)) {
    f.low = load_bytewise(at, begin, end);
  } else {
    f.skip = static_cast<int>(tm_address(at)) & (TM_WORD - 1);
    if (f.skip + begin < TM_WORD) f.low = load_word(at - f.skip);
    if (f.skip + end > TM_WORD) f.high = load_word(at - f.skip + TM_WORD);
  }
  return f;
}

struct Seam {
  Word word;
  char *to;
  int begin, end;
};

// The first threads take the word in which their run ends, unless it started there too. The next
// ones take the word in which a row starts, where the row before does not end in it.
__device__ __forceinline__ Seam load_seam(const tm_map *map, const tm_runs *plan,
                                          const Chunk &chunk, const Run *table, bool at_edge) {
  Seam seam = {};
  const int row = static_cast<int>(threadIdx.x) - chunk.runs;
  if (row >= (plan->dense ? 1 : chunk.rows)) return seam;
  const Run *run = &table[row < 0 ? threadIdx.x : row * plan->pieces];
  const int cut = row < 0 ? run->end : run->begin;
  const int position = cut & -TM_WORD;
  if (cut == position || (row < 0 && run->begin > position)) return seam;
  seam.to = run->to + position;
  seam.begin = max(run->begin - position, 0);
#pragma unroll 1
  for (; run->begin < position + TM_WORD; run++) {
    if (run->begin == run->end) continue;
    const int begin = max(run->begin - position, 0);
    seam.end = min(run->end - position, int{TM_WORD});
    seam.word = blend(
        seam.word, fetch<false>(map, run->from, position, begin, seam.end, at_edge).word(), begin);
  }
  return seam;
}

// A ticket is taken by a running block, which loads without waiting for anything. So the wait ends
// however few blocks are resident, and whatever else is on the GPU.
//
// A block's flag is computed from the values that it loaded, and its stores depend on the flags
// that it read. Those dependencies order a reader's loads before the stores that overwrite them;
// fences would too, at nearly twice the time.
__device__ void wait_for_readers(const tm_runs *plan, int64_t ticket, int loaded_bit) {
  volatile uint32_t *loaded = plan->flags + 1;
  if (threadIdx.x == 0) loaded[ticket] = 1 + loaded_bit;
  for (int64_t reader = ticket - plan->near - threadIdx.x; reader >= tm_max(0, ticket - plan->far);
       reader -= blockDim.x)
    while (!loaded[reader]) {
    }
  __syncthreads();
}

__device__ __forceinline__ uint32_t digest(const Word &word) {
  return word.part[0] ^ word.part[1] ^ word.part[2] ^ word.part[3];
}

// The run that the word at `position` lies in, or the empty one that ends the table.
__device__ __forceinline__ const Run *find_owner(const tm_runs *plan, const Chunk &chunk,
                                                 const Run *table, int position) {
  const int row = position < chunk.second_row
                      ? 0
                      : 1 + tm_divide_small(position - chunk.second_row, &plan->pitch);
  const Run *run = &table[position < chunk.end ? row * plan->pieces : chunk.runs];
  while (run->end <= position) run++;
  return run->begin <= position && position + TM_WORD <= run->end ? run : &table[chunk.runs];
}

// A sliding block spends most of its life waiting, so to keep memory busy it takes more words than
// its registers hold, and parks the others in shared memory.
__host__ __device__ int parking_at(const tm_runs *plan) {
  const int tables =
      int{sizeof(Shared)} + (static_cast<int>(plan->most_runs) + 1) * int{sizeof(Run)};
  return (tables + TM_WORD - 1) & -TM_WORD;
}

template <bool ALIGNED, int CELLS>
__global__ void __maxnreg__(56)
    runs_kernel(const __grid_constant__ Arguments<tm_runs, CELLS> arguments) {
  const tm_map *map = arguments.map();
  const tm_runs *plan = &arguments.plan;
  const int threads = static_cast<int>(blockDim.x);
  const int thread = static_cast<int>(threadIdx.x);
  Shared *shared = reinterpret_cast<Shared *>(shared_memory());
  Run *table = reinterpret_cast<Run *>(shared + 1);
  const Chunk &chunk = shared->chunk;
  if (!plan->descending) warm_up(map);

  if (plan->order == TM_SLIDE) {
    if (thread == 0) shared->ticket = atomicAdd(plan->flags, 1);
    __syncthreads();
  }
  bool at_edge = false;
  if (thread < plan->most_runs) {
    const Chunk found =
        find_chunk(map, plan, plan->order == TM_SLIDE ? shared->ticket : blockIdx.x);
    if (thread == 0) {
      shared->chunk = found;
      table[found.runs] = {INT32_MAX, INT32_MAX, nullptr, nullptr};
    }
    if (thread < found.runs) {
      const Run run = table[thread] = locate_run(map, plan, found, thread);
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
  if (plan->order == TM_COPY) store_words();
  const Seam seam = ALIGNED ? Seam{} : load_seam(map, plan, chunk, table, at_edge);

  if (plan->order != TM_COPY) {
    uint32_t loaded = digest(seam.word);
#pragma unroll
    for (const Word &word : words) loaded ^= digest(word);
    const int loaded_bit = __syncthreads_or(loaded == 1) != 0;
    if (plan->order == TM_SLIDE) wait_for_readers(plan, shared->ticket, loaded_bit);
#pragma unroll 1
    for (int i = thread; i < first; i += threads)
      if (char *to = find_owner(plan, chunk, table, i * TM_WORD)->to)
        store_word(to + i * TM_WORD, parked[i]);
    store_words();
  }
  if (seam.begin < seam.end) store_bytes(seam.to, seam.word, seam.begin, seam.end);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_runs(tm_context *context, const tm_map *map, const tm_runs *runs) {
  using namespace tensormove;
  if (runs->order == TM_SLIDE) {
    TM_TRY(check(context, cudaMemsetAsync(runs->flags, 0, (runs->count + 1) * sizeof(uint32_t),
                                          static_cast<cudaStream_t>(context->stream))));
  }
  const int64_t words = tm_words_per_chunk(map, runs);
  const int64_t rounds = runs->order == TM_SLIDE ? TM_SLIDE_ROUNDS : 1;
  const int64_t threads =
      tm_round_up(tm_max(tm_ceil_div(words, rounds * WORDS),
                         runs->most_runs / runs->pieces * tm_threads_per_row(runs, map->unit) + 1),
                  WARP);
  const int64_t parked = (tm_ceil_div(words, threads * WORDS) - 1) * threads * WORDS;
  const Grid grid = {runs->count, threads, parking_at(runs) + parked * TM_WORD};
  if (map->cells > TM_FEW_CELLS)
    return launch(context, runs_kernel<false, TM_MAX_CELLS>, grid, map, runs);
  return launch(context,
                map->unit == TM_WORD ? runs_kernel<true, TM_FEW_CELLS>
                                     : runs_kernel<false, TM_FEW_CELLS>,
                grid, map, runs);
}
