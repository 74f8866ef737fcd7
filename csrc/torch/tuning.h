// Process-wide settings for tests and benchmarks, so that autograd's threads see them too.
#pragma once

#include "tensormove.h"

namespace tensormove {

tm_tuning current_tuning();

// Adds tm_kernel bits to the set that tests read.
void note_kernels(unsigned kernels);

} // namespace tensormove
