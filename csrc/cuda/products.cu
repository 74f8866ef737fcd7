// The last step of temporal_interlace's backward: from the pieces' products to the gradients of the
// offset and the weight. A crew of threads finishes one group of one clip; its teams share the
// frames, and their lanes the pieces.
#include "cuda/teams.cuh"

namespace tensormove {
namespace {

constexpr int THREADS = 512;

struct Crews {
  tm_taps taps;
  int log_team, log_crew;
};

__global__ void __launch_bounds__(THREADS)
    products_kernel(const __grid_constant__ Arguments<Crews, TM_FEW_CELLS> arguments) {
  const tm_taps *taps = &arguments.plan.taps;
  const int log_team = arguments.plan.log_team;
  const int team = 1 << log_team;
  const int crew = 1 << arguments.plan.log_crew;
  const int thread = static_cast<int>(threadIdx.x);
  const int lane = thread & (team - 1);
  const int64_t pair = (int64_t{blockIdx.x} * blockDim.x + thread) >> arguments.plan.log_crew;
  const int64_t n = tm_divide(pair, &taps->groups);
  const int64_t g = pair - n * taps->groups.size;
  const bool busy = n < taps->clips;
  const tm_split split = busy ? tm_split_offset(arguments.map(), taps, n, g) : tm_split{};
  wait_for_last_launch();
  double sum = 0;
#pragma unroll 1
  for (int64_t first = 0; first < taps->frames.size; first += crew >> log_team) {
    const int64_t t = first + ((thread & (crew - 1)) >> log_team);
    const bool exists = busy && t < taps->frames.size;
    double product[2] = {};
    if (exists) tm_sum_products(taps, pair, &split, t, lane, team, product);
    for (double &part : product) part = team_sum(part, team);
    if (exists && lane == 0) sum += tm_finish_frame(taps, &split, n, t, g, product);
  }
  __shared__ double sums[THREADS];
  sums[thread] = sum;
  __syncthreads();
  if (!busy || thread & (crew - 1)) return;
  for (int other = team; other < crew; other += team) sum += sums[thread + other];
  tm_cube_store(&taps->offset_grad, n, 0, g, sum);
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_products(tm_context *context, const tm_map *map, const tm_taps *taps) {
  using namespace tensormove;
  Crews crews = {*taps, tm_log2_up(tm_clamp(taps->pieces.size / 2, 1, WARP))};
  crews.log_crew = crews.log_team + tm_log2_up(tm_clamp(taps->frames.size, 1, THREADS / WARP));
  const int64_t threads = tm_max(1 << crews.log_crew, THREADS / 4);
  Grid grid = {tm_ceil_div((taps->clips * taps->groups.size) << crews.log_crew, threads), threads};
  grid.early = taps->jobs > 0;
  return launch(context, products_kernel, grid, map, &crews);
}
