#define TM_VECTOR 16
#define TM_KERNELS tm_baseline_kernels
#include "cpu/kernels.h"
