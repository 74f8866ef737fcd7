/* The kernel of temporal_interlace: the order in which sheets are blended and fetched. */
#ifndef TM_CPU_INTERLACE_H
#define TM_CPU_INTERLACE_H

#include "cpu/columns.h"

enum {
  GROUP_BATCH = TM_PIXEL_GROUPS,
  PIXEL_SHEET = 32 << 10,   /* bytes that go through the frames together; 4 KiB lost an eighth */
  NARROW_GROUP = 2 * LANES, /* channels up to which columns are faster than lines */
  COPIED_AT_ONCE = 512      /* bytes between fetches */
};

/* The index of a bundle's first element, or of its line's end if it has none. */
TM_INLINE int64_t index_of(const tm_lines *lines, int64_t bundle) {
  const int64_t row = tm_divide(bundle, &lines->bundles);
  const int64_t along = (bundle - row * lines->bundles.size) * TM_BUNDLE;
  return row * lines->length + tm_min(along, lines->length);
}

/* The lines of a piece from `bundle` on, as far as they are evenly spaced. Advances `bundle`. */
TM_INLINE sheet next_sheet(const tm_cpu_job *job, int64_t *bundle, int64_t end) {
  const tm_lines *lines = &job->taps->lines;
  const int64_t row = tm_divide(*bundle, &lines->bundles);
  const int64_t start = row * lines->bundles.size;
  const int64_t stop = tm_min(end, start + lines->bundles.size);
  const int64_t index = index_of(lines, *bundle);
  sheet s = {.stride = lines->stride,
             .row_stride = job->rows->stride,
             .length = index_of(lines, stop) - index,
             .rows = 1,
             .stream = job->stream};
  if (stop - *bundle == lines->bundles.size)
    s.rows = tm_min(tm_divide(end, &lines->bundles) - row, tm_stretch(job->map, job->rows, index));
  if (job->taps->pixel)
    s.rows = tm_clamp(PIXEL_SHEET / (job->taps->pixel * job->map->unit), 1, s.rows);
  *bundle = stop + (s.rows - 1) * lines->bundles.size;
  for (int i = 0; s.length > 0 && i <= (job->taps->backward ? TM_SAVED : TM_SOURCE); i++)
    s.first.at[i] = tm_operand_at(job->map, i, index);
  return s;
}

/* A sheet of some neighbouring groups, which goes through all frames before the next one does. */
typedef struct {
  sheet sheet;
  int64_t next[2]; /* the address of that one, in the source and the saved input */
  int64_t clip;
  tm_range groups;
  int64_t lead[GROUP_BATCH], most_lead; /* frames from the output to its later tap */
  int64_t later;                        /* frames that the fetches are further ahead */
} passage;

/* Aims at a later frame of a group, which may be one of the next sheet's first. */
TM_INLINE void aim_ahead(blend *b, const tm_taps *taps, const passage *p, int64_t t,
                         int64_t group) {
  const sheet *s = &p->sheet;
  const int64_t lead = taps->pixel ? p->most_lead : p->lead[group - p->groups.begin];
  for (int k = 0; k <= taps->backward; k++) {
    const int operand = TM_SOURCE + k;
    const int64_t frame = t + p->later + (k ? 0 : lead);
    const bool wraps = frame >= taps->frames.size;
    b->fetch[k] = (wraps ? p->next[k] : tm_address(s->first.at[operand])) +
                  tm_dot3(taps->stride[operand], p->clip, frame - wraps * taps->frames.size, group);
    b->fetch_stride[k] = s->row_stride[operand];
  }
}

/* Aims at some channels of the pixels that `whole` aims at. Where those are dense and read whole,
 * each part takes its share of them instead, so that memory is read in order. */
TM_INLINE void aim_part(blend *b, const tm_cpu_job *job, const blend *whole, int64_t rows,
                        tm_range channels) {
  const tm_taps *taps = job->taps;
  const int unit = job->map->unit;
  for (int k = 0; k <= taps->backward; k++) {
    const int64_t read = k ? taps->lines.length * taps->groups.size : taps->pixel;
    const bool dense = whole->fetch_stride[k] == read * unit;
    b->fetch[k] = whole->fetch[k] + channels.begin * unit * (dense ? rows : 1);
    b->fetch_stride[k] = dense ? (channels.end - channels.begin) * unit : whole->fetch_stride[k];
  }
}

static void copy_ungrouped(const tm_cpu_job *job, const blend *b, const passage *p, int64_t t) {
  const tm_taps *taps = job->taps;
  const sheet *s = &p->sheet;
  const int64_t first = s->length * taps->groups.size * job->map->unit;
  const int64_t bytes = taps->pixel * job->map->unit - first;
  const step by = {s->row_stride[TM_OUT], s->row_stride[TM_SOURCE]};
  char *to = s->first.at[TM_OUT] + tm_dot3(taps->stride[TM_OUT], p->clip, t, 0) + first;
  const char *from =
      s->first.at[TM_SOURCE] + tm_dot3(taps->stride[TM_SOURCE], p->clip, t, 0) + first;
  const int64_t batch = tm_ceil_div(COPIED_AT_ONCE, bytes);
  for (int64_t row = 0; row < s->rows; row += batch) {
    const int64_t count = tm_min(batch, s->rows - row);
    fetch_runs(NULL, *b->fetch + row * *b->fetch_stride, *b->fetch_stride, bytes, count);
    copy_strided(to + row * by.to, from + row * by.from, by, bytes, count, false);
  }
}

