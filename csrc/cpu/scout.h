/* Fetches the source in the order of its addresses, ahead of a kernel that jumps about within a
 * window of it. Fetching in the kernel's own order reached 65 to 75% where this reaches 105. */
#ifndef TM_CPU_SCOUT_H
#define TM_CPU_SCOUT_H

#include "cpu/copy.h"

typedef struct {
  int64_t window;
  int64_t flip;     /* all ones if it runs down, which the next two then have inverted */
  int64_t at, goal; /* addresses */
} scout;

/* Keeps pace with a kernel that is about to read `bytes` between `from` and `from + span`. */
TM_INLINE void aim_scout(scout *s, const char *from, int64_t span, int64_t bytes) {
  const int64_t first = (tm_address(from) + (span & s->flip)) ^ s->flip;
  const int64_t least = first + span + TM_AHEAD_BYTES;
  const int64_t slack = 2 * s->window;
  if (tm_abs(s->goal - least) > slack + bytes + 2L * TM_AHEAD_BYTES) s->at = s->goal = first;
  s->goal = tm_clamp(s->goal + bytes, least, least + slack);
}

/* Goes on for so many bytes, or as far as its goal. */
TM_INLINE void advance_scout(scout *s, int64_t bytes) {
  const int64_t end = tm_min(s->goal, s->at + bytes);
  int64_t at = s->at;
  for (; at < end; at += CACHE_LINE) prefetch(NULL, at ^ s->flip);
  s->at = at;
}

#endif
