// The tile kernel. A block moves one tile. Each thread keeps one gang of columns and walks down the
// rows, so a warp reads along the source; elements land in shared memory in the output's order; and
// the tile leaves as aligned words, or as bundles through the arithmetic.
#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = TM_TILE_THREADS;
constexpr int MARGIN = 2 * TM_WORD; // partial words read past both ends of the tile

enum class Exit { WORDS, BUNDLES, DOUBLES };

struct alignas(TM_WORD) Row {
  int64_t source;
  int slot;
};

// The tile in shared memory, with a gap of one bank, or one element, after every 2^skew bytes.
template <class Unit>
struct Tile {
  static constexpr int GAP = sizeof(Unit) > 4 ? sizeof(Unit) : 4;
  char *data;
  int skew;

  __device__ char *at(int slot) const { return data + slot + (slot >> skew) * GAP; }
  __device__ uint32_t part(int slot) const { return *reinterpret_cast<const uint32_t *>(at(slot)); }
  __device__ bool has_word(int slot) const { return slot % 4 == 0; }
  __device__ Word word(int slot) const {
    return {{part(slot), part(slot + 4), part(slot + 8), part(slot + 12)}};
  }
  __device__ Word any_word(int slot) const {
    if (sizeof(Unit) >= 4) return word(slot);
    const int first = slot & ~3;
    const uint32_t parts[] = {part(first), part(first + 4), part(first + 8), part(first + 12),
                              part(first + 16)};
    return skip_bytes(parts, slot & 3);
  }
};

// tm_evaluate for the small numbers within a tile.
template <class Sum>
__device__ __forceinline__ Sum evaluate(const tm_map *map, tm_form form, int n) {
  if (form.begin == form.end) return 0;
  Sum sum = 0;
  const tm_cell *cell = &map->cell[form.begin];
#pragma unroll 1
  for (int i = form.begin; i < form.end - 1; i++, cell++) {
    const int above = tm_divide_small(n, &cell->digit.radix);
    sum += (n - above * static_cast<int>(cell->digit.radix.size)) *
           static_cast<Sum>(cell->digit.weight);
    n = above;
  }
  return sum + n * static_cast<Sum>(cell->digit.weight);
}

__device__ __forceinline__ int64_t tile_origin(const tm_map *map, const tm_tiles *plan) {
  int number = static_cast<int>(blockIdx.x);
  int64_t origin = 0;
#pragma unroll
  for (const tm_tile_edge &edge : plan->edge) {
    const int above = tm_divide_small(number, &edge.count);
    origin += tm_min((number - above * static_cast<int>(edge.count.size)) * edge.step, edge.last);
    number = above;
  }
  return origin + evaluate<int64_t>(map, plan->origin, number);
}

template <class Unit, int GANG>
struct Column {
  struct alignas(sizeof(Unit) * GANG) Gang {
    Unit element[GANG];
  };
  static constexpr int BATCH = sizeof(Gang) >= TM_WORD ? 4
                               : sizeof(Gang) >= 4     ? 8
                                                       : 16; // loads in flight

  int first_row, row_step;
  int64_t source;
  int slot[GANG];

  __device__ __forceinline__ Column(const tm_map *map, const tm_tiles *plan, int64_t origin) {
    const int thread = static_cast<int>(threadIdx.x);
    first_row = tm_divide_small(thread, &plan->gangs);
    row_step = tm_divide_small(THREADS, &plan->gangs);
    const int col = (thread - first_row * static_cast<int>(plan->gangs.size)) * GANG;
    if (first_row >= row_step) first_row = plan->rows;
    source = tm_source_offset(map, plan->col_coords,
                              origin + evaluate<int64_t>(map, plan->col_index, col));
#pragma unroll
    for (int i = 0; i < GANG; i++) slot[i] = evaluate<int>(map, plan->col_slot, col + i);
  }

  __device__ __forceinline__ void load(const tm_map *map, const Row *rows, int count,
                                       const Tile<Unit> &tile) const {
    const char *from = map->data[TM_SOURCE] + source;
    Gang fill;
    memcpy(&fill, map->fill, sizeof fill);
#pragma unroll 1
    for (int first = first_row; first < count; first += BATCH * row_step) {
      Gang gangs[BATCH];
      int row_slot[BATCH];
#pragma unroll
      for (int b = 0; b < BATCH; b++) {
        const Row row = rows[min(first + b * row_step, count)];
        row_slot[b] = row.slot;
        gangs[b] = fill;
        if ((row.source | source) >= 0)
          gangs[b] = *reinterpret_cast<const Gang *>(from + row.source);
      }
#pragma unroll
      for (int b = 0; b < BATCH; b++) {
        if (row_slot[b] < 0) break;
#pragma unroll
        for (int i = 0; i < GANG; i++)
          *reinterpret_cast<Unit *>(tile.at(row_slot[b] + slot[i])) = gangs[b].element[i];
      }
    }
  }
};

template <class Unit>
__device__ __forceinline__ void store_words(const tm_map *map, const tm_tiles *plan,
                                            const int64_t *lines, const Tile<Unit> &tile) {
  const int words = static_cast<int>(plan->words.size);
#pragma unroll 2
  for (int i = static_cast<int>(threadIdx.x); i < plan->line_count * words; i += THREADS) {
    const int line = tm_divide_small(i, &plan->words);
    char *out = map->data[TM_OUT] + lines[line];
    const int start =
        (i - line * words) * TM_WORD - (static_cast<int>(tm_address(out)) & (TM_WORD - 1));
    if (start >= plan->line_bytes) continue;
    store_bytes(out + start, tile.any_word(line * plan->line_bytes + start), max(-start, 0),
                min(plan->line_bytes - start, int{TM_WORD}));
  }
}

