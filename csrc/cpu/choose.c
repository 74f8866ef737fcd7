/* Picks the CPU kernel for a move. */
#include "cpu/launch.h"

enum {
  /* Bytes from which runs beat shuffles. With a single pattern they broke even at 64 to 96. With
   * any pattern, rows in two pieces broke even at 13. Where groups or tables vary the shift, a
   * large pattern is scattered: 8-byte runs gave 75% and shuffles 21%. */
  SHORT_RUN = 80,
  FILLED_RUN = 256, /* the same where shuffles save a second pass */
  TINY_RUN = 32,
  TINY_PIECE = 14,
  TINY_VARIED_RUN = 4,
  GROUPED_RUN = 256, /* up to here, groups of LARGE_GROUP bytes go one at a time: 69% for 26% */
  LARGE_GROUP = 2048,
  MANY_ROWS = 256,
  /* Dealing is about 1.2 times as fast as runs or shuffles. It loses on larger pixels, on smaller
   * groups, and with fewer bytes of a group in a line. */
  DEALT_PIXEL = 8 << 10,
  DEALT_GROUP = 6,
  DEALT_LINE = 256,
  SHORT_LINE = 16,    /* elements: packing 3 was 2 to 5 times as fast, and 16 tied */
  SMALL_SHEET = 200,  /* elements: packing 100 was twice as fast, and 256 a sixth slower */
  LOOPED_RUNS = 8192, /* up to here, loops made a call 1.1 to 1.9 times as fast */
  SMALL_MOVE = 2048,  /* runs up to which a table costs more than it saves, */
  TINY_MOVE = 256     /* unless it is that of a tile, and they are single elements */
};

/* Whether `count` runs are many, and shorter on average than `bytes`. */
static bool wants_table(const tm_context *context, const tm_move *move, int64_t count,
                        int64_t bytes) {
  if (context->tuning.kernel) return context->tuning.kernel != TM_KERNEL_RUNS;
  return count > SMALL_MOVE && tm_out_bytes(move) / count < bytes;
}

static bool suits_loops(const tm_context *context, const tm_move *move, const tm_runs *runs) {
  return !context->tuning.kernel && context->tuning.chunk_bytes <= 0 && !move->coords &&
         runs->rows > 1 && runs->rows <= LOOPED_RUNS && tm_out_bytes(move) < TM_PARALLEL_BYTES;
}

static bool try_tiles(tm_context *context, tm_move *move) {
  const tm_kernel forced = context->tuning.kernel;
  tm_matrix matrix;
  if (forced == TM_KERNEL_SLABS || !tm_plan_cpu_tiles(&matrix, move, forced)) return false;
  tm_cpu_matrix(context, move, (tm_cpu_job){.matrix = &matrix}, TM_KERNEL_TILES);
  return true;
}

/* Sets `status` to that of the remainder, if there is one. */
static bool try_slabs(tm_context *context, tm_move *move, tm_slab_kind kind, tm_status *status) {
  tm_matrix matrix;
  tm_move rest;
  if (context->tuning.kernel == TM_KERNEL_TILES ||
      !tm_plan_cpu_slabs(context, &matrix, move, kind, &rest))
    return false;
  tm_cpu_matrix(context, move, (tm_cpu_job){.matrix = &matrix}, TM_KERNEL_SLABS);
  if (!matrix.split) return true;
  tm_simplify(&rest);
  *status = tm_launch(context, &rest);
  return true;
}

static bool try_weaving(tm_context *context, tm_move *move) {
  tm_matrix matrix;
  tm_weaving weaving;
  if (context->tuning.kernel || !tm_cpu_kernels_up_to(context, TM_ISA_AVX2)->weave ||
      !tm_plan_weaving(&weaving, &matrix, move))
    return false;
  tm_cpu_matrix(context, move, (tm_cpu_job){.matrix = &matrix, .weaving = &weaving},
                TM_KERNEL_WEAVE);
  return true;
}

static bool try_dealing(tm_context *context, const tm_move *move, const tm_runs *runs) {
  tm_dealing dealing;
  if (context->tuning.kernel || !(move->groups || move->tables) ||
      !tm_plan_dealing(&dealing, move, runs))
    return false;
  const int64_t pixel = dealing.pixel * move->unit;
  const int64_t group = pixel / dealing.groups;
  if (context->tuning.chunk_bytes <= 0 &&
      (pixel > DEALT_PIXEL || group < DEALT_GROUP || group * dealing.line < DEALT_LINE))
    return false;
  tm_cpu_deal(context, move, &dealing);
  return true;
}

/* The axis of the groups, if each of them is a long stretch of the output; or else -1. */
static int find_large_groups(const tm_context *context, const tm_move *move) {
  const int64_t least = context->tuning.chunk_bytes > 0 ? TM_WORD : LARGE_GROUP;
  for (int i = 0; i < move->axes; i++)
    if (move->axis[i].stride[TM_CHANNEL] &&
        tm_volume(move, i + 1) * move->unit >= least * move->groups)
      return i;
  return -1;
}

/* Gives each group a move of its own, whose rows then all have one pattern. */
static tm_status copy_groups(tm_context *context, const tm_move *move, int axis) {
  for (int64_t g = 0, begin = 0; g < move->groups; begin = move->group[g++].end) {
    tm_move part = *move;
    tm_narrow_axis(&part, axis, begin, move->group[g].end - begin);
    part.axis[axis].stride[TM_CHANNEL] = part.groups = 0;
    for (int k = 0; k < move->coords; k++) part.coord[k].offset = move->group[g].offset[k];
    tm_simplify(&part);
    TM_TRY(tm_launch(context, &part));
  }
  return TM_OK;
}

