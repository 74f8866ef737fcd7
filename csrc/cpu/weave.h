/* The kernel that weaving.h plans. It loads a register of every strand, or as many woven ones, and
 * shuffles their words into the other form. */
#ifndef TM_CPU_WEAVE_H
#define TM_CPU_WEAVE_H

#include "cpu/rows.h"
#include "cpu/squares.h"

typedef struct {
  int64_t woven, strand[TM_MAX_STRANDS];        /* where they start in a row */
  int64_t bytes;                                /* of a strand */
  vector picks[TM_MAX_STRANDS][TM_MAX_STRANDS]; /* for each word that is made, of each loaded one */
  /* Where a woven word holds some of every strand, these sort it by strand, or undo that. */
  vector sorting;
  bool narrow;
  int64_t fringe, fringe_at[2][TM_MAX_FRINGE];
  fill_block fill;
} loom;

static void set_picks(loom *l, const tm_weaving *plan, int unit) {
  const int strands = plan->strands;
  l->narrow = unit * strands <= TM_WORD;
  memset(l->picks, NO_PICK, sizeof *l->picks * (size_t)strands);
  for (int strand = 0; strand < strands; strand++) {
    for (int at = 0; at < TM_VECTOR; at++) {
      const int along = at % TM_WORD;
      const int woven = (along & -unit) * strands + strand * unit + (along & (unit - 1));
      const int sorted = strand * (TM_WORD / strands) + along;
      const int made = at - along + (plan->joins ? woven % TM_WORD : along);
      if (plan->joins) l->picks[woven / TM_WORD][strand][made] = (uint8_t)along;
      if (!plan->joins) l->picks[strand][woven / TM_WORD][made] = (uint8_t)(woven % TM_WORD);
      if (along >= TM_WORD / strands) continue;
      if (plan->joins) l->sorting[made] = (uint8_t)sorted;
      if (!plan->joins) l->sorting[at - along + sorted] = (uint8_t)woven;
    }
  }
}

static void set_up_loom(loom *l, const tm_cpu_job *job) {
  const tm_weaving *plan = job->weaving;
  const tm_range body = plan->body;
  int64_t woven[TM_MAX_STRANDS];
  int64_t *starts[TM_OPERANDS] = {plan->joins ? woven : l->strand, plan->joins ? l->strand : woven};
  locate_columns(job, body.begin, plan->strands, starts);
  l->woven = *woven;
  l->bytes = (body.end - body.begin) / plan->strands * job->map->unit;
  l->fringe = job->matrix->cols - (body.end - body.begin);
  int64_t *before[TM_OPERANDS] = {l->fringe_at[TM_OUT], l->fringe_at[TM_SOURCE]};
  int64_t *after[TM_OPERANDS] = {before[TM_OUT] + body.begin, before[TM_SOURCE] + body.begin};
  locate_columns(job, 0, body.begin, before);
  locate_columns(job, body.end, job->matrix->cols - body.end, after);
  set_picks(l, plan, job->map->unit);
  make_fill(&l->fill, job->map);
}

/* Turns a word of each strand into woven words, or back. */
TM_INLINE void reweave(vector *words, const loom *l, int strands, bool joins) {
  if (strands >= 4 && l->narrow) {
    if (joins) transpose_words(words, TM_WORD / strands);
#pragma GCC unroll 8
    for (int k = 0; k < strands; k++) words[k] = pick_bytes((vector){0}, words[k], l->sorting);
    if (!joins) transpose_words(words, TM_WORD / strands);
    return;
  }
  vector made[TM_MAX_STRANDS];
#pragma GCC unroll 8
  for (int j = 0; j < strands; j++) {
    made[j] = (vector){0};
#pragma GCC unroll 8
    for (int k = 0; k < strands; k++) made[j] = pick_bytes(made[j], words[k], l->picks[j][k]);
  }
#pragma GCC unroll 8
  for (int j = 0; j < strands; j++) words[j] = made[j];
}

/* Register j of the sequence that has the first word of each register, then the second of each. */
TM_INLINE vector in_sequence(const vector *words, int j, int count) {
#if TM_VECTOR == 32
  const __m256i a = (__m256i)words[2 * j % count];
  const __m256i b = (__m256i)words[(2 * j + 1) % count];
  if (2 * j + 1 == count) return (vector)_mm256_blend_epi32(a, b, 0xf0);
  if (2 * j < count) return (vector)_mm256_permute2x128_si256(a, b, 0x20);
  return (vector)_mm256_permute2x128_si256(a, b, 0x31);
#else
  return (void)count, words[j];
#endif
}

