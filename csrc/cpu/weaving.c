#include "cpu/weaving.h"

enum {
  PIECE = 4 << 10, /* of a long strand, in one work item */
  REGISTER = 32,   /* the most bytes of a strand that the kernel takes at once */
  /* So few are fastest with the output in order, by a fifth. And if each is a single register,
   * slabs are a tenth faster. */
  FEW_STRANDS = 4
};

/* Axes that make a row's columns, in their order on the woven side. */
typedef struct {
  int count, axis[TM_AXIS_ROOM];
  tm_axis_set set;
  int64_t volume;
} warp;

static int64_t stride_on(const tm_move *move, int axis, bool out) {
  return out ? move->axis[axis].stride[TM_OUT] : tm_source_stride(move, &move->axis[axis]);
}

/* The number of strands that an axis steps across by itself, as it takes the parts of its
 * coordinate in turn; or else 0. */
static int64_t strands_within(const tm_move *move, const tm_coord *coord) {
  const tm_part *part = &move->part[coord->first_part];
  return coord->parts == 2 && part[1].stride == move->unit ? part->size : 0;
}

/* Follows the woven side up to the axis along the strands. Returns their number, or 0. */
static int64_t find_strands(warp *w, const tm_move *move, bool joins) {
  w->count = 0;
  w->set = 0;
  w->volume = 1;
  if (!joins) tm_source_order(move, w->axis);
  while (w->count < move->axes && w->volume <= TM_MAX_STRANDS) {
    if (joins) w->axis[w->count] = w->count;
    const int i = w->axis[w->count++];
    const tm_axis *axis = &move->axis[i];
    const int coord = move->axis[*w->axis].coord;
    const int64_t strands = w->volume;
    /* Either no axis has a coordinate, or its position is the column. */
    if (stride_on(move, i, joins) != strands * move->unit || axis->coord != coord ||
        (coord != TM_PLAIN && axis->weight != strands))
      return 0;
    w->set |= (tm_axis_set)1 << i;
    w->volume *= axis->size;
    if (coord != TM_PLAIN && joins) return strands_within(move, &move->coord[coord]);
    if (coord != TM_PLAIN && move->coord[coord].parts != 1) return 0;
    if (stride_on(move, i, !joins) == move->unit) return strands;
  }
  return 0;
}

static tm_range find_body(const warp *w, const tm_move *move, int64_t strands) {
  tm_range body = {0, w->volume};
  const int k = move->axis[*w->axis].coord;
  if (k == TM_PLAIN) return body;
  const tm_coord *coord = &move->coord[k];
  const int64_t edge = coord->period ? tm_min(coord->period, coord->extent) : coord->extent;
  body.begin = tm_max(0, -coord->offset);
  body.end = tm_max(body.begin, tm_min(tm_min(body.end, coord->limit), edge - coord->offset));
  body.end -= (body.end - body.begin) % strands;
  return body;
}

static bool has_kernel(int64_t strands) {
#define OR_EQUAL(count) || strands == (count)
  return false TM_FOR_STRANDS(OR_EQUAL);
#undef OR_EQUAL
}

static bool try_side(tm_weaving *plan, warp *w, const tm_move *move, bool joins) {
  const int64_t strands = find_strands(w, move, joins);
  if (!has_kernel(strands)) return false;
  *plan = (tm_weaving){(int)strands, find_body(w, move, strands), joins, false};
  const int64_t body = plan->body.end - plan->body.begin;
  const int64_t bytes = body / strands * move->unit;
  if (bytes < REGISTER || (bytes == REGISTER && strands <= FEW_STRANDS)) return false;
  return w->volume - body <= TM_MAX_FRINGE && tm_close_set(move, w->set) == w->set;
}

bool tm_plan_weaving(tm_weaving *plan, tm_matrix *matrix, tm_move *move) {
  warp w;
  if (move->groups || move->tables ||
      !(try_side(plan, &w, move, true) || try_side(plan, &w, move, false)))
    return false;
  for (int place = 0; place < w.count; place++) {
    tm_place_axis(move, w.axis[place], place);
    for (int later = place + 1; later < w.count; later++)
      w.axis[later] += w.axis[later] < w.axis[place];
  }
  const tm_axis_set cols = ((tm_axis_set)1 << w.count) - 1;
  if (!plan->joins || plan->strands > FEW_STRANDS) tm_order_axes(move, cols, TM_LEAST_PIECE);
  tm_start_matrix(matrix, move, w.count);
  const int64_t bytes = matrix->cols / plan->strands * move->unit;
  const int64_t bits = tm_start_bits(move, TM_OUT, (tm_range){0, w.count});
  plan->aligned = plan->joins && plan->body.end - plan->body.begin == matrix->cols &&
                  (bits | bytes) % REGISTER == 0;
  matrix->row_block = 1;
  matrix->col_block = tm_ceil_div(matrix->cols, tm_max(1, bytes / PIECE));
  return true;
}
