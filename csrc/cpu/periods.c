#include "cpu/periods.h"

enum {
  LONG_STRETCH = 8, /* rows that are better left as one errand for each piece */
  FEW_STEPS = 4,    /* an axis too short to repay finding a period's runs */
  /* So many small images with edges share one period, which is 1.2 to 2 times as fast, unless their
   * rows are longer than this, or more of them are evenly spaced. */
  MANY_STEPS = 48,
  IMAGE_ROW = 512,
  IMAGE_STRETCH = 16,
  STRAND_BYTES = 1024 /* finding a shorter sample's runs takes up to 8 times as long as its copy */
};

/* The axis after the short ones from `axis` on, which are all of a small image. Or else 0. */
static int end_of_image(const tm_move *move, int axis, int64_t most) {
  if (axis < move->axes && tm_even_steps(move, &move->axis[axis]).size > IMAGE_STRETCH) return 0;
  for (int64_t rows = 1; axis < move->axes && rows <= most; rows *= move->axis[axis++].size)
    if (tm_even_steps(move, &move->axis[axis]).size >= MANY_STEPS) return axis;
  return 0;
}

/* The axis after those that a short period of rows takes, or `axis` if they are better without. */
static int end_of_period(const tm_cpu_job *job, const tm_move *move, int axis, int64_t most) {
  if (axis + 1 >= move->axes || move->axis[axis].size > most) return axis;
  const int64_t row = tm_volume(move, axis) * move->unit;
  const bool joined = job->runs->pieces == 1 && job->rows->stride[TM_SOURCE] == row &&
                      job->rows->stride[TM_OUT] == row;
  /* Elements with gaps are best taken across the lines that follow each other. */
  const tm_axis *a = &move->axis[axis];
  const bool across = row <= TM_WORD && a[1].stride[TM_OUT] == a->size * a->stride[TM_OUT];
  if (!joined && !across && a->size > LONG_STRETCH) return axis;
  for (int64_t rows = move->axis[axis++].size; axis + 1 < move->axes; axis++) {
    rows *= move->axis[axis].size;
    if (move->axis[axis].size > (across ? LONG_STRETCH : FEW_STEPS) || rows > most) break;
  }
  return axis;
}

/* Whether a few short rows are the only shifted axis, and the next steps through its table. */
static bool has_strands(const tm_move *move, const tm_runs *runs) {
  if (move->coords != 1 || move->tables != 1 || runs->axes + 2 > move->axes || runs->pieces > 1)
    return false;
  const tm_axis *a = &move->axis[runs->axes];
  const tm_coord *c = move->coord;
  return a->coord == 0 && a->size == c->extent && c->parts == 1 && !c->offset &&
         a[1].stride[TM_TABLE] && !a->stride[TM_TABLE] &&
         a->size * runs->pitch.size <= STRAND_BYTES;
}

void tm_walk_rows(tm_cpu_job *job, tm_walk *walks, const tm_move *move) {
  const tm_runs *runs = job->runs;
  job->rows = walks;
  tm_walk_init(walks, move, runs->axes);
  if (has_strands(move, runs)) {
    tm_walk_init(walks + 1, move, runs->axes + 1);
    job->strand = move->axis[runs->axes].size;
    return;
  }
  int end = end_of_period(job, move, runs->axes, TM_SHORT_PERIOD / runs->pieces);
  if (runs->order == TM_COPY && move->coords && !move->tables && runs->pitch.size <= IMAGE_ROW)
    end = (int)tm_max(end, end_of_image(move, runs->axes, TM_PERIOD_RUNS / runs->pieces));
  if (end == runs->axes) return;
  tm_walk_init(walks + 1, move, end);
  if (!walks[1].erratic) job->period = tm_volume(move, end) / runs->line;
}

void tm_walk_images(tm_cpu_job *job, tm_walk *walk, const tm_move *move) {
  const int last = move->axes - 1;
  if (!move->coords || last <= job->lines->axes + 1 || move->axis[last].size < FEW_STEPS ||
      !tm_is_plain(move, &move->axis[last]))
    return;
  tm_walk_init(walk, move, last);
  job->images = walk;
}
