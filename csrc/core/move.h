/* A move says, for every element of the output, where it comes from. Ops fill one in; the
 * simplifier and the planners rewrite it; map.h is the form that kernels read. */
#ifndef TM_CORE_MOVE_H
#define TM_CORE_MOVE_H

#include "core/base.h"

/* out = source * scale + bias + residual, where the last three are optional. */
typedef enum { TM_OUT, TM_SOURCE, TM_RESIDUAL, TM_SCALE, TM_BIAS, TM_OPERANDS } tm_operand;

/* A shift in place that the gather or slab kernel runs may take what its last coordinate
 * fills from this operand. */
#define TM_FILLER TM_RESIDUAL

/* An axis has a stride in each operand, in the channel number that picks a group, and in each
 * shift table. */
enum { TM_CHANNEL = TM_OPERANDS, TM_TABLE, TM_STRIDES = TM_TABLE + TM_MAX_TABLES };

enum {
  TM_AXIS_ROOM = 64,   /* more axes of size 2 than TM_MAX_SIZE elements can have */
  TM_MAX_GROUPS = 32,  /* groups in one move; ops cut more of them into several moves */
  TM_GROUP_COORDS = 4, /* coordinates in a move with groups */
  TM_PLAIN = -1        /* the `coord` of an axis that feeds none */
};

typedef struct {
  int64_t size;
  int coord;                  /* the coordinate that this axis feeds, in place of a source stride */
  int64_t weight;             /* what a step adds to that coordinate */
  int64_t stride[TM_STRIDES]; /* in bytes; 0 broadcasts */
} tm_axis;

typedef struct {
  int64_t size, stride;
} tm_part;

typedef struct {
  int64_t begin, end;
} tm_range;

/* A position along one logical source axis:
 *   1. Sum index * weight over the axes that feed it, and fill if that reaches `limit`.
 *   2. Add the offset: this one or the group's, and the tables' entries.
 *   3. Wrap by `period`, unless it is 0, and fill if outside [0, extent).
 *   4. Split by division into parts, innermost first, each with a source stride. */
typedef struct {
  int64_t limit, offset, period, extent;
  int first_part, parts;
  int first_table, tables;
} tm_coord;

typedef struct {
  int64_t end; /* one past the group's last channel */
  int64_t offset[TM_GROUP_COORDS];
} tm_group;

typedef struct {
  char *data[TM_OPERANDS];
  tm_dtype dtype[TM_OPERANDS];
  int unit;                    /* bytes in an element of the output */
  bool arithmetic;             /* casts, scales or adds; filled elements bypass that */
  bool reverse;                /* table entries are added to positions, not subtracted */
  bool crowded;                /* an op asked for more coordinates than there is room for */
  unsigned char fill[TM_WORD]; /* the byte for address a is fill[a % TM_WORD] */
  const char *source_begin, *source_end; /* wide loads stay inside these */

  int axes, coords, parts, tables, groups;
  tm_axis axis[TM_AXIS_ROOM]; /* once sorted, innermost first */
  tm_coord coord[TM_MAX_AXES + 1];
  tm_part part[2 * TM_AXIS_ROOM];
  const tm_tensor *table[TM_MAX_TABLES];
  tm_group group[TM_MAX_GROUPS];
} tm_move;

/* A tensor's stride in bytes. An axis that is never stepped has 0, whatever its tensor says. */
TM_INLINE int64_t tm_step(const tm_tensor *tensor, int dim) {
  return tensor->shape[dim] > 1 ? tensor->strides[dim] * tm_dtype_size(tensor->dtype) : 0;
}

/* Bytes from a tensor's first element to the end of its last; 0 if it is empty. */
int64_t tm_span(const tm_tensor *tensor);

/* Starts a move with no axes and a fill of zero. `out` is not empty. */
void tm_move_init(tm_move *move, const tm_tensor *out, const tm_tensor *source);

/* Sets the fill to one element, unless that is NULL. */
void tm_move_fill(tm_move *move, const void *element);

/* Adds an operand to the arithmetic, unless it is NULL. */
void tm_move_operand(tm_move *move, tm_operand operand, const tm_tensor *tensor);

