#include "cpu/isa.h"

#ifdef __x86_64__
#define TM_VECTOR 32
#define TM_KERNELS tm_avx2_kernels
TM_BEGIN_TARGET("avx2,f16c,bmi2")
#include "cpu/kernels.h"
TM_END_TARGET
#endif
