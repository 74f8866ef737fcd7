#include "cpu/weaving.h"

enum {
  PIECE = 4 << 10, /* of a long strand, in one work item */
  REGISTER = 32,
  FEW_STRANDS = 4 /* of more, only TM_MAX_STRANDS are woven: 9 were no faster than slabs */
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
static int64_t strands_within(const tm_move *move, const tm_axis *axis) {
  if (axis->coord == TM_PLAIN) return 0;
  const tm_coord *coord = &move->coord[axis->coord];
  const tm_part *part = &move->part[coord->first_part];
  return coord->parts == 2 && part[1].stride == move->unit ? part->size : 0;
}

/* Follows the woven side up to the axis along the strands. Returns their number, or 0. */
static int64_t find_strands(warp *w, const tm_move *move, bool joins) {
  *w = (warp){.volume = 1};
  tm_source_order(move, w->axis);
  while (w->count < move->axes && w->volume <= TM_MAX_STRANDS) {
    const int i = w->axis[w->count] = joins ? w->count : w->axis[w->count];
    const tm_axis *axis = &move->axis[i];
    const int coord = move->axis[*w->axis].coord;
    const int64_t strands = w->volume;
    /* Either no axis has a coordinate, or its position is the column. */
    if (stride_on(move, i, joins) != strands * move->unit || axis->coord != coord ||
        (coord != TM_PLAIN && axis->weight != strands))
      return 0;
    w->count++;
    w->set |= (tm_axis_set)1 << i;
    w->volume *= axis->size;
    if (coord != TM_PLAIN && joins) return strands_within(move, axis);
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

static bool try_side(tm_weaving *plan, warp *w, const tm_move *move, bool joins) {
  const int64_t strands = find_strands(w, move, joins);
  if (strands < 2 || (strands > FEW_STRANDS && strands < TM_MAX_STRANDS)) return false;
  *plan = (tm_weaving){(int)strands, find_body(w, move, strands), joins, false};
  const int64_t body = plan->body.end - plan->body.begin;
  /* On few strands of a single register, slabs are a tenth faster. */
  return body * move->unit >= strands * (REGISTER + (strands <= FEW_STRANDS)) &&
         w->volume - body <= TM_MAX_FRINGE && tm_close_set(move, w->set) == w->set;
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
  /* Rows that are written in order are 1.2 times as fast, unless that reads from many planes. */
  if (!plan->joins || plan->strands > FEW_STRANDS) tm_order_axes(move, cols, TM_LEAST_PIECE);
  tm_start_matrix(matrix, move, w.count);
  const int64_t bits = tm_start_bits(move, TM_OUT, (tm_range){0, w.count});
  plan->aligned = plan->joins && plan->body.end - plan->body.begin == matrix->cols &&
                  (bits | matrix->cols / plan->strands * move->unit) % REGISTER == 0;
  matrix->row_block = 1;
  matrix->col_block =
      tm_ceil_div(matrix->cols, tm_max(1, matrix->cols * move->unit / plan->strands / PIECE));
  return true;
}
