// The run kernel's twin for moves with arithmetic. A block locates its lines, one per thread, and
// then each thread takes bundles, two at a time.
#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = 128;
constexpr int BLOCK_BUNDLES = 4 * THREADS;

template <bool DOUBLES, int CELLS>
__global__ void __launch_bounds__(THREADS)
    lines_kernel(const __grid_constant__ Arguments<tm_lines, CELLS> arguments) {
  const tm_map *map = arguments.map();
  const tm_lines *plan = &arguments.plan;
  const int thread = static_cast<int>(threadIdx.x);
  Line *table = reinterpret_cast<Line *>(shared_memory());

  const int64_t begin = int64_t{blockIdx.x} * BLOCK_BUNDLES;
  const int count =
      static_cast<int>(tm_min(BLOCK_BUNDLES, plan->rows * plan->bundles.size - begin));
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

  const auto bundle_at = [&](int i) {
    const int64_t number = begin + min(i, count - 1);
    const int64_t row = tm_divide(number, &plan->bundles);
    Bundle bundle = {map, plan, &table[row - first_row],
                     tm_bundle_at(plan, number - row * plan->bundles.size)};
    if (i >= count) bundle.place.count = 0;
    return bundle;
  };
  const auto is_filled = [](const Bundle &bundle) { return bundle.line->offset[TM_SOURCE] < 0; };
#pragma unroll 1
  for (int i = thread; i < count; i += DOUBLES ? THREADS : 2 * THREADS) {
    const Bundle a = bundle_at(i);
    if (DOUBLES) {
      a.finish_singly(Global{map->data[TM_SOURCE]}, a.offset(TM_SOURCE), a.step(TM_SOURCE),
                      is_filled(a));
      continue;
    }
    const Packed a_source = is_filled(a) ? Packed{} : a.load(TM_SOURCE);
    const Packed a_residual = a.load_residual();
    const Bundle b = bundle_at(i + THREADS);
    const Packed b_source = is_filled(b) ? Packed{} : b.load(TM_SOURCE);
    const Packed b_residual = b.load_residual();
    a.finish(a_source, a_residual, is_filled(a));
    b.finish(b_source, b_residual, is_filled(b));
  }
}

template <int CELLS>
tm_status launch_lines(tm_context *context, const tm_map *map, const tm_lines *lines) {
  const Grid grid = {tm_ceil_div(lines->rows * lines->bundles.size, BLOCK_BUNDLES), THREADS,
                     (BLOCK_BUNDLES / lines->bundles.size + 2) * int64_t{sizeof(Line)}};
  return launch(context, has_doubles(map) ? lines_kernel<true, CELLS> : lines_kernel<false, CELLS>,
                grid, map, lines);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_lines(tm_context *context, const tm_map *map, const tm_lines *lines) {
  using namespace tensormove;
  return map->cells > FEW_CELLS ? launch_lines<TM_MAX_CELLS>(context, map, lines)
                                : launch_lines<FEW_CELLS>(context, map, lines);
}
