// The tile kernel. Each thread keeps one gang of columns and walks down the rows, so a warp reads
// along the source; elements land in shared memory in the output's order; and the tile leaves as
// aligned words, or as bundles through the arithmetic. Locating the columns, rows and lines costs
// more than moving a tile, so a block takes several tiles in turn and keeps its tables.
#include <type_traits>

#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = TM_TILE_THREADS;
constexpr int RESIDENT_BLOCKS = 4; // on a multiprocessor
constexpr int WAVES = 2; // evens out the multiprocessors; 4 loses more to the tables than it gains

// The tile in shared memory.
struct Tile {
  char *data;
  const tm_tiles *plan;

  __device__ int spread(int slot) const {
    return slot + tm_divide_small(slot, plan->segment.small) * plan->gap;
  }
  __device__ const char *at(int slot) const { return data + spread(slot); }
  __device__ bool has_word(int slot) const { return slot % TM_WORD == 0; }
  __device__ Word word(int slot) const {
    const uint32_t *parts = reinterpret_cast<const uint32_t *>(at(slot));
    return {{parts[0], parts[1], parts[2], parts[3]}};
  }

  // A word at any slot from -15 on, which may span a gap.
  __device__ Word any_word(int slot) const {
    const int segments = tm_divide_small(max(slot, 0), plan->segment.small);
    const int first = slot & ~3;
    const int room = (segments + 1) * static_cast<int>(plan->segment.size) - first;
    const char *start = data + first + segments * plan->gap;
    uint32_t parts[5];
#pragma unroll
    for (int i = 0; i < 5; i++)
      parts[i] = reinterpret_cast<const uint32_t *>(4 * i < room ? start : start + plan->gap)[i];
    return skip_bytes(parts, slot & 3);
  }
};

// One of a block's tiles.
struct Turn {
  Line base;       // the offsets that its plain axes give
  int64_t varying; // the index that the others give
};

struct Tables {
  int64_t *row_source; // both in the order that threads read them; negative where there is none
  int *row_slot;
  void *lines;
  Turn *turns;
  Tile tile;

  __device__ explicit Tables(const tm_tiles *plan, char *memory)
      : row_source(reinterpret_cast<int64_t *>(memory)),
        row_slot(reinterpret_cast<int *>(memory + plan->row_slots_at)),
        lines(memory + plan->lines_at), turns(reinterpret_cast<Turn *>(memory + plan->turns_at)),
        tile{memory + plan->tile_at, plan} {}
};

__device__ __forceinline__ void locate_turn(Turn *turn, const tm_map *map, const tm_tiles *plan,
                                            int number) {
  int64_t plain = 0;
  int64_t varying = 0;
#pragma unroll 1
  for (int i = plan->grid.begin; i < plan->grid.end; i++) {
    const auto &digit = map->cell[i].digit;
    const int above = tm_divide_small(number, digit.radix.small);
    const int64_t index =
        tm_min((number - above * static_cast<int>(digit.radix.size)) * digit.weight, digit.last);
    plain += i < plan->first_varying ? index : 0;
    varying += i < plan->first_varying ? 0 : index;
    number = above;
  }
  locate_line(&turn->base, map, plain);
  turn->varying = varying;
}

// Rows go to the first threads and lines to the last, so that different warps share the work.
template <bool ARITHMETIC>
__device__ __forceinline__ void fill_tables(const tm_map *map, const tm_tiles *plan,
                                            const Tables &tables, int64_t origin) {
  const int thread = static_cast<int>(threadIdx.x);
  const int depth = static_cast<int>(plan->depth.size);
#pragma unroll 1
  for (int i = thread; i < plan->row_step * depth; i += THREADS) {
    const int first = tm_divide_small(i, plan->depth.small);
    const int row = first + (i - first * depth) * plan->row_step;
    tables.row_source[i] = tables.row_slot[i] = -1;
    if (row >= plan->rows) continue;
    const int64_t index = evaluate_small<int64_t>(map, plan->row_index, row);
    const int64_t source = tm_coords_offset(map, ~plan->col_coords, origin + index);
    if (source >= 0)
      tables.row_source[i] = source + tm_evaluate(map, map->offset[TM_SOURCE], index);
    tables.row_slot[i] = tables.tile.spread(evaluate_small<int>(map, plan->row_slot, row));
  }
#pragma unroll 1
  for (int i = THREADS - 1 - thread; i < plan->line_count; i += THREADS) {
    const int64_t index = origin + evaluate_small<int64_t>(map, plan->line_index, i);
    if (ARITHMETIC) {
      locate_line(static_cast<Line *>(tables.lines) + i, map, index);
    } else {
      static_cast<int64_t *>(tables.lines)[i] = tm_evaluate(map, map->offset[TM_OUT], index);
    }
  }
}

