// The gather kernel's twin for moves with arithmetic. A thread locates its own bundles, so blocks
// need no tables and no barrier.
#include "cuda/bundles.cuh"
#include "cuda/places.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = 128;
constexpr int WIDTH = 2; // packed bundles for a thread; 1 and 4 were up to 3 points slower
using BundleArguments = Arguments<tm_bundles, 0>;

__device__ __forceinline__ Line line_of(const tm_gather &plan, const uint32_t *sum) {
  Line line;
#pragma unroll
  for (int i = 0; i < TM_OPERANDS; i++) line.offset[i] = tm_operand_bytes(&plan, sum, i);
  return line;
}

__global__ void __launch_bounds__(THREADS)
    packed_kernel(const __grid_constant__ BundleArguments arguments) {
  const tm_gather &plan = arguments.plan.places;
  uint32_t index[WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++) index[e] = (blockIdx.x * WIDTH + e) * THREADS + threadIdx.x;
  const Places<WIDTH> places(plan, index);
  Line lines[WIDTH];
  const auto bundle = [&](int e) {
    return Bundle<Bundles::PACKED>(arguments.map(), &arguments.plan.lines, &lines[e], nullptr, 0);
  };
  Packed source[WIDTH];
  Packed residual[WIDTH];
#pragma unroll
  for (int e = 0; e < WIDTH; e++) {
    lines[e] = line_of(plan, places.sum[e]);
    source[e] = places.inside[e] ? bundle(e).load(TM_SOURCE) : Packed{};
    residual[e] = bundle(e).load_residual();
  }
#pragma unroll
  for (int e = 0; e < WIDTH; e++)
    if (index[e] < plan.count) bundle(e).finish(source[e], residual[e], !places.inside[e]);
}

template <Bundles KIND>
__global__ void __launch_bounds__(THREADS)
    repeats_kernel(const __grid_constant__ BundleArguments arguments) {
  const tm_gather &plan = arguments.plan.places;
  const uint32_t index[] = {blockIdx.x * THREADS + threadIdx.x};
  if (index[0] >= plan.count) return;
  const Places<1> place(plan, index);
  const Line line = line_of(plan, place.sum[0]);
  Bundle<KIND> bundle(arguments.map(), &arguments.plan.lines, &line, nullptr, 0);
  bundle.place = {0, place.repeats(plan, 0)};
  bundle.combine(!place.inside[0]);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_bundles(tm_context *context, const tm_map *map, const tm_bundles *bundles) {
  using namespace tensormove;
  const Bundles kind = bundles_of(map, &bundles->lines);
  const int each = kind == Bundles::PACKED ? WIDTH * THREADS : THREADS;
  const auto kernel = kind == Bundles::PACKED  ? packed_kernel
                      : kind == Bundles::LOOSE ? repeats_kernel<Bundles::LOOSE>
                                               : repeats_kernel<Bundles::DOUBLE>;
  return launch(context, kernel, {tm_ceil_div(bundles->places.count, each), THREADS, 0}, map,
                bundles);
}
