// The run kernel's twin, which serves any move with arithmetic. A block locates its lines, one per
// thread, and then each thread takes bundles.
#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = 128;
constexpr int SHARE = 4 * THREADS; // bundles in a block

template <Bundles KIND>
__global__ void __launch_bounds__(THREADS)
    lines_kernel(const __grid_constant__ Arguments<tm_lines, TM_MAX_CELLS> arguments) {
  const tm_map *map = arguments.map();
  const tm_lines *plan = &arguments.plan;
  const int thread = static_cast<int>(threadIdx.x);
  Line *table = reinterpret_cast<Line *>(shared_memory());
  warm_up(map);

  const int64_t begin = int64_t{blockIdx.x} * SHARE;
  const int count = static_cast<int>(tm_min(SHARE, plan->rows * plan->bundles.size - begin));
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
  const int second_row = static_cast<int>(tm_min(plan->bundles.size - first, SHARE));
#pragma unroll 1
  for (int i = thread; i < count; i += THREADS) {
    const int later = tm_divide_small(max(i - second_row, 0), plan->bundles.small);
    const int64_t number =
        i < second_row ? first + i : i - second_row - later * static_cast<int>(plan->bundles.size);
    const Line *line = &table[i < second_row ? 0 : later + 1];
    Bundle<KIND>(map, plan, line, nullptr, number).combine(line->offset[TM_SOURCE] < 0);
  }
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_lines(tm_context *context, const tm_map *map, const tm_lines *lines) {
  using namespace tensormove;
  const Grid grid = {tm_ceil_div(lines->rows * lines->bundles.size, SHARE), THREADS,
                     (SHARE / lines->bundles.size + 2) * int64_t{sizeof(Line)}};
  const bool wide = bundles_of(map, lines) == Bundles::DOUBLE;
  return launch(context, wide ? lines_kernel<Bundles::DOUBLE> : lines_kernel<Bundles::LOOSE>, grid,
                map, lines);
}
