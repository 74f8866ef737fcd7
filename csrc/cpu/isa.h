/* Everything that the kernels include, so that an isa_*.c file can read it before it switches to
 * its instruction set. */
#ifndef TM_CPU_ISA_H
#define TM_CPU_ISA_H

#include <sched.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "cpu/job.h"

#define TM_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define TM_BEGIN_TARGET(features)                                                                  \
  TM_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define TM_END_TARGET TM_PRAGMA(clang attribute pop)
#else
#define TM_BEGIN_TARGET(features) TM_PRAGMA(GCC target(features))
#define TM_END_TARGET
#endif

#endif
