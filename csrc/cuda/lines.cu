// The run kernel's twin for moves with arithmetic. A block locates its lines, one per thread, and
// then each thread takes bundles, two at a time if they are packed.
#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = 128;
constexpr int FULL_GPU = 1 << 18; // bundles

// A small move waits for memory once if each thread takes one bundle.
__host__ __device__ int bundles_per_block(const tm_lines *plan) {
  return plan->rows * plan->bundles.size < FULL_GPU ? THREADS : 4 * THREADS;
}

template <Bundles KIND, int CELLS>
__global__ void __launch_bounds__(THREADS)
    lines_kernel(const __grid_constant__ Arguments<tm_lines, CELLS> arguments) {
  const tm_map *map = arguments.map();
  const tm_lines *plan = &arguments.plan;
  const int thread = static_cast<int>(threadIdx.x);
  Line *table = reinterpret_cast<Line *>(shared_memory());
  warm_up(map);

  const int share = bundles_per_block(plan);
  const int64_t begin = int64_t{blockIdx.x} * share;
  const int count = static_cast<int>(tm_min(share, plan->rows * plan->bundles.size - begin));
  const int64_t first_row = tm_divide(begin, &plan->bundles);
  const int rows = static_cast<int>(tm_divide(begin + count - 1, &plan->bundles) - first_row + 1);
#pragma unroll 1
  for (int i = thread; i < rows; i += THREADS) {
    const int64_t index = (first_row + i) * plan->length;
    const int64_t source = tm_coords_offset(map, TM_ALL_COORDS, index);
    locate_line(&table[i], map, index);
    table[i].offset[TM_SOURCE] = source < 0 ? TM_FILLED : table[i].offset[TM_SOURCE] + source;
  }
  __syncthreads();

  const int64_t first = begin - first_row * plan->bundles.size;
  const int second_row = static_cast<int>(tm_min(plan->bundles.size - first, share));
  const auto bundle_at = [&](int i) {
    const int later = tm_divide_small(max(i - second_row, 0), plan->bundles.small);
    const int64_t number =
        i < second_row ? first + i : i - second_row - later * static_cast<int>(plan->bundles.size);
    return Bundle<KIND>(map, plan, &table[i < second_row ? 0 : later + 1], nullptr, number);
  };
  const auto is_filled = [](const Bundle<KIND> &bundle) {
    return bundle.line->offset[TM_SOURCE] < 0;
  };
#pragma unroll 1
  for (int i = thread; i < count; i += THREADS) {
    const Bundle<KIND> a = bundle_at(i);
    if (KIND == Bundles::DOUBLE) {
      a.finish_singly(Global{map->data[TM_SOURCE]}, a.offset(TM_SOURCE), a.step(TM_SOURCE),
                      is_filled(a));
      continue;
    }
    const Packed a_source = is_filled(a) ? Packed{} : a.load(TM_SOURCE);
    const Packed a_residual = a.load_residual();
    if (KIND == Bundles::PACKED && i + THREADS < count) {
      const Bundle<KIND> b = bundle_at(i += THREADS);
      const Packed b_source = is_filled(b) ? Packed{} : b.load(TM_SOURCE);
      b.finish(b_source, b.load_residual(), is_filled(b));
    }
    a.finish(a_source, a_residual, is_filled(a));
  }
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_lines(tm_context *context, const tm_map *map, const tm_lines *lines) {
  using namespace tensormove;
  const int share = bundles_per_block(lines);
  const Grid grid = {tm_ceil_div(lines->rows * lines->bundles.size, share), THREADS,
                     (share / lines->bundles.size + 2) * int64_t{sizeof(Line)}};
  const Bundles kind = bundles_of(map, lines);
  if (kind == Bundles::DOUBLE)
    return launch(context, lines_kernel<Bundles::DOUBLE, TM_MAX_CELLS>, grid, map, lines);
  if (map->cells > TM_FEW_CELLS)
    return launch(context, lines_kernel<Bundles::LOOSE, TM_MAX_CELLS>, grid, map, lines);
  return launch(context,
                kind == Bundles::PACKED ? lines_kernel<Bundles::PACKED, TM_FEW_CELLS>
                                        : lines_kernel<Bundles::LOOSE, TM_FEW_CELLS>,
                grid, map, lines);
}
