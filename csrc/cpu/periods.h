/* Finds what repeats in a move, so that the run and line kernels locate it only once. */
#ifndef TM_CPU_PERIODS_H
#define TM_CPU_PERIODS_H

#include "cpu/job.h"

/* Gives a job of runs two walks: along its rows and, if those are few, across their period. */
void tm_walk_rows(tm_cpu_job *job, tm_walk *walks, const tm_move *move);

/* Gives a job of lines its walk across images, if it has several with edges. */
void tm_walk_images(tm_cpu_job *job, tm_walk *walk, const tm_move *move);

#endif
