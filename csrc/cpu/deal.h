/* The kernel that dealing.h plans. */
#ifndef TM_CPU_DEAL_H
#define TM_CPU_DEAL_H

#include "cpu/copy.h"

enum { DEALT_BYTES = 4 << 10 }; /* of pixels at once: 1 KiB lost a tenth, and 8 KiB 6% */

/* Where a group's part of a line goes. Pixel i goes to `to + i * step`, less a lap from `cut` on.
 */
typedef struct {
  char *to;
  int64_t cut;
  bool filled[2]; /* before the cut, and from there on */
} hand;

/* Finds the hands of the line that starts at element `index`, and returns its source. */
static const char *find_hands(const tm_cpu_job *job, int64_t index, hand *hands) {
  const tm_map *map = job->map;
  const tm_dealing *plan = job->dealing;
  const char *from = tm_operand_at(map, TM_SOURCE, index);
  char *out = tm_operand_at(map, TM_OUT, index);
  for (int g = 0; g < plan->groups; g++)
    hands[g] = (hand){.to = out + plan->start[g] * map->unit, .cut = plan->line};
  for (int k = 0; k < map->coords; k++) {
    const tm_cell *c = &map->cell[k];
    const int64_t size = c->coord.extent;
    const int64_t position = tm_evaluate(map, c->coord.position, index);
    from += position * plan->stride[k][TM_SOURCE];
    for (int g = 0; g < plan->groups; g++) {
      const int64_t offset = map->groups ? map->cell[map->first_group + g].group.offset[k]
                                         : tm_coord_offset(map, k, index + plan->start[g]);
      const int64_t wanted = position - tm_clamp(offset, -size, size);
      const int64_t place = wanted + (wanted < 0 ? size : wanted >= size ? -size : 0);
      const bool along = k == plan->line_coord;
      hands[g].to += (place - position) * plan->stride[k][TM_OUT];
      if (along) hands[g].cut = size - place;
      hands[g].filled[0] |= !c->coord.period && place != wanted;
      hands[g].filled[1] |= !c->coord.period && place - along * size != wanted;
    }
  }
  return from;
}

/* Copies or fills one group of `count` pixels. */
TM_INLINE void deal_run(const tm_cpu_job *job, char *to, const char *from, const char *fill,
                        int64_t bytes, int64_t count) {
  const step by = {job->dealing->step[TM_OUT], fill ? 0 : job->dealing->step[TM_SOURCE]};
  const bool stream = job->stream && is_worth_streaming(to, bytes, by);
  const int64_t part = fill ? FILL_BYTES : bytes;
  for (int64_t done = 0; done < bytes; done += part)
    copy_strided(to + done, fill ? fill : from, by, tm_min(part, bytes - done), count, stream);
}

/* Deals these pixels of a line, a few at a time. */
static void deal_line(const tm_cpu_job *job, const char *fill, int64_t line, tm_range pixels) {
  const tm_dealing *plan = job->dealing;
  const int unit = job->map->unit;
  const int64_t *by = plan->step;
  const int64_t batch = tm_max(1, DEALT_BYTES / (plan->pixel * unit));
  hand hands[TM_MAX_GROUPS];
  const char *source = find_hands(job, line * plan->line * plan->pixel, hands);
  for (int64_t first = pixels.begin; first < pixels.end; first += batch) {
    const int64_t end = tm_min(first + batch, pixels.end);
    int64_t ahead = first * by[TM_SOURCE] + TM_AHEAD_BYTES;
    for (int g = 0; g < plan->groups; g++) {
      const hand *h = &hands[g];
      const int64_t bytes = (plan->start[g + 1] - plan->start[g]) * unit;
      for (int64_t i = first, count = 0; i < end; i += count) {
        const bool side = i >= h->cut;
        count = (side ? end : tm_min(end, h->cut)) - i;
        /* Each group fetches its share of the later pixels: all at once was a sixth slower. */
        if (!job->unfetched) fetch_bytes(source, ahead, plan->share[g] * count);
        ahead += plan->share[g] * count;
        deal_run(job, h->to + (i - side * plan->line) * by[TM_OUT],
                 source + i * by[TM_SOURCE] + plan->start[g] * unit, h->filled[side] ? fill : NULL,
                 bytes, count);
      }
    }
  }
}

/* A work item is a pixel. */
static void deal_task(void *argument, int64_t begin, int64_t end) {
  const tm_cpu_job *job = argument;
  const int64_t length = job->dealing->line;
  fill_block fill;
  make_fill(&fill, job->map);
  for (int64_t line = begin / length; line * length < end; line++) {
    const tm_range pixels = {tm_max(begin - line * length, 0), tm_min(end - line * length, length)};
    deal_line(job, fill_at(&fill, job->map->data[TM_OUT]), line, pixels);
  }
  if (job->stream) finish_streaming();
}

#endif
