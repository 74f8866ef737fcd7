/* The axes that do not move cut a view into independent slabs. In order of preference:
 *
 *   own     On the CPU, a slab is larger than two chunks: a thread slides it, keeping what wraps.
 *   segment On the GPU, one long axis moves a short way: save its segments' edges, and hold each.
 *   hold    A slab fits a chunk: load it, then store it.
 *   bounce  On the GPU, the whole view is small: copy it to the scratch, and move it back.
 *   team    On the GPU, a roll's slab fits one chunk per multiprocessor: a team of blocks holds it.
 *   chain   Follow where elements come from, many side by side. The CPU does so where much of a
 *           roll wraps. On the GPU, the broader chains are, the earlier they come in this list.
 *   slide   Elements all move one way along the outermost moved axis, so chunks can follow each
 *           other. A roll first saves the piece that wraps, in batches that fit the scratch.
 *   peel    Several axes move and that piece is too big, or their rows are too short:
 *           the outermost one goes alone.
 *   blocks  That piece is too big even then: roll whole blocks of the shift's length by one, which
 *           leaves a shorter roll, as in Euclid's algorithm. About two passes at most.
 */
#include "core/inplace.h"

#include "core/digits.h"
#include "core/launch.h"
#include "core/segments.h"

enum {
  TUNED_TEAM = 4,         /* so that small tensors reach the slide too */
  WHOLE_SLAB = 2,         /* chunks up to which a slab keeps its idle axes, and so stays dense */
  HELD_ROW = 4,           /* and up to which a GPU holds one row before all else: up to 26 points */
  SAVE_BYTES = 14 << 20,  /* with the flags and an allocator's rounding, under TM_MAX_SCRATCH */
  BOUNCE_BYTES = 8 << 20, /* two trips through the L2 take no longer than starting a team */
  LARGE_TEAM = 3 << 19,   /* bytes from which a slide gained 8 points on a team, */
  LITTLE_WRAP = 32,       /* if at most this part of them wraps */
  SOME_WRAP = 8,          /* the same against ragged strips (up to 23), and a CPU's chains */
  FEW_BLOCKS = 8,         /* ten with short rows were five times as slow as peeling */
  UNHELD_ROW = 56,        /* bytes; runs of these cost more than a second pass in a hold, */
  PEELED_ROW = 128,       /* and of these in a team or a slide */
  CPU_PEELED_ROW = 12,    /* the same for narrow elements on the CPU */
  CPU_CUBE_ROW = 48,      /* and there with three moved axes, which was up to twice as fast */
  SHORT_RUN = 160,        /* bytes below which a GPU's teams and slides lose to any chains */
  SAVED_STRIPS = 4,       /* in a batch of a slide: one alone took two and a half passes */
  MIN_STRIP = 256         /* contiguous bytes below which cutting the innermost axis wastes time */
};

/* What chains must be like to beat another method. An H200 takes those of 1, 2, 4, 8 and 16 bytes
 * at about 30, 43, 58, 68 and 80% of a copy's speed. */
static const tm_breadth OVER_HOLD = {TM_WORD, 512};
static const tm_breadth OVER_WAITING = {8, TM_GPU_SECTOR};
static const tm_breadth OVER_TWO_PASSES = {4, TM_GPU_SECTOR};
static const tm_breadth OVER_SHORT_RUNS = {1, TM_GPU_SECTOR};
static const tm_breadth ON_CPU = {1, 512}; /* at 256, some were a third as fast */

static tm_status move_view(tm_inplace *j, const tm_view *from);

static tm_status move_twins_apart(tm_inplace *j, tm_view *view, int outer) {
  char *second = view->data + view->twin;
  view->twin = 0;
  TM_TRY(move_view(j, view));
  view->data = second;
  view->axis[outer].offset = -view->axis[outer].offset;
  return move_view(j, view);
}

/* Moves what whole strips leave over. */
static tm_status move_last_strip(tm_inplace *j, const tm_view *view, tm_view_strip strip) {
  const int64_t size = view->axis[strip.axis].size;
  const int64_t left = size % strip.size;
  if (!left) return TM_OK;
  tm_view rest;
  tm_view_copy(&rest, view);
  tm_view_narrow(&rest, strip.axis, size - left, left);
  return move_view(j, &rest);
}