static void blend_frame(const tm_cpu_job *job, blend *b, const passage *p, const tm_job *jobs,
                        int64_t t, double *const *products) {
  const tm_taps *taps = job->taps;
  const sheet *s = &p->sheet;
  const int64_t grouped = s->length * taps->groups.size;
  blend whole;
  if (taps->pixel) aim_ahead(&whole, taps, p, t, 0);
  if (taps->pixel >= LANES && s->length <= NARROW_GROUP && !tm_is_double(job->map)) {
    for (int64_t first = 0; first < grouped; first += LANES) {
      aim_part(b, job, &whole, s->rows, (tm_range){first, tm_min(first + LANES, grouped)});
      blend_column(job, jobs, b, s, first, products);
    }
  } else {
    for (int64_t i = 0; i < p->groups.end - p->groups.begin; i++) {
      if (taps->pixel) {
        aim_part(b, job, &whole, s->rows, (tm_range){i * s->length, (i + 1) * s->length});
      } else {
        aim_ahead(b, taps, p, t, p->groups.begin + i);
      }
      blend_sheet(job->map, &jobs[i], b, s);
      if (taps->backward) collect_sums(b, products[i]);
    }
  }
  if (taps->pixel <= grouped) return;
  aim_part(b, job, &whole, s->rows, (tm_range){grouped, taps->pixel});
  copy_ungrouped(job, b, p, t);
}

/* Finds the sheet that starts at `bundle`, or else the next clip's first. */
static void find_next(passage *p, const tm_cpu_job *job, int64_t bundle) {
  const tm_lines *lines = &job->taps->lines;
  const int64_t index = index_of(lines, bundle);
  for (int k = 0; k <= job->taps->backward; k++) {
    const int operand = TM_SOURCE + k;
    p->next[k] = tm_address(job->map->data[operand]) +
                 (index < lines->rows * lines->length
                      ? tm_evaluate(job->map, job->map->offset[operand], index)
                      : job->taps->stride[operand][0]);
  }
}

/* Takes a piece of some neighbouring groups through all frames. The groups may share cache lines,
 * so they take turns within a frame. */
static void blend_piece(const tm_cpu_job *cpu_job, int64_t n, tm_range groups, int64_t piece) {
  const tm_map *map = cpu_job->map;
  const tm_taps *taps = cpu_job->taps;
  const int64_t frames = taps->frames.size;
  tm_split splits[GROUP_BATCH];
  double *products[GROUP_BATCH] = {NULL};
  blend b = {0};
  passage p = {.clip = n, .groups = groups};
  for (int64_t g = groups.begin; g < groups.end; g++) {
    const int64_t i = g - groups.begin;
    splits[i] = tm_split_offset(map, taps, n, g);
    p.lead[i] = tm_max(0, tm_tap_frame(taps->backward, &splits[i], 0, taps->backward));
    p.most_lead = tm_max(p.most_lead, p.lead[i]);
    if (!taps->backward) continue;
    double *first = tm_products_at(taps, n * taps->groups.size + g, piece, 0);
    products[i] = memset(first, 0, 2 * (size_t)frames * sizeof(double));
  }
  const tm_job whole = tm_job_of(taps, taps->backward, *splits, n, 0, groups.begin, piece);
  for (int64_t bundle = whole.begin; bundle < whole.end;) {
    p.sheet = next_sheet(cpu_job, &bundle, whole.end);
    if (p.sheet.length <= 0) continue;
    const int64_t row = taps->pixel ? taps->pixel : p.sheet.length * (groups.end - groups.begin);
    p.later = tm_ceil_div(TM_AHEAD_BYTES, row * p.sheet.rows * map->unit);
    find_next(&p, cpu_job, bundle);
    for (int64_t t = 0; t < frames; t++) {
      tm_job jobs[GROUP_BATCH];
      double *sums[GROUP_BATCH];
      for (int64_t i = 0; i < groups.end - groups.begin; i++) {
        jobs[i] = tm_job_of(taps, taps->backward, splits[i], n, t, groups.begin + i, piece);
        sums[i] = products[i] ? products[i] + 2 * t : NULL;
      }
      blend_frame(cpu_job, &b, &p, jobs, t, sums);
    }
  }
}

/* An item is a piece of whole pixels, or else of a group; and groups go fastest. */
static void interlace_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  if (job->taps->pixel) begin *= job->taps->groups.size, end *= job->taps->groups.size;
  for (int64_t item = begin, count = 0; item < end; item += count) {
    int64_t n = item;
    const int64_t g = tm_next_digit(&n, &job->taps->groups);
    const int64_t piece = tm_next_digit(&n, &job->taps->pieces);
    count = tm_min(tm_min(end - item, job->taps->groups.size - g), GROUP_BATCH);
    blend_piece(job, n, (tm_range){g, g + count}, piece);
  }
  if (job->stream) finish_streaming();
}

#endif
