#include "cpu/isa.h"

#ifdef __x86_64__
#define TM_VECTOR 64
#define TM_KERNELS tm_avx512_kernels
TM_BEGIN_TARGET("avx512f,avx512bw,avx512vl,avx512vbmi,f16c,bmi2")
#include "cpu/kernels.h"
TM_END_TARGET
#endif
