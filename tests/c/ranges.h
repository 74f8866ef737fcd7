/* The tests' thread pool. */
#ifndef RANGES_H
#define RANGES_H

#include "tensormove.h"

enum { MAX_THREADS = 4 };

/* Runs a task on `parts` ranges: each on a thread of its own, or else on this one, last first. */
void run_ranges(int64_t count, tm_task task, void *argument, int parts, bool threaded);

#endif
