#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include <stdbool.h>

/* Set by the stand-in GPU. */
extern bool gpu_left_work_undone;

#endif
