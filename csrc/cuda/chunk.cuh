// One chunk of the run kernel: locating its runs, and loading words from them.
#pragma once

#include "cuda/words.cuh"

namespace tensormove {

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

__device__ __forceinline__ Chunk find_chunk(const tm_map *map, const tm_runs *plan,
                                            int64_t ticket) {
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

__device__ __forceinline__ Run locate_run(const tm_map *map, const tm_runs *plan,
                                          const Chunk &chunk, int number) {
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
__device__ __forceinline__ bool overhangs(const tm_map *map, const char *begin, const char *end) {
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

// The run that the word at `position` lies in, or the empty one that ends the table.
__device__ __forceinline__ const Run *find_owner(const tm_runs *plan, const Chunk &chunk,
                                                 const Run *table, int position) {
  const int row = position < chunk.second_row
                      ? 0
                      : 1 + tm_divide_small(position - chunk.second_row, plan->pitch.small);
  const Run *run = &table[position < chunk.end ? row * plan->pieces : chunk.runs];
  while (run->end <= position) run++;
  return run->begin <= position && position + TM_WORD <= run->end ? run : &table[chunk.runs];
}

} // namespace tensormove