// A thread's gang of columns, and its share of the rows.
template <class Unit, int GANG>
struct Column {
  // Narrow elements stay packed until they are stored, to save registers.
  using Part = std::conditional_t<GANG == 1, Unit, uint32_t>;
  static constexpr int PER_PART = sizeof(Part) / sizeof(Unit); // NOLINT(bugprone-sizeof-expression)
  using Gang = Array<Part, GANG / PER_PART>;
  // Loads in flight: 64 bytes, as far as registers allow.
  static constexpr int BATCH = sizeof(Gang) >= 4 ? 64 / sizeof(Gang) : 20;

  int first_entry, col;
  int64_t source = 0;
  int slot[GANG];

  __device__ __forceinline__ Column(const tm_map *map, const tm_tiles *plan, const Tile &tile) {
    const int thread = static_cast<int>(threadIdx.x);
    const int first_row = tm_divide_small(thread, plan->gangs.small);
    first_entry = first_row < plan->row_step ? first_row * static_cast<int>(plan->depth.size) : -1;
    col = (thread - first_row * static_cast<int>(plan->gangs.size)) * GANG;
#pragma unroll
    for (int i = 0; i < GANG; i++)
      slot[i] = tile.spread(evaluate_small<int>(map, plan->col_slot, col + i));
  }

  static __device__ __forceinline__ Unit element(const Gang &gang, int i) {
    if constexpr (PER_PART == 1) {
      return gang.item[i];
    } else {
      return static_cast<Unit>(gang.item[i / PER_PART] >> 8 * sizeof(Unit) * (i % PER_PART));
    }
  }

  __device__ __forceinline__ void locate(const tm_map *map, const tm_tiles *plan, int64_t origin) {
    source = tm_source_offset(map, plan->col_coords,
                              origin + evaluate_small<int64_t>(map, plan->col_index, col));
  }

  __device__ __forceinline__ void load(const tm_map *map, const tm_tiles *plan,
                                       const Tables &tables, int64_t base) const {
    if (first_entry < 0) return;
    const char *from = map->data[TM_SOURCE] + base + source;
    const auto *sources =
        reinterpret_cast<const Array<int64_t, TM_TILE_ROWS> *>(tables.row_source + first_entry);
    const auto *slots =
        reinterpret_cast<const Array<int, TM_TILE_ROWS> *>(tables.row_slot + first_entry);
    Gang fill;
    memcpy(&fill, map->fill, sizeof fill);
    constexpr int STEPS = BATCH / TM_TILE_ROWS;
#pragma unroll 1
    for (int left = static_cast<int>(plan->depth.size) / TM_TILE_ROWS; left > 0;
         left -= STEPS, sources += STEPS, slots += STEPS) {
      Gang gangs[STEPS][TM_TILE_ROWS];
#pragma unroll
      for (int s = 0; s < STEPS; s++) {
        if (s >= left) break;
        const auto rows = sources[s];
#pragma unroll
        for (int r = 0; r < TM_TILE_ROWS; r++) {
          gangs[s][r] = fill;
          if (source >= 0 && rows.item[r] >= 0)
            gangs[s][r] = *reinterpret_cast<const Gang *>(from + rows.item[r]);
        }
      }
#pragma unroll
      for (int s = 0; s < STEPS; s++) {
        if (s >= left) break;
        const auto rows = slots[s];
#pragma unroll
        for (int r = 0; r < TM_TILE_ROWS; r++) {
#pragma unroll
          for (int i = 0; i < GANG; i++)
            if (rows.item[r] >= 0)
              *reinterpret_cast<Unit *>(tables.tile.data + slot[i] + rows.item[r]) =
                  element(gangs[s][r], i);
        }
      }
    }
  }
};