static tm_status try_hold(tm_inplace *j, const tm_view *view, int outer, bool team, bool *held) {
  const tm_view_axis *first = &view->axis[0];
  const int64_t target = tm_chunk_target(j->context) * (team ? j->processors : 1);
  /* A GPU gathers short rows with gaps nearly twice as fast as runs take them, in small slabs. */
  const bool gapped = j->context->device == TM_CUDA && outer > 0 &&
                      tm_bytes_below(view, 1) < UNHELD_ROW &&
                      view->axis[1].stride != tm_bytes_below(view, 1);
  if (!gapped &&
      tm_bytes_below(view, outer + 1) <= target * WHOLE_SLAB * (team ? TM_WAITING_ROUNDS : 1)) {
    TM_TRY(tm_hold_pass(j, view, outer + 1, first->size, team, held));
    if (*held) return TM_OK;
  }
  int64_t strip = first->size;
  if (!first->offset) {
    const int64_t element = tm_bytes_below(view, 0);
    int64_t moved = 1;
    for (int i = 1; i <= outer; i++) moved *= view->axis[i].offset ? view->axis[i].size : 1;
    const int64_t bytes = tm_max(j->min_strip, target / moved / j->min_strip * j->min_strip);
    if (first->size * element >= 2 * bytes) strip = bytes / element;
  }
  TM_TRY(tm_hold_pass(j, view, 1, strip, team, held));
  return *held ? move_last_strip(j, view, (tm_view_strip){0, strip}) : TM_OK;
}

/* Narrows an axis to the indices that wrap when it is rolled by `offset`. */
static void narrow_to_wrapped(tm_view *view, int axis, int64_t offset) {
  tm_view_narrow(view, axis, offset > 0 ? view->axis[axis].size - offset : 0, tm_abs(offset));
}

/* Saves the piece that wraps along `outer`, or puts it in its new place. */
static tm_status stash_wrapped(tm_inplace *j, const tm_view *view, int outer, bool back) {
  const int64_t offset = view->axis[outer].offset;
  tm_view piece;
  tm_view_copy(&piece, view);
  narrow_to_wrapped(&piece, outer, back ? offset : -offset);
  piece.axis[outer].offset = 0;
  return tm_stash_pass(j, &piece, back);
}

static tm_status move_batches(tm_inplace *j, const tm_view *view, int idle, int64_t batch) {
  const int64_t size = view->axis[idle].size;
  for (int64_t begin = 0; begin < size; begin += batch) {
    tm_view part;
    tm_view_copy(&part, view);
    tm_view_narrow(&part, idle, begin, tm_min(batch, size - begin));
    TM_TRY(move_view(j, &part));
  }
  return TM_OK;
}

/* Cuts an idle axis into batches whose `saved` bytes fit the scratch. Sets `done` if one can. */
static tm_status try_batches(tm_inplace *j, const tm_view *view, int64_t saved, bool *done) {
  int idle = view->axes - 1;
  while (idle >= 0 && view->axis[idle].offset) idle--;
  *done = idle >= 0;
  if (!*done) return TM_OK;
  int64_t batch = j->save_limit / tm_ceil_div(saved, view->axis[idle].size);
  if (idle == 0) {
    const int64_t grain = tm_max(1, j->min_strip / tm_bytes_below(view, 0));
    batch -= batch % grain;
    *done = batch >= SAVED_STRIPS * grain;
    if (!*done) return TM_OK;
  }
  return move_batches(j, view, idle, tm_max(batch, 1));
}

static tm_status try_chains(tm_inplace *j, const tm_view *view, tm_breadth least, bool *done) {
  int64_t excess = 0;
  TM_TRY(tm_try_chains(j, view, least, done, &excess));
  return excess ? try_batches(j, view, excess, done) : TM_OK;
}

static tm_status peel(tm_inplace *j, tm_view *view, int outer) {
  tm_view alone;
  tm_view_copy(&alone, view);
  for (int i = 0; i < outer; i++) alone.axis[i].offset = 0;
  view->axis[outer].offset = 0;
  TM_TRY(move_view(j, &alone));
  return move_view(j, view);
}