/* Moves each strand's register at byte `at`, and fetches the same from `ahead` bytes on. */
TM_INLINE void weave_step(const loom *l, char *to, const char *from, int64_t ahead, int64_t at,
                          int strands, bool joins, bool stream) {
  const int64_t halves[] = {0, (int64_t)strands * TM_WORD};
  const int64_t woven = l->woven + at * strands;
  vector words[TM_MAX_STRANDS];
#pragma GCC unroll 8
  for (int64_t k = 0; k < strands; k++) {
    if (joins) prefetch(from, ahead + l->strand[k] + at);
    if (!joins && k * TM_VECTOR % CACHE_LINE == 0) prefetch(from, ahead + woven + k * TM_VECTOR);
    words[k] = joins ? *(const vector *)(from + l->strand[k] + at)
                     : load_words(from + woven + k * TM_WORD, halves);
  }
  reweave(words, l, strands, joins);
#pragma GCC unroll 8
  for (int j = 0; j < strands; j++) {
    char *place = to + (joins ? woven + (int64_t)j * TM_VECTOR : l->strand[j] + at);
    const vector value = joins ? in_sequence(words, j, strands) : words[j];
    if (stream) stream_vector(place, value);
    if (!stream) *(vector *)place = value;
  }
}

/* Some rows, and the bytes of their strands to move. */
typedef struct {
  row_list rows;
  tm_range part;
  int64_t ahead; /* bytes that fetches are further along a row */
} cloth;

/* A row's last register overlaps its neighbour. */
TM_INLINE void weave_rows(const loom *restrict l, const tm_map *map, const cloth *restrict c,
                          int strands, bool joins, bool stream) {
  char *out = map->data[TM_OUT];
  const char *source = map->data[TM_SOURCE];
  const int64_t *own = c->rows.at[TM_SOURCE];
  const int64_t last = c->part.end - TM_VECTOR;
  for (int64_t i = 0; i < c->rows.count; i++) {
    if (own[i] < 0) continue;
    for (int64_t at = c->part.begin;; at = tm_min(at + TM_VECTOR, last)) {
      weave_step(l, out + c->rows.at[TM_OUT][i], source + own[i],
                 c->ahead + own[i + c->rows.ahead] - own[i], at, strands, joins, stream);
      if (at == last) break;
    }
  }
}

TM_INLINE void weave_strands(const loom *l, const tm_cpu_job *job, const cloth *c, int strands) {
  /* Strands that were streamed a register at a time went half as fast. */
  if (!job->weaving->joins) {
    weave_rows(l, job->map, c, strands, false, false);
  } else if (job->stream && job->weaving->aligned) {
    weave_rows(l, job->map, c, strands, true, true);
  } else {
    weave_rows(l, job->map, c, strands, true, false);
  }
}

static void weave_cloth(const loom *l, const tm_cpu_job *job, const cloth *c) {
#define WEAVE(count)                                                                               \
  if (job->weaving->strands == (count)) weave_strands(l, job, c, count);
  TM_FOR_STRANDS(WEAVE)
#undef WEAVE
}

/* Fills the rows that have no source. The first part of a row also takes its fringe. */
static void finish_cloth(const loom *l, const tm_cpu_job *job, const cloth *c) {
  const tm_weaving *plan = job->weaving;
  const tm_map *map = job->map;
  const int64_t bytes = c->part.end - c->part.begin;
  for (int64_t i = 0; i < c->rows.count; i++) {
    char *to = map->data[TM_OUT] + c->rows.at[TM_OUT][i];
    const int64_t source = c->rows.at[TM_SOURCE][i];
    const char *from = source < 0 ? NULL : map->data[TM_SOURCE] + source;
    for (int j = 0; !from && j < plan->strands; j++)
      fill_bytes(&l->fill,
                 to + (plan->joins ? l->woven + c->part.begin * plan->strands + j * bytes
                                   : l->strand[j] + c->part.begin),
                 bytes);
    if (l->fringe && !c->part.begin)
      copy_listed(map, to, from, l->fringe_at[TM_OUT], l->fringe_at[TM_SOURCE], l->fringe);
  }
}

static void weave_part(const loom *l, const tm_cpu_job *job, tm_range rows, tm_range part) {
  const int strands = job->weaving->strands;
  const int64_t lead = tm_min(TM_AHEAD_BYTES / (l->bytes * strands), ROW_BATCH);
  cloth c;
  start_rows(&c.rows, rows, ROW_BATCH, lead);
  c.part = part;
  c.ahead = lead ? 0 : TM_AHEAD_BYTES / (job->weaving->joins ? strands : 1);
  while (next_rows(&c.rows, job)) {
    weave_cloth(l, job, &c);
    if (job->map->coords) finish_cloth(l, job, &c);
  }
}

/* A work item is a piece of a row. */
static void weave_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  loom l;
  set_up_loom(&l, job);
  const int64_t pieces = tm_ceil_div(job->matrix->cols, job->matrix->col_block);
  const int64_t piece = l.bytes / pieces & -CACHE_LINE;
  while (begin < end) {
    const int64_t row = begin / pieces;
    const int64_t first = begin % pieces;
    const int64_t last = tm_min(first + end - begin, pieces);
    const int64_t rows = first ? 1 : tm_max(end / pieces - row, 1);
    weave_part(&l, job, (tm_range){row, row + rows},
               (tm_range){first * piece, last < pieces ? last * piece : l.bytes});
    begin += rows * (last - first);
  }
  if (job->stream) finish_streaming();
}

#endif