// How a tile leaves shared memory.
struct AsWords {
  static constexpr bool ARITHMETIC = false;

  static __device__ __forceinline__ void prepare(const tm_map *, const tm_tiles *, const Tables &,
                                                 const Line &) {}

  template <class Unit>
  static __device__ __forceinline__ void store(const tm_map *map, const tm_tiles *plan,
                                               const Tables &tables, const Line &base) {
    const int64_t *lines = static_cast<const int64_t *>(tables.lines);
    const int words = static_cast<int>(plan->words.size);
    const int count = plan->line_count * words;
    char *to = map->data[TM_OUT] + base.offset[TM_OUT];
    if (plan->aligned) {
#pragma unroll 2
      for (int i = static_cast<int>(threadIdx.x); i < count; i += THREADS) {
        const int line = tm_divide_small(i, plan->words.small);
        store_word(to + lines[line] + (i - line * words) * TM_WORD, tables.tile.word(i * TM_WORD));
      }
      return;
    }
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < count; i += THREADS) {
      const int line = tm_divide_small(i, plan->words.small);
      char *out = to + lines[line];
      const int start =
          (i - line * words) * TM_WORD - (static_cast<int>(tm_address(out)) & (TM_WORD - 1));
      if (start >= plan->line_bytes) continue;
      store_bytes<sizeof(Unit)>(out + start, tables.tile.any_word(line * plan->line_bytes + start),
                                max(-start, 0), min(plan->line_bytes - start, int{TM_WORD}));
    }
  }
};

template <Bundles KIND>
struct AsBundles {
  static constexpr bool ARITHMETIC = true;

  // Starts the residual on its way, so that it does not wait for the source.
  static __device__ __forceinline__ void prepare(const tm_map *map, const tm_tiles *plan,
                                                 const Tables &tables, const Line &base) {
    if (!map->data[TM_RESIDUAL]) return;
    const int bundles = static_cast<int>(plan->lines.bundles.size);
    const int length = static_cast<int>(plan->lines.length);
#pragma unroll 1
    for (int i = 2 * static_cast<int>(threadIdx.x); i < plan->line_count * bundles;
         i += 2 * THREADS) {
      const int line = tm_divide_small(i, plan->lines.bundles.small);
      prefetch(map->data[TM_RESIDUAL] + base.offset[TM_RESIDUAL] +
               static_cast<const Line *>(tables.lines)[line].offset[TM_RESIDUAL] +
               min((i - line * bundles) * TM_BUNDLE, length - 1) * plan->lines.stride[TM_RESIDUAL]);
    }
  }

  template <class Unit>
  static __device__ __forceinline__ void store(const tm_map *map, const tm_tiles *plan,
                                               const Tables &tables, const Line &base) {
    constexpr int SIZE = sizeof(Unit);
    constexpr tm_dtype WIDTH = SIZE == 2 ? TM_FLOAT16 : TM_FLOAT32;
    const int bundles = static_cast<int>(plan->lines.bundles.size);
    const int step = static_cast<int>(plan->lines.lanes.size) * SIZE;
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < plan->line_count * bundles; i += THREADS) {
      const int line = tm_divide_small(i, plan->lines.bundles.small);
      const Bundle<KIND> bundle(map, &plan->lines, static_cast<const Line *>(tables.lines) + line,
                                &base, i - line * bundles);
      const int slot = line * plan->line_bytes + static_cast<int>(bundle.place.first) * SIZE;
      if (KIND == Bundles::DOUBLE) {
        bundle.finish_singly(tables.tile, slot, step, false);
        continue;
      }
      const Packed residual = bundle.load_residual();
      bundle.finish(KIND == Bundles::PACKED
                        ? load_packed(tables.tile, WIDTH, slot)
                        : load_bundle(tables.tile, WIDTH, slot, step, bundle.place.count),
                    residual, false);
    }
  }
};