static tm_status roll_blocks(tm_inplace *j, tm_view *view, int outer) {
  const tm_view_axis axis = view->axis[outer];
  const int64_t length = tm_abs(axis.offset);
  const int64_t left = axis.size % length;
  tm_view blocks;
  tm_view_copy(&blocks, view);
  tm_view_narrow(&blocks, outer, axis.offset > 0 ? 0 : left, axis.size - left);
  tm_view_split_blocks(&blocks, outer, length);
  TM_TRY(move_view(j, &blocks));
  if (left) { /* what the blocks left out has yet to move along the inner axes */
    tm_view_copy(&blocks, view);
    tm_view_narrow(&blocks, outer, axis.offset > 0 ? axis.size - left : 0, left);
    blocks.axis[outer].offset = 0;
    TM_TRY(move_view(j, &blocks));
  }
  for (int i = 0; i < outer; i++) view->axis[i].offset = 0;
  tm_view_narrow(view, outer, axis.offset > 0 ? axis.size - left - length : 0, left + length);
  return move_view(j, view);
}

/* A roll by a whole fraction of its axis has far smaller slabs when it is seen as one of blocks. */
static tm_status try_hold_blocks(tm_inplace *j, const tm_view *view, bool *held) {
  if (view->axes > TM_MAX_AXES / 2) return TM_OK;
  tm_view split;
  tm_view_copy(&split, view);
  for (int i = 0; i < view->axes; i++) {
    const int64_t length = tm_abs(view->axis[i].offset);
    if (length > 1 && view->axis[i].size % length == 0) tm_view_split_blocks(&split, i, length);
  }
  if (split.axes == view->axes) return TM_OK;
  tm_view blocks;
  tm_view_normalize(&blocks, &split);
  return try_hold(j, &blocks, tm_outermost_moved(&blocks, blocks.axes), false, held);
}

/* The bytes in a row that moves within slabs too large to gather, or else INT64_MAX. Short ones go
 * faster in a pass of their own. */
static int64_t inner_row(const tm_view *view, int outer) {
  int inner = 0;
  while (!view->axis[inner].offset) inner++;
  int64_t elements = 1;
  for (int i = 0; i <= outer; i++)
    elements *= i < inner || view->axis[i].offset ? view->axis[i].size : 1;
  return inner < outer && elements > TM_GATHER_SLAB ? tm_bytes_below(view, inner + 1) : INT64_MAX;
}

/* Whether a hold would cut strips that end inside a GPU's sectors, while a slide saves little. */
static bool has_ragged_strips(const tm_view *view, int outer) {
  return !view->twin && !view->axis[0].offset && tm_bytes_below(view, outer + 1) > TM_MAX_CHUNK &&
         (view->axis[outer].stride | tm_address(view->data)) % TM_GPU_SECTOR &&
         tm_wrapped_bytes(view, outer) <= tm_bytes_below(view, outer + 1) / SOME_WRAP;
}

/* Whether a GPU's view has too many elements to gather, and can be halved. */
static bool is_too_long(const tm_context *context, const tm_view *view) {
  return context->device == TM_CUDA && !view->axis[view->axes - 1].offset &&
         tm_bytes_below(view, view->axes) / tm_bytes_below(view, 0) > TM_MAX_SUM;
}

/* The contiguous bytes up to the first moved axis, itself included. */
static int64_t run_bytes(const tm_view *view) {
  int axes = 0;
  while (view->axis[axes].stride == tm_bytes_below(view, axes))
    if (view->axis[axes++].offset) break;
  return tm_bytes_below(view, axes);
}