/* Adds an axis. The result is valid until the next axis is added. */
tm_axis *tm_add_axis(tm_move *move, int64_t size, int64_t out_stride, int64_t source_stride);

/* Adds a coordinate with no limit. Parts, tables and axes added next belong to it. */
tm_coord *tm_add_coord(tm_move *move, int64_t extent, int64_t period, int64_t offset);
void tm_add_part(tm_move *move, int64_t size, int64_t stride);
void tm_add_table(tm_move *move, const tm_tensor *table);
tm_axis *tm_add_coord_axis(tm_move *move, int64_t size, int64_t out_stride, int64_t weight);

/* Adds an axis whose index i reads source index i + offset, wrapped or bounded. */
tm_axis *tm_add_shifted_axis(tm_move *move, int64_t size, int64_t out_stride, int64_t source_stride,
                             int64_t offset, bool wrap);

/* Bytes in an element of the source. */
TM_INLINE int tm_source_unit(const tm_move *move) {
  return move->arithmetic ? tm_dtype_size(move->dtype[TM_SOURCE]) : move->unit;
}

/* The coordinates that stepping the axis changes, through their position, a table or a group. */
unsigned tm_affected(const tm_move *move, const tm_axis *axis);

/* Whether the source offset is just index * stride along this axis. */
TM_INLINE bool tm_is_plain(const tm_move *move, const tm_axis *axis) {
  return !tm_affected(move, axis);
}

/* The highest position that the axes give coordinate k. */
int64_t tm_last_position(const tm_move *move, int k);

/* The lowest and the highest offset of coordinate k, over the groups. Tables do not count. */
tm_range tm_offsets_of(const tm_move *move, int k);

/* False if every coordinate only wraps. */
bool tm_may_fill(const tm_move *move);

/* Whether every element has the same fill. Half of a complex number does not. */
bool tm_fills_evenly(const tm_move *move);

/* Lists the steps that an axis takes through the source, innermost first, and returns how many. */
int tm_list_steps(const tm_move *move, const tm_axis *axis, tm_part *steps);

/* The shortest source distance that steps along this axis cover. */
int64_t tm_source_stride(const tm_move *move, const tm_axis *axis);

/* Whether the axis has one source stride but for one cut, where its own coordinate wraps or ends.
 */
bool tm_has_one_cut(const tm_move *move, const tm_axis *axis);

/* Writes the axes' numbers to `order`, in the source's memory order, innermost first. */
void tm_source_order(const tm_move *move, int *order);

/* The source strides of every coordinate's parts, or-ed together. */
int64_t tm_part_bits(const tm_move *move);

/* An operand's address and strides, or-ed together, but for those of the axes in `skipped`. */
int64_t tm_start_bits(const tm_move *move, int operand, tm_range skipped);

/* The number of elements that the axes before `end` span. */
int64_t tm_volume(const tm_move *move, int end);

/* Keeps `size` indices of an axis, from `begin` on. Its coordinate, if any, is left to the caller.
 */
void tm_narrow_axis(tm_move *move, int axis, int64_t begin, int64_t size);

/* Splits an axis into one of size `inner`, which divides it, and a new one just outside. */
void tm_split_axis(tm_move *move, int axis, int64_t inner);

/* Takes an axis further in, past those from `place` on. */
void tm_place_axis(tm_move *move, int axis, int place);

/* Puts the axes in the output's memory order. */
void tm_sort_axes(tm_move *move);

/* Joins the neighbours that continue each other, and drops axes of size 1. */
void tm_merge_axes(tm_move *move);

/* Drops idle coordinates, merges neighbours without reordering them, and gives a pure move the
 * widest element that fits. Returns the number of axes that count against TM_MAX_AXES. */
int tm_simplify(tm_move *move);

/* Refuses more than TM_MAX_AXES axes. */
tm_status tm_check_axes(tm_context *context, int axes);

/* Sorts, simplifies and checks a move. */
tm_status tm_prepare(tm_context *context, tm_move *move);

/* Prepares, plans and launches a move, which it uses up. */
tm_status tm_run(tm_context *context, tm_move *move);

#endif
