/* The arithmetic kernel for moves with long lines: finds their sheets, and fetches ahead of them.
 */
#ifndef TM_CPU_SHEETS_H
#define TM_CPU_SHEETS_H

#include "cpu/lines.h"
#include "cpu/scout.h"

enum { IMAGE_SHEETS = 256 }; /* the most that are kept for the images that follow */

/* Makes one line of rows that follow each other in every operand. If they span a lap or their axis,
 * the next one gives new rows, of which there are at most `room` elements. */
static void join_rows(sheet *s, const tm_cpu_job *job, int64_t index, int64_t room) {
  for (int i = 0; i < TM_OPERANDS; i++)
    if (s->first.at[i] && s->row_stride[i] != s->length * s->stride[i]) return;
  if (s->rows == job->rows->lap) {
    s->rows = tm_laps(job->map, job->rows, index, tm_divide(room, &job->rows->below));
    s->length *= job->rows->lap;
    s->row_stride = job->rows->lap_stride;
    return;
  }
  const tm_walk *outer = job->rows + 1;
  const int64_t last = index + (s->rows - 1) * s->length;
  s->length *= s->rows;
  s->rows = s->length == outer->below.size
                ? tm_min(tm_divide(room, &outer->below), tm_stretch(job->map, outer, last))
                : 1;
  s->row_stride = outer->stride;
}

/* Sets how far ahead each operand is fetched: along its line, or where lines lie apart, in the same
 * place of a later one. */
TM_INLINE void aim_fetches(sheet *s) {
  for (int i = TM_SOURCE; i <= TM_RESIDUAL; i++) {
    const int64_t bytes = s->length * s->stride[i];
    const bool apart = bytes && bytes < TM_AHEAD_BYTES && s->row_stride[i] != bytes;
    s->ahead[i] = apart ? tm_ceil_div(TM_AHEAD_BYTES, bytes) * s->row_stride[i] : TM_AHEAD_BYTES;
  }
}

/* The source's fetches are the scout's, where there is one. */
TM_INLINE void follow_scout(sheet *s, scout *source) {
  const int64_t bytes = s->length * s->stride[TM_SOURCE];
  const int64_t span = (s->rows - 1) * s->row_stride[TM_SOURCE] + bytes;
  if (!source->window || span > source->window) return;
  aim_scout(source, s->first.at[TM_SOURCE], span, s->rows * bytes);
  advance_scout(source, source->goal - source->at - s->rows * bytes);
  s->ahead[TM_SOURCE] = source->at - tm_address(s->first.at[TM_SOURCE]);
  s->drift = bytes - s->row_stride[TM_SOURCE];
  source->at += s->rows * bytes;
}

/* The largest sheet from `index` on that ends by `end`. A filled one has no source. */
TM_INLINE sheet sheet_at(const tm_cpu_job *job, int64_t index, int64_t end) {
  const tm_map *map = job->map;
  const int64_t row = tm_divide(index, &job->rows->below);
  sheet s = {.stride = job->lines->stride,
             .row_stride = job->rows->stride,
             .length = tm_min(end, (row + 1) * job->lines->length) - index,
             .rows = 1,
             .stream = job->stream};
  if (s.length == job->lines->length)
    s.rows = tm_min(tm_divide(end, &job->rows->below) - row, tm_stretch(map, job->rows, index));
  const int64_t source = tm_coords_offset(map, TM_ALL_COORDS, index);
  for (int i = 0; i < TM_OPERANDS; i++)
    if (map->data[i]) s.first.at[i] = tm_operand_at(map, i, index);
  if (s.rows > 1) join_rows(&s, job, index, end - index);
  s.first.at[TM_SOURCE] = source < 0 ? NULL : s.first.at[TM_SOURCE] + source;
  aim_fetches(&s);
  return s;
}

TM_INLINE void move_sheet(const tm_map *map, sheet *s, scout *ahead) {
  if (s->first.at[TM_SOURCE]) {
    follow_scout(s, ahead);
    combine_sheet(map, s);
  } else {
    zero_sheet(map, s);
  }
}

static void move_span_of_sheets(const tm_cpu_job *job, tm_range span, scout *ahead) {
  for (int64_t index = span.begin; index < span.end;) {
    sheet s = sheet_at(job, index, span.end);
    move_sheet(job->map, &s, ahead);
    index += s.rows * s.length;
  }
}

/* Moves whole images by the sheets of the first. False, with nothing moved, if it has too many. */
static bool move_images(const tm_cpu_job *job, tm_range span, scout *ahead) {
  const tm_walk *images = job->images;
  const int64_t end = span.begin + images->below.size;
  sheet found[IMAGE_SHEETS];
  sheet *last = found;
  for (int64_t index = span.begin; index < end; last++) {
    if (last == found + IMAGE_SHEETS) return false;
    *last = sheet_at(job, index, end);
    index += last->rows * last->length;
  }
  for (int64_t n = 0; n < tm_divide(span.end - span.begin, &images->below); n++) {
    for (const sheet *first = found; first < last; first++) {
      sheet s = *first;
      for (int i = 0; i < TM_OPERANDS; i++)
        if (s.first.at[i]) s.first.at[i] += n * images->stride[i];
      move_sheet(job->map, &s, ahead);
    }
  }
  return true;
}

static void lines_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  tm_range span = {begin * job->batch,
                   tm_min(end * job->batch, job->lines->rows * job->lines->length)};
  scout ahead = {.window = job->window};
  if (job->images) {
    const tm_divider *image = &job->images->below;
    const tm_range whole = {tm_round_up(span.begin, image->size),
                            span.end - tm_remainder(span.end, image)};
    if (whole.begin < whole.end && move_images(job, whole, &ahead)) {
      move_span_of_sheets(job, (tm_range){whole.end, span.end}, &ahead);
      span.end = whole.begin;
    }
  }
  move_span_of_sheets(job, span, &ahead);
  if (job->stream) finish_streaming();
}

#endif
