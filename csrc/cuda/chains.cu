// The chain kernel. A thread loads a batch of links, then stores each in the one before it.
#include "cuda/words.cuh"

namespace tensormove {
namespace {

constexpr int BATCH = 16; // up to 10 points over 8

template <class Unit, int MOVED>
struct Chain {
  const tm_chains &plan;
  tm_link link;

  __device__ Unit *at() const {
    return global(reinterpret_cast<Unit *>(tm_link_at(&plan, MOVED, &link)));
  }

  __device__ Held<Unit> fill() const {
    Held<Unit> value;
    memcpy(&value, plan.fill, sizeof value);
    return value;
  }

  template <int MOST>
  __device__ __forceinline__ void move(int links) {
    Unit *place[MOST + 1] = {at()};
    Held<Unit> value[MOST];
#pragma unroll
    for (int b = 0; b < MOST; b++) {
      if (b == links) break;
      const bool inside = tm_follow(&plan, MOVED, &link);
      place[b + 1] = at();
      value[b] = fill();
      if (inside) value[b] = *global(place[b + 1]);
    }
#pragma unroll
    for (int b = 0; b < MOST; b++) {
      if (b == links) break;
      *global(place[b]) = static_cast<Unit>(value[b]);
    }
  }
};

template <class Unit, int MOVED>
__global__ void __launch_bounds__(TM_CHAIN_THREADS)
    chains_kernel(const __grid_constant__ tm_chains plan) {
  const uint32_t first = blockIdx.x * TM_CHAIN_THREADS;
  const uint32_t thread = first + threadIdx.x;
  Chain<Unit, MOVED> chain = {plan,
                              tm_first_link(&plan, MOVED, first >= plan.second_share, thread)};
  int left = chain.link.links - 1;
  wait_for_last_launch();
  if (left < 0) return;
  Unit *saved = reinterpret_cast<Unit *>(plan.saved);
  if (plan.saving) {
    *global(saved + thread) = *chain.at();
    return;
  }
  Held<Unit> last = chain.fill();
  if (saved || plan.wrap) last = *global(saved ? saved + thread : chain.at());
#pragma unroll 1
  for (; left >= BATCH; left -= BATCH) chain.template move<BATCH>(BATCH);
  chain.template move<BATCH - 1>(left);
  Unit *end = chain.at();
  *end = static_cast<Unit>(tm_follow(&plan, MOVED, &chain.link) ? last : chain.fill());
}

template <class Unit>
auto kernel_for(int moved) {
  return moved == 1   ? chains_kernel<Unit, 1>
         : moved == 2 ? chains_kernel<Unit, 2>
                      : chains_kernel<Unit, TM_CHAIN_MOVED>;
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_chains(tm_context *context, const tm_chains *plan) {
  using namespace tensormove;
  Grid grid = {tm_ceil_div(tm_share_numbers(plan), TM_CHAIN_THREADS), TM_CHAIN_THREADS, 0};
  grid.early = plan->saved && !plan->saving;
  return with_unit(plan->unit, [&](auto unit) {
    using Unit = decltype(unit);
    return launch(context, kernel_for<Unit>(plan->moved_axes), grid, *plan);
  });
}
