/* The slab kernel with arithmetic, for short lines. Each operand's part of a row is packed into one
 * long line, by copies that are listed once for all rows. */
#ifndef TM_CPU_PACKED_H
#define TM_CPU_PACKED_H

#include "cpu/lines.h"
#include "cpu/rows.h"

/* `count` runs that follow each other in the packed line. */
typedef struct {
  int64_t at, stride;
  int bytes, count;
} comb;

typedef struct {
  int count;
  comb comb[TM_PACKED_COLS];
} comb_list;

typedef struct {
  sheet line; /* the columns that have a source */
  int64_t stride[TM_OPERANDS];
  bool direct[TM_OPERANDS]; /* it is a line already, or one number */
  comb_list list[TM_OPERANDS], filled;
} packing;

static void list_combs(comb_list *list, const int64_t *at, int64_t count, int size) {
  comb *last = NULL;
  list->count = 0;
  for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
    while (end < count && at[end] == at[end - 1] + size) end++;
    const comb next = {at[begin], 0, (int)(end - begin) * size, 1};
    const bool alike = last && last->bytes == next.bytes;
    if (alike && last->count == 1) last->stride = next.at - last->at;
    if (alike && next.at == last->at + last->count * last->stride) {
      last->count++;
    } else {
      last = &list->comb[list->count++];
      *last = next;
    }
  }
}

static void plan_packing(packing *p, const tm_cpu_job *job, int64_t first) {
  const tm_map *map = job->map;
  const int64_t cols = tm_min(job->matrix->col_block, job->matrix->cols - first);
  int64_t at[TM_OPERANDS][TM_PACKED_COLS];
  int64_t filled[TM_PACKED_COLS];
  int64_t *tables[TM_OPERANDS];
  tm_pick_tables(tables, map, TM_PACKED_COLS, at);
  locate_columns(job, first, cols, tables);
  int64_t length = 0;
  for (int64_t col = 0; col < cols; col++) {
    if (at[TM_SOURCE][col] < 0) {
      filled[col - length] = at[TM_OUT][col];
      continue;
    }
    for (int i = 0; i < TM_OPERANDS; i++)
      if (tables[i]) at[i][length] = at[i][col];
    length++;
  }
  list_combs(&p->filled, filled, cols - length, map->unit);
  for (int i = 0; i < TM_OPERANDS; i++) {
    const int size = tm_dtype_size(map->dtype[i]);
    const comb *c = p->list[i].comb;
    list_combs(&p->list[i], at[i], tables[i] ? length : 0, size);
    const bool one = p->list[i].count == 1;
    const bool constant = one && i > TM_RESIDUAL && c->bytes == size && !c->stride;
    p->direct[i] = constant || (one && c->count == 1);
    p->stride[i] = constant || !tables[i] ? 0 : size;
  }
  p->line = (sheet){.stride = p->stride,
                    .row_stride = p->stride,
                    .length = length,
                    .rows = 1,
                    .stream = job->stream && p->direct[TM_OUT]};
}

static void zero_combs(char *out, const comb_list *list) {
  static const char zeros[TM_PATTERN_BYTES];
  for (const comb *c = list->comb; c < list->comb + list->count; c++)
    copy_strided(out + c->at, zeros, (step){c->stride, 0}, c->bytes, c->count, false);
}

/* Also fetches the same runs, `ahead` bytes on. */
static void pack(char *to, const char *row, const comb_list *list, int64_t ahead) {
  for (const comb *c = list->comb; c < list->comb + list->count; c++) {
    if (ahead) fetch_runs(row + c->at, ahead, c->stride, c->bytes, c->count);
    copy_strided(to, row + c->at, (step){c->bytes, c->stride}, c->bytes, c->count, false);
    to += (ptrdiff_t)c->bytes * c->count;
  }
}

static void unpack(char *row, const char *from, const comb_list *list) {
  for (const comb *c = list->comb; c < list->comb + list->count; c++) {
    copy_strided(row + c->at, from, (step){c->stride, c->bytes}, c->bytes, c->count, false);
    from += (ptrdiff_t)c->bytes * c->count;
  }
}

static void combine_packed(packing *p, const tm_cpu_job *job, const row_list *list, int64_t row) {
  const int64_t (*at)[2 * ROW_BATCH] = list->at;
  const int64_t later = row + list->ahead;
  const tm_map *map = job->map;
  _Alignas(CACHE_LINE) char stage[TM_OPERANDS][TM_PACKED_COLS * sizeof(double)];
  char *out = map->data[TM_OUT] + at[TM_OUT][row];
  zero_combs(out, &p->filled);
  if (at[TM_SOURCE][row] < 0 || !p->line.length) {
    zero_combs(out, &p->list[TM_OUT]);
    return;
  }
  sheet *s = &p->line;
  for (int i = 0; i < TM_OPERANDS; i++) {
    if (!map->data[i]) continue;
    const bool fetched = (i == TM_SOURCE || i == TM_RESIDUAL) && at[i][later] >= 0;
    const int64_t ahead = fetched ? at[i][later] - at[i][row] : 0;
    char *start = map->data[i] + at[i][row];
    s->first.at[i] = p->direct[i] ? start + p->list[i].comb->at : stage[i];
    if (p->direct[i] && i <= TM_RESIDUAL) s->ahead[i] = ahead;
    if (!p->direct[i] && i != TM_OUT) pack(stage[i], start, &p->list[i], ahead);
  }
  combine_sheet(map, s);
  if (!p->direct[TM_OUT]) unpack(out, stage[TM_OUT], &p->list[TM_OUT]);
}

static void combine_range(const tm_cpu_job *job, int64_t first_col, tm_range rows) {
  packing p;
  plan_packing(&p, job, first_col);
  const int64_t bytes = job->matrix->col_block * job->matrix->unit;
  row_list list;
  start_rows(&list, rows, ROW_BATCH, tm_clamp(TM_AHEAD_BYTES / bytes, 1, ROW_BATCH));
  while (next_rows(&list, job))
    for (int64_t row = 0; row < list.count; row++) combine_packed(&p, job, &list, row);
}

#endif
