/* Locates the columns of a matrix, and its rows a batch at a time. */
#ifndef TM_CPU_ROWS_H
#define TM_CPU_ROWS_H

#include "cpu/copy.h"

enum { ROW_BATCH = 128 };

TM_INLINE void locate_columns(const tm_cpu_job *job, int64_t first, int64_t count,
                              int64_t *const *tables) {
  tm_walk_offsets(job->map, job->cols, job->matrix->col_coords, first, count, tables);
}

/* Each operand's offsets of `count` rows, followed by those of `ahead` more to fetch meanwhile. */
typedef struct {
  tm_range left;
  int64_t most, ahead; /* neither is over ROW_BATCH */
  int64_t count, known;
  int64_t at[TM_OPERANDS][2 * ROW_BATCH];
} row_list;

TM_INLINE void start_rows(row_list *list, tm_range rows, int64_t most, int64_t ahead) {
  list->left = rows;
  list->most = most;
  list->ahead = ahead;
  list->count = list->known = 0;
}

/* Takes the next batch, or returns false. Rows past the end have offsets of 0. */
static bool next_rows(row_list *list, const tm_cpu_job *job) {
  const int64_t left = list->left.end - list->left.begin;
  if (!left) return false;
  const int64_t kept = list->known - list->count;
  const int64_t count = tm_min(left, list->most);
  const int64_t known = tm_min(left, list->most + list->ahead);
  int64_t *tables[TM_OPERANDS];
  tm_pick_tables(tables, job->map, 2 * ROW_BATCH, list->at);
  for (int i = 0; i < TM_OPERANDS; i++) {
    if (!tables[i]) continue;
    memmove(tables[i], tables[i] + list->count, (size_t)kept * sizeof(int64_t));
    memset(tables[i] + known, 0, (size_t)(count + list->ahead - known) * sizeof(int64_t));
    tables[i] += kept;
  }
  tm_walk_offsets(job->map, job->rows, ~job->matrix->col_coords, list->left.begin + kept,
                  known - kept, tables);
  list->left.begin += count;
  list->count = count;
  list->known = known;
  return true;
}

#endif
