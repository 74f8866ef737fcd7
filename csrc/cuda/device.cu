// What the planners ask about the current GPU.
#include "cuda/launch.cuh"

tm_status tm_cuda_processors(tm_context *context, int *count) {
  using tensormove::check;
  int device = 0;
  TM_TRY(check(context, cudaGetDevice(&device)));
  return check(context, cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device));
}