template <class Unit, int GANG, class Exit>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    tiles_kernel(const __grid_constant__ Arguments<tm_tiles, TM_FEW_CELLS> arguments) {
  const tm_map *map = arguments.map();
  const tm_tiles *plan = &arguments.plan;
  const Tables tables(plan, shared_memory());
  warm_up(map);

  // Blocks take turns at neighbouring tiles, unless only a range of them would share its tables.
  const unsigned each = static_cast<unsigned>(plan->count) / gridDim.x;
  const unsigned extra = static_cast<unsigned>(plan->count) % gridDim.x;
  const unsigned turns = each + (blockIdx.x < extra);
  const unsigned turn = threadIdx.x - THREADS / 2;
  if (turn < turns) {
    const unsigned number = plan->first_varying == plan->grid.end
                                ? blockIdx.x + turn * gridDim.x
                                : blockIdx.x * each + min(blockIdx.x, extra) + turn;
    locate_turn(&tables.turns[turn], map, plan, static_cast<int>(number));
  }
  Column<Unit, GANG> column(map, plan, tables.tile);

  int64_t located = -1;
#pragma unroll 1
  for (const Turn *t = tables.turns; t < tables.turns + turns; t++) {
    __syncthreads();
    if (t->varying != located) {
      located = t->varying;
      fill_tables<Exit::ARITHMETIC>(map, plan, tables, located);
      column.locate(map, plan, located);
      __syncthreads();
    }
    Exit::prepare(map, plan, tables, t->base);
    column.load(map, plan, tables, t->base.offset[TM_SOURCE]);
    __syncthreads();
    Exit::template store<Unit>(map, plan, tables, t->base);
  }
}

template <class Unit, class Exit>
tm_status launch_tiles(tm_context *context, const tm_map *map, const tm_tiles *plan) {
  int processors = 0;
  TM_TRY(tm_cuda_processors(context, &processors));
  const int64_t wave = int64_t{processors} * RESIDENT_BLOCKS * WAVES;
  const int64_t blocks = tm_round_up(tm_ceil_div(plan->count, TM_TILE_TURNS), wave);
  const Grid grid = {tm_min(blocks, plan->count), THREADS, plan->shared_bytes};
  if constexpr (sizeof(Unit) * TM_TILE_GANG <= TM_WORD) {
    if (plan->gang > 1)
      return launch(context, tiles_kernel<Unit, TM_TILE_GANG, Exit>, grid, map, plan);
  }
  return launch(context, tiles_kernel<Unit, 1, Exit>, grid, map, plan);
}

template <Bundles KIND>
tm_status launch_bundles(tm_context *context, const tm_map *map, const tm_tiles *plan) {
  if constexpr (KIND == Bundles::DOUBLE) {
    if (map->dtype[TM_SOURCE] == TM_FLOAT64)
      return launch_tiles<uint64_t, AsBundles<KIND>>(context, map, plan);
  }
  if (map->dtype[TM_SOURCE] == TM_FLOAT32)
    return launch_tiles<uint32_t, AsBundles<KIND>>(context, map, plan);
  return launch_tiles<uint16_t, AsBundles<KIND>>(context, map, plan);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_tiles(tm_context *context, const tm_map *map, const tm_tiles *tiles,
                        bool arithmetic) {
  using namespace tensormove;
  if (arithmetic) {
    const Bundles kind = bundles_of(map, &tiles->lines);
    if (kind == Bundles::PACKED) return launch_bundles<Bundles::PACKED>(context, map, tiles);
    if (kind == Bundles::LOOSE) return launch_bundles<Bundles::LOOSE>(context, map, tiles);
    return launch_bundles<Bundles::DOUBLE>(context, map, tiles);
  }
  return with_unit(map->unit, [&](auto unit) {
    return launch_tiles<decltype(unit), AsWords>(context, map, tiles);
  });
}