template <Exit EXIT, class Unit>
__device__ __forceinline__ void store_bundles(const tm_map *map, const tm_tiles *plan,
                                              const Line *lines, const Tile<Unit> &tile) {
  constexpr int SIZE = sizeof(Unit);
  const int bundles = static_cast<int>(plan->lines.bundles.size);
  const int step = static_cast<int>(plan->lines.lanes.size) * SIZE;
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x); i < plan->line_count * bundles; i += THREADS) {
    const int line = tm_divide_small(i, &plan->lines.bundles);
    const Bundle bundle = {map, &plan->lines, &lines[line],
                           tm_bundle_at(&plan->lines, i - line * bundles)};
    const int slot = line * plan->line_bytes + static_cast<int>(bundle.place.first) * SIZE;
    if (EXIT == Exit::DOUBLES) {
      bundle.finish_singly(tile, slot, step, false);
    } else {
      const Packed residual = bundle.load_residual();
      bundle.finish(
          load_bundle(tile, SIZE == 2 ? TM_FLOAT16 : TM_FLOAT32, slot, step, bundle.place.count),
          residual, false);
    }
  }
}

// Shared memory holds the rows and one that ends them, the lines, and the tile.
__host__ __device__ int tables_bytes(const tm_tiles *plan, Exit exit) {
  const int line = exit == Exit::WORDS ? sizeof(int64_t) : sizeof(Line);
  return (plan->rows + 1) * int{sizeof(Row)} + ((plan->line_count * line + TM_WORD - 1) & -TM_WORD);
}

template <class Unit, int GANG, Exit EXIT>
__global__ void __launch_bounds__(THREADS)
    tiles_kernel(const __grid_constant__ Arguments<tm_tiles, TM_TILE_CELLS> arguments) {
  const tm_map *map = arguments.map();
  const tm_tiles *plan = &arguments.plan;
  const int thread = static_cast<int>(threadIdx.x);
  Row *rows = reinterpret_cast<Row *>(shared_memory());
  void *lines = rows + plan->rows + 1;
  const Tile<Unit> tile = {shared_memory() + tables_bytes(plan, EXIT) + MARGIN, plan->skew};
  const int64_t origin = tile_origin(map, plan);

#pragma unroll 1
  for (int i = thread; i < plan->rows; i += THREADS) {
    const int64_t index = evaluate<int64_t>(map, plan->row_index, i);
    const int64_t source = tm_coords_offset(map, ~plan->col_coords, origin + index);
    rows[i] = {source < 0 ? TM_FILLED : source + tm_evaluate(map, map->offset[TM_SOURCE], index),
               evaluate<int>(map, plan->row_slot, i)};
  }
  if (thread == 0) rows[plan->rows] = {TM_FILLED, -1};
#pragma unroll 1
  for (int i = THREADS - 1 - thread; i < plan->line_count; i += THREADS) {
    const int64_t index = origin + evaluate<int64_t>(map, plan->line_index, i);
    if (EXIT == Exit::WORDS) {
      static_cast<int64_t *>(lines)[i] = tm_evaluate(map, map->offset[TM_OUT], index);
    } else {
      locate_line(static_cast<Line *>(lines) + i, map, index);
    }
  }
  const Column<Unit, GANG> column(map, plan, origin);
  __syncthreads();
  column.load(map, rows, plan->rows, tile);
  __syncthreads();
  if constexpr (EXIT == Exit::WORDS) {
    store_words(map, plan, static_cast<int64_t *>(lines), tile);
  } else {
    store_bundles<EXIT>(map, plan, static_cast<Line *>(lines), tile);
  }
}

template <class Unit, Exit EXIT>
tm_status launch_tiles(tm_context *context, const tm_map *map, const tm_tiles *plan) {
  const int gaps = ((plan->bytes + MARGIN) >> plan->skew) * Tile<Unit>::GAP;
  const Grid grid = {plan->count, THREADS,
                     tables_bytes(plan, EXIT) + 2 * MARGIN + plan->bytes + gaps};
  if constexpr (sizeof(Unit) * TM_TILE_GANG <= TM_WORD) {
    if (plan->gang > 1)
      return launch(context, tiles_kernel<Unit, TM_TILE_GANG, EXIT>, grid, map, plan);
  }
  return launch(context, tiles_kernel<Unit, 1, EXIT>, grid, map, plan);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_tiles(tm_context *context, const tm_map *map, const tm_tiles *tiles,
                        bool arithmetic) {
  using namespace tensormove;
  const bool doubles = has_doubles(map);
  switch (arithmetic ? -tm_dtype_size(map->dtype[TM_SOURCE]) : map->unit) {
  case 1:
    return launch_tiles<uint8_t, Exit::WORDS>(context, map, tiles);
  case 2:
    return launch_tiles<uint16_t, Exit::WORDS>(context, map, tiles);
  case 4:
    return launch_tiles<uint32_t, Exit::WORDS>(context, map, tiles);
  case 8:
    return launch_tiles<uint64_t, Exit::WORDS>(context, map, tiles);
  case 16:
    return launch_tiles<uint4, Exit::WORDS>(context, map, tiles);
  case -2:
    return (doubles ? launch_tiles<uint16_t, Exit::DOUBLES>
                    : launch_tiles<uint16_t, Exit::BUNDLES>)(context, map, tiles);
  case -4:
    return (doubles ? launch_tiles<uint32_t, Exit::DOUBLES>
                    : launch_tiles<uint32_t, Exit::BUNDLES>)(context, map, tiles);
  default:
    return launch_tiles<uint64_t, Exit::DOUBLES>(context, map, tiles);
  }
}
