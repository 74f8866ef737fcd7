/* The passes that moves in place are made of. Each is one move. */
#ifndef TM_CORE_PASSES_H
#define TM_CORE_PASSES_H

#include "core/view.h"

typedef struct {
  tm_context *context;
  bool rehearsal; /* only measure the scratch */
  int64_t save_limit, bounce_limit, min_strip;
  int processors;                  /* on the GPU */
  int64_t saved_bytes, flag_bytes; /* the second includes what CPU slides keep after the flags */
  char *saved;
  uint32_t *flags;
} tm_inplace;

/* In a rehearsal: the scratch must save so many bytes. */
TM_INLINE void tm_need_saved(tm_inplace *j, int64_t bytes) {
  j->saved_bytes = tm_max(j->saved_bytes, tm_round_up(bytes, TM_WORD));
}

/* Holds a slab of the first `inner` axes, the first of them cut into strips of `strip`, and of the
 * moved axes further out. Sets `held` if that fits. */
tm_status tm_hold_pass(tm_inplace *j, const tm_view *view, int inner, int64_t strip, bool team,
                       bool *held);

/* Moves a roll's elements that do not wrap along `outer`, or all of a shift's. */
tm_status tm_slide_pass(tm_inplace *j, const tm_view *view, int outer);

/* Copies a view to the scratch, or back from it. The axes move on the way back. */
tm_status tm_stash_pass(tm_inplace *j, const tm_view *view, bool back);

/* Fills a view that is shifted out whole. */
tm_status tm_fill_pass(tm_inplace *j, const tm_view *view);

#endif