/* Slides a roll, or cuts it into parts that can. */
static tm_status roll_large(tm_inplace *j, tm_view *view, int outer, bool short_rows) {
  const int64_t length = tm_abs(view->axis[outer].offset);
  const int64_t row = tm_bytes_below(view, outer);
  const int64_t slabs = tm_bytes_below(view, view->axes) / tm_bytes_below(view, outer + 1);
  const int64_t wrapped = slabs * tm_wrapped_bytes(view, outer);
  const bool alone = tm_outermost_moved(view, outer) < 0;
  const bool cpu = j->context->device == TM_CPU;
  bool done = false;
  const int64_t size = view->axis[outer].size;
  const bool far = length * row > TM_SLIDE_BYTES && length > size / SOME_WRAP;
  if (cpu && (far || wrapped > j->save_limit)) TM_TRY(try_chains(j, view, ON_CPU, &done));
  if (!cpu && tm_wrapped_bytes(view, outer) > j->save_limit)
    TM_TRY(try_chains(j, view, OVER_TWO_PASSES, &done));
  if (done) return TM_OK;
  /* Peeling takes three passes unless a GPU holds the outermost axis in strips. A few blocks take
   * the other axes along instead. */
  const bool strips =
      !cpu && size * tm_min(row, j->min_strip) <= (int64_t)TM_MAX_CHUNK * j->processors;
  const int most_blocks = cpu || row < j->min_strip ? FEW_BLOCKS : FEW_BLOCKS * FEW_BLOCKS;
  if (!alone && !strips && length > 1 && size / length <= most_blocks &&
      length * row > j->save_limit)
    return roll_blocks(j, view, outer);
  if (short_rows) return peel(j, view, outer);
  /* Blocks cut into strips whose wrapped piece stays in a CPU thread's cache, or a GPU gathers. */
  if (alone && length > 1 && (cpu ? length * row > TM_SLIDE_BYTES : run_bytes(view) <= UNHELD_ROW))
    return roll_blocks(j, view, outer);
  if (wrapped <= j->save_limit) {
    TM_TRY(stash_wrapped(j, view, outer, false));
    TM_TRY(tm_slide_pass(j, view, outer));
    return stash_wrapped(j, view, outer, true);
  }
  TM_TRY(try_batches(j, view, wrapped, &done));
  if (done) return TM_OK;
  return alone ? roll_blocks(j, view, outer) : peel(j, view, outer);
}

static bool has_large_slabs(const tm_inplace *j, const tm_view *view, int outer) {
  return tm_bytes_below(view, outer + 1) > WHOLE_SLAB * tm_chunk_target(j->context);
}

static tm_status move_on_cpu(tm_inplace *j, tm_view *view, int outer) {
  const int64_t row = 2 * tm_bytes_below(view, 0) < TM_WORD ? inner_row(view, outer) : INT64_MAX;
  const bool cube = tm_outermost_moved(view, tm_outermost_moved(view, outer)) >= 0;
  if (cube && row <= CPU_CUBE_ROW) return peel(j, view, outer);
  if (has_large_slabs(j, view, outer)) {
    if (row <= CPU_PEELED_ROW) return peel(j, view, outer);
    if (view->twin) return move_twins_apart(j, view, outer);
    const tm_view_strip strip = tm_cpu_slab_strip(j->context, view, outer);
    if (strip.size && !j->rehearsal) tm_cpu_slide_slabs(j->context, view, outer, strip);
    if (strip.size) return move_last_strip(j, view, strip);
    if (!view->wrap) return tm_slide_pass(j, view, outer); /* a hold's rows would lie far apart */
  }
  bool done = false;
  TM_TRY(try_hold(j, view, outer, false, &done));
  if (!done && view->wrap) TM_TRY(try_hold_blocks(j, view, &done));
  if (done) return TM_OK;
  if (view->twin) return move_twins_apart(j, view, outer);
  return view->wrap ? roll_large(j, view, outer, false) : tm_slide_pass(j, view, outer);
}

static tm_status move_on_gpu(tm_inplace *j, tm_view *view, int outer) {
  if (is_too_long(j->context, view))
    return move_batches(j, view, view->axes - 1, tm_ceil_div(view->axis[view->axes - 1].size, 2));
  const bool small = tm_bytes_below(view, view->axes) <= j->bounce_limit;
  const bool ragged = has_ragged_strips(view, outer);
  const int64_t row = inner_row(view, outer);
  const int64_t slab = tm_bytes_below(view, outer + 1);
  const bool holds_well =
      small || (run_bytes(view) == slab && slab <= HELD_ROW * tm_chunk_target(j->context));
  bool done = false;
  if (!holds_well) TM_TRY(tm_try_segments(j, view, outer, &done));
  if (!done && !holds_well && has_large_slabs(j, view, outer))
    TM_TRY(try_chains(j, view, OVER_HOLD, &done));
  if (!done && !ragged && row > UNHELD_ROW) TM_TRY(try_hold(j, view, outer, false, &done));
  if (!done && !ragged && view->wrap) TM_TRY(try_hold_blocks(j, view, &done));
  if (done) return TM_OK;
  if (view->twin) return move_twins_apart(j, view, outer);
  if (small) {
    TM_TRY(tm_stash_pass(j, view, false));
    return tm_stash_pass(j, view, true);
  }
  const bool short_rows = row <= PEELED_ROW;
  const bool slides_well =
      !view->wrap || (slab >= LARGE_TEAM && tm_wrapped_bytes(view, outer) <= slab / LITTLE_WRAP);
  TM_TRY(try_chains(j, view, run_bytes(view) < SHORT_RUN ? OVER_SHORT_RUNS : OVER_WAITING, &done));
  if (!done && !short_rows && !ragged && !slides_well)
    TM_TRY(try_hold(j, view, outer, true, &done));
  if (done) return TM_OK;
  if (view->wrap) return roll_large(j, view, outer, short_rows);
  return short_rows ? peel(j, view, outer) : tm_slide_pass(j, view, outer);
}

