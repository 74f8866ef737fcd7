/* Defines the table TM_KERNELS for the register width TM_VECTOR. */
#include "cpu/chains.h"
#include "cpu/deal.h"
#include "cpu/interlace.h"
#include "cpu/loops.h"
#include "cpu/runs.h"
#include "cpu/sheets.h"
#include "cpu/slabs.h"
#include "cpu/slide.h"
#include "cpu/sums.h"
#include "cpu/tiles.h"

/* SSE2 has no shuffle of bytes. AVX-512 takes the weave of AVX2. */
#if TM_VECTOR == 32 || defined(__aarch64__)
#include "cpu/weave.h"
#else
#define weave_task NULL
#endif

const tm_cpu_kernels TM_KERNELS = {runs_task,  slide_task,  lines_task,   slabs_task,
                                   tiles_task, weave_task,  deal_task,    interlace_task,
                                   sums_task,  chains_task, copy_in_loops};
