// The square kernel. A thread loads the columns of one square, transposes them in its registers,
// and stores the rows, as words or through the arithmetic. It needs no tables and no barrier.
#include "cuda/bundles.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = 256;
using SquareArguments = Arguments<tm_squares, TM_FEW_CELLS>;

template <int UNIT, int ROWS, int COLS>
struct Square {
  using Row = Array<uint32_t, COLS * UNIT / 4>;
  using Column = Array<uint32_t, ROWS * UNIT / 4>;
  Column column[COLS];

  __device__ __forceinline__ Square(const tm_map *map, const tm_squares *plan, int number) {
    const char *from =
        map->data[TM_SOURCE] + evaluate_small<int64_t>(map, map->offset[TM_SOURCE], number);
#pragma unroll
    for (int col = 0; col < COLS; col++, from += plan->col_step)
      column[col] = *reinterpret_cast<const Column *>(global(from));
  }

  // The elements of two columns, side by side in the lowest bytes.
  __device__ __forceinline__ uint32_t pair(int row, int col) const {
    const int part = row * UNIT / 4;
    const int byte = row * UNIT % 4;
    return __byte_perm(column[col].item[part], column[col + 1].item[part],
                       UNIT == 2 ? 0x5410 + 0x1111 * byte : 0x40 + 0x11 * byte);
  }

  __device__ __forceinline__ Row row(int row) const {
    Row result;
#pragma unroll
    for (int i = 0; i < COLS * UNIT / 4; i++) {
      if constexpr (UNIT == 1) {
        result.item[i] = __byte_perm(pair(row, 4 * i), pair(row, 4 * i + 2), 0x5410);
      } else if constexpr (UNIT == 2) {
        result.item[i] = pair(row, 2 * i);
      } else {
        result.item[i] = column[i].item[row];
      }
    }
    return result;
  }
};

template <int UNIT>
__global__ void __launch_bounds__(THREADS)
    squares_kernel(const __grid_constant__ SquareArguments arguments) {
  constexpr int SIDE = TM_WORD / UNIT;
  using Shape = Square<UNIT, SIDE, SIDE>;
  const tm_map *map = arguments.map();
  const int number = static_cast<int>(blockIdx.x * THREADS + threadIdx.x);
  if (number >= arguments.plan.count) return;
  const Shape square(map, &arguments.plan, number);
  char *to = map->data[TM_OUT] + evaluate_small<int64_t>(map, map->offset[TM_OUT], number);
#pragma unroll
  for (int row = 0; row < SIDE; row++, to += arguments.plan.row_step[TM_OUT])
    *reinterpret_cast<typename Shape::Row *>(global(to)) = square.row(row);
}

template <int UNIT>
__global__ void __launch_bounds__(THREADS)
    arithmetic_squares_kernel(const __grid_constant__ SquareArguments arguments) {
  constexpr int ROWS = TM_ARITHMETIC_ROWS;
  const tm_map *map = arguments.map();
  const tm_squares *plan = &arguments.plan;
  const int number = static_cast<int>(blockIdx.x * THREADS + threadIdx.x);
  if (number >= plan->count) return;
  const Square<UNIT, ROWS, TM_BUNDLE> square(map, plan, number);
  Line lines[ROWS];
#pragma unroll
  for (int i = 0; i < TM_OPERANDS; i++) {
    if (i == TM_SOURCE) continue;
    const int64_t first = evaluate_small<int64_t>(map, map->offset[i], number);
#pragma unroll
    for (int row = 0; row < ROWS; row++) lines[row].offset[i] = first + row * plan->row_step[i];
  }
  const auto bundle = [&](int row) {
    return Bundle<Bundles::PACKED>(map, &plan->lines, &lines[row], nullptr, 0);
  };
  Packed residual[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++) residual[row] = bundle(row).load_residual();
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const auto values = square.row(row);
    Packed source = {};
    memcpy(&source, &values, sizeof values);
    bundle(row).finish(source, residual[row], false);
  }
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_squares(tm_context *context, const tm_map *map, const tm_squares *squares) {
  using namespace tensormove;
  const Grid grid = {tm_ceil_div(squares->count, THREADS), THREADS, 0};
  if (squares->arithmetic) {
    const bool wide = map->dtype[TM_SOURCE] == TM_FLOAT32;
    return launch(context, wide ? arithmetic_squares_kernel<4> : arithmetic_squares_kernel<2>, grid,
                  map, squares);
  }
  const auto kernel = map->unit == 1   ? squares_kernel<1>
                      : map->unit == 2 ? squares_kernel<2>
                                       : squares_kernel<4>;
  return launch(context, kernel, grid, map, squares);
}