static tm_status move_view(tm_inplace *j, const tm_view *from) {
  tm_view view;
  tm_view_normalize(&view, from);
  const int outer = tm_outermost_moved(&view, view.axes);
  if (outer < 0) return TM_OK;
  return (j->context->device == TM_CPU ? move_on_cpu : move_on_gpu)(j, &view, outer);
}

/* Adds 1 or -1 to the offset of the flat number in the axes from `first` on, which is a roll of
 * that axis and a carry from the index that wraps. */
static tm_status carry(tm_inplace *j, tm_view *view, int first, int sign) {
  for (int i = first; i < view->axes; i++) {
    view->axis[i].offset = sign;
    TM_TRY(move_view(j, view));
    view->axis[i].offset = 0;
    narrow_to_wrapped(view, i, sign);
  }
  return TM_OK;
}

/* A flat roll of a strided view rolls each axis by its digit, then carries where that wrapped. */
static tm_status move_flat(tm_inplace *j, const tm_view *view) {
  TM_TRY(move_view(j, view));
  for (int i = view->axes - 2; i >= 0; i--) {
    const int64_t digit = view->axis[i].offset;
    if (!digit) continue;
    tm_view wrapped;
    tm_view_copy(&wrapped, view);
    for (int other = 0; other < view->axes; other++) wrapped.axis[other].offset = 0;
    narrow_to_wrapped(&wrapped, i, digit);
    TM_TRY(carry(j, &wrapped, i + 1, digit > 0 ? 1 : -1));
  }
  return TM_OK;
}

static tm_status move_whole(tm_inplace *j, const tm_view *view) {
  if (view->emptied) return tm_fill_pass(j, view);
  return view->flat ? move_flat(j, view) : move_view(j, view);
}

tm_status tm_run_inplace(tm_context *context, const tm_view *view) {
  const tm_tuning *tuning = &context->tuning;
  tm_inplace j = {.context = context, .save_limit = SAVE_BYTES, .min_strip = MIN_STRIP};
  if (context->device == TM_CPU) j.save_limit -= TM_CPU_KEPT_BYTES;
  if (tuning->chunk_bytes > 0 || tuning->scratch_bytes > 0) j.min_strip = TM_WORD;
  if (tuning->scratch_bytes > 0)
    j.save_limit = tm_clamp(tuning->scratch_bytes, 4L * TM_WORD, j.save_limit);

  tm_view sorted;
  tm_view_normalize(&sorted, view);
  TM_TRY(tm_check_axes(context, view->flat ? view->axes : sorted.axes));
  if (context->device == TM_CHECK_ONLY) return TM_OK;

  /* One move with no scratch needs no rehearsal. */
  const int outer = tm_outermost_moved(&sorted, sorted.axes);
  if (!view->flat && !view->emptied && outer >= 0 && !is_too_long(context, &sorted) &&
      tm_bytes_below(&sorted, outer + 1) <= tm_chunk_target(context)) {
    bool held = false;
    TM_TRY(tm_hold_pass(&j, &sorted, outer + 1, sorted.axis[0].size, false, &held));
    if (held) return TM_OK;
  }
  if (context->device == TM_CUDA) {
    TM_TRY(TM_ON_CUDA(context, tm_cuda_processors(context, &j.processors)));
    if (tuning->chunk_bytes > 0) j.processors = (int)tm_min(j.processors, TUNED_TEAM);
    if (tuning->chunk_bytes <= 0 && !tuning->kernel)
      j.bounce_limit = tm_min(BOUNCE_BYTES, j.save_limit);
  }
  j.rehearsal = true;
  TM_TRY(move_whole(&j, view));
  if (j.saved_bytes + j.flag_bytes) {
    TM_TRY(tm_get_scratch(context, j.saved_bytes + j.flag_bytes, &j.saved));
    j.flags = (uint32_t *)(j.saved + j.saved_bytes);
  }
  j.rehearsal = false;
  return move_whole(&j, view);
}
