#include "tuning.h"

#include <torch/library.h>

#include <atomic>

namespace tensormove {
namespace {

struct {
  std::atomic<int64_t> isa, kernel, chunk_bytes, scratch_bytes, ran;
} settings;

void configure(int64_t isa, int64_t kernel, int64_t chunk_bytes, int64_t scratch_bytes) {
  settings.isa = isa;
  settings.kernel = kernel;
  settings.chunk_bytes = chunk_bytes;
  settings.scratch_bytes = scratch_bytes;
}

} // namespace

tm_tuning current_tuning() {
  return {static_cast<tm_isa>(settings.isa.load()), static_cast<tm_kernel>(settings.kernel.load()),
          settings.chunk_bytes, settings.scratch_bytes};
}

void note_kernels(unsigned kernels) {
  // Reading first keeps threads from fighting over the cache line on every call.
  if (kernels & ~settings.ran) settings.ran |= kernels;
}

// A namespace apart, because these are no ops and no saved program may hold them.
TORCH_LIBRARY(_tensormove_tuning, library) {
  library.def("configure", configure);
  library.def("take_kernels", [] { return settings.ran.exchange(0); });
  library.def("best_isa", [] { return static_cast<int64_t>(tm_best_isa()); });
  library.def("has_cuda", [] { return tm_has_cuda(); });
}

} // namespace tensormove
