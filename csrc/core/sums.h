/* The plan of the GPU's sums of an image's channels.
 *
 * A thread adds up vectors of one column, at every few positions of a share. Where channels are
 * innermost, a column is a vector's channels, and neighbouring threads take neighbouring columns.
 * Elsewhere it is one channel, a vector counts as one position, and they take neighbouring ones. */
#ifndef TM_CORE_SUMS_H
#define TM_CORE_SUMS_H

#include "core/map.h"

enum { TM_SUM_THREADS = 256 };

typedef struct {
  const char *data;
  char *out;
  tm_dtype dtype;
  bool across;     /* a vector holds several channels */
  int unit;        /* bytes in a vector */
  int width;       /* channels in a column */
  int tile, lanes; /* a block's columns, and the threads for each */
  int64_t columns, tiles;
  int64_t positions, each, shares;
  tm_divider line; /* positions in one image */
  int64_t step[3]; /* to the next image, column and position */
  int64_t out_step;
} tm_sums;

/* One thread's work. It has none if its positions are empty. */
typedef struct {
  int64_t share, first_column;
  int column, lane; /* within the block */
  tm_range positions;
} tm_summer;

TM_INLINE tm_summer tm_summer_of(const tm_sums *plan, uint32_t block, int thread) {
  tm_summer s;
  s.share = block / (uint32_t)plan->tiles;
  s.first_column = (block - s.share * plan->tiles) * plan->tile;
  s.column = plan->across ? thread % plan->tile : thread / plan->lanes;
  s.lane = plan->across ? thread / plan->tile : thread % plan->lanes;
  const int64_t end = tm_min((s.share + 1) * plan->each, plan->positions);
  s.positions.begin = s.share * plan->each + s.lane;
  s.positions.end = s.first_column + s.column < plan->columns ? end : 0;
  return s;
}

TM_INLINE const char *tm_summand_at(const tm_sums *plan, const tm_summer *s, int64_t position) {
  const int64_t image = tm_divide(position, &plan->line);
  return plan->data + image * plan->step[0] + (s->first_column + s->column) * plan->step[1] +
         (position - image * plan->line.size) * plan->step[2];
}

/* Takes the checked arguments of tm_sum_channels, with at least one channel. */
void tm_plan_sums(tm_sums *plan, const tm_tensor *out, const tm_tensor *image);

#endif