/* A pattern of rows with a table would read from every one of its entries at once. And without
 * AVX-512, shuffles are a fifth slower than copying many like rows in two pieces. */
static bool is_better_in_pieces(const tm_context *context, const tm_move *move,
                                const tm_runs *runs) {
  if (runs->pieces == 1) return false;
  return move->tables || (tm_cpu_isa(context) != TM_ISA_AVX512 && !move->groups &&
                          runs->axes < move->axes && move->axis[runs->axes].size >= MANY_ROWS);
}

/* Wide elements with gaps need no shuffle, if nothing else lies in those gaps. */
static bool is_better_in_order(const tm_move *move) {
  if (2 * move->unit < TM_WORD || !tm_is_gapped_stream(move, 0)) return false;
  int order[TM_AXIS_ROOM];
  tm_source_order(move, order);
  return *order == 0;
}

tm_status tm_cpu_copy(tm_context *context, tm_move *move, tm_runs *runs) {
  const int64_t count = runs->rows * runs->pieces;
  if (suits_loops(context, move, runs)) {
    tm_cpu_loops(context, move, runs->axes);
    return TM_OK;
  }
  if (try_dealing(context, move, runs)) return TM_OK;
  if (runs->line == 1 && try_weaving(context, move)) return TM_OK;
  if (!context->tuning.kernel && is_better_in_order(move))
    return tm_launch_runs(context, move, runs);
  const int grouped = find_large_groups(context, move);
  if (grouped >= 0 && wants_table(context, move, count / move->groups, GROUPED_RUN))
    return copy_groups(context, move, grouped);
  const int64_t tiny = move->groups || move->tables ? TINY_VARIED_RUN
                       : runs->pieces > 1           ? TINY_PIECE
                                                    : TINY_RUN;
  const bool any_table = wants_table(context, move, count, tiny);
  const bool elements = !context->tuning.kernel && runs->line == 1 && count > TINY_MOVE;
  if ((any_table || elements) && try_tiles(context, move)) return TM_OK;
  tm_move rest;
  if (wants_table(context, move, count, TINY_RUN + 1) && tm_cut_columns(context, move, &rest))
    return tm_launch_parts(context, move, &rest);
  const int64_t short_run = is_better_in_pieces(context, move, runs) ? TINY_PIECE : SHORT_RUN;
  tm_status status = TM_OK;
  if (wants_table(context, move, count, short_run) &&
      try_slabs(context, move, any_table ? TM_ANY_SLAB : TM_SMALL_SLAB, &status))
    return status;
  if (tm_order_rows(move, runs->axes)) tm_plan_runs(context, runs, move);
  return tm_launch_runs(context, move, runs);
}

/* Whether short lines with gaps between them come a few at a time. */
static bool has_small_sheets(const tm_context *context, const tm_move *move,
                             const tm_lines *lines) {
  if (lines->axes >= move->axes) return false;
  const tm_part steps = tm_even_steps(move, &move->axis[lines->axes]);
  return steps.stride != lines->length * lines->stride[TM_SOURCE] &&
         wants_table(context, move, lines->rows / steps.size, (int64_t)SMALL_SHEET * move->unit);
}

tm_status tm_cpu_combine(tm_context *context, tm_move *move) {
  if (wants_table(context, move, tm_volume(move, move->axes), INT64_MAX) &&
      try_tiles(context, move))
    return TM_OK;
  tm_lines lines;
  tm_plan_lines(&lines, move);
  tm_status status = TM_OK;
  if ((wants_table(context, move, lines.rows, (int64_t)SHORT_LINE * move->unit) ||
       has_small_sheets(context, move, &lines)) &&
      try_slabs(context, move, TM_ANY_SLAB, &status))
    return status;
  if (!move->data[TM_RESIDUAL]) tm_order_rows(move, lines.axes);
  tm_cpu_lines(context, move, &lines);
  return TM_OK;
}

bool tm_cpu_try_held_slabs(tm_context *context, const tm_move *move) {
  tm_runs runs;
  tm_move part;
  tm_move rest;
  tm_matrix plans[2];
  tm_plan_runs(context, &runs, move);
  const int64_t short_run = move->data[TM_FILLER] ? FILLED_RUN : SHORT_RUN;
  if (context->tuning.kernel == TM_KERNEL_TILES ||
      !wants_table(context, move, runs.rows * runs.pieces, short_run))
    return false;
  part = *move;
  if (!tm_plan_cpu_slabs(context, &plans[0], &part, TM_HELD_SLAB, &rest) ||
      (plans[0].split && !tm_plan_cpu_slabs(context, &plans[1], &rest, TM_LEAST_SLAB, NULL)))
    return false;
  context->kernels |= TM_KERNEL_HOLD;
  tm_cpu_matrix(context, &part, (tm_cpu_job){.matrix = &plans[0]}, TM_KERNEL_SLABS);
  if (plans[0].split)
    tm_cpu_matrix(context, &rest, (tm_cpu_job){.matrix = &plans[1]}, TM_KERNEL_SLABS);
  return true;
}
