/* Argument checks that the ops share. Each names the argument, its value and what was expected. */
#ifndef TM_OPS_CHECK_H
#define TM_OPS_CHECK_H

#include <inttypes.h>

#include "core/map.h"

typedef struct {
  char text[112];
} tm_text;

/* Sizes as "(2, 3)". The text lives until the end of the enclosing expression. */
tm_text tm_format(const int64_t *values, int count);
#define TM_SHAPE(tensor) (tm_format((tensor)->shape, (tensor)->rank).text)
#define TM_LIST(ints) (tm_format((ints).values, (ints).count).text)

/* Fails with TM_BAD_VALUE unless the condition holds. The status is spelled out so that an analyzer
 * sees that the call does not go on. */
#define TM_REQUIRE(context, condition, ...)                                                        \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      tm_fail(context, TM_BAD_VALUE, __VA_ARGS__);                                                 \
      return TM_BAD_VALUE;                                                                         \
    }                                                                                              \
  } while (0)

/* Entry i of a list that may hold one value for all, or none for zero. */
TM_INLINE int64_t tm_nth(tm_ints ints, int i) {
  return ints.count ? ints.values[ints.count > 1 ? i : 0] : 0;
}

TM_INLINE bool tm_is_float(tm_dtype dtype) { return dtype >= TM_FLOAT16; }

bool tm_is_empty(const tm_tensor *tensor);
int64_t tm_numel(const tm_tensor *tensor);
bool tm_has_shape(const tm_tensor *tensor, const int64_t *shape, int rank);

/* A well-formed tensor within TM_MAX_SIZE. Every other check assumes this one. */
tm_status tm_check_tensor(tm_context *context, const char *name, const tm_tensor *tensor);

/* The same, with a rank in [least, most]; `layout` spells out the axes for the message. */
tm_status tm_check_rank(tm_context *context, const char *name, const tm_tensor *tensor, int least,
                        int most, const char *layout);

/* A well-formed float tensor, or NULL. */
tm_status tm_check_float(tm_context *context, const char *name, const tm_tensor *tensor);

/* A well-formed int32 or int64 tensor. */
tm_status tm_check_integer(tm_context *context, const char *name, const tm_tensor *tensor);

tm_status tm_check_shape(tm_context *context, const char *name, const tm_tensor *tensor,
                         const int64_t *shape, int rank);

/* A list of one value or `count`, each at least `least`. */
tm_status tm_check_list(tm_context *context, const char *name, tm_ints ints, int count,
                        int64_t least);

/* Wraps a negative axis. A scalar has the axes -1 and 0, as in PyTorch. */
tm_status tm_check_dim(tm_context *context, const char *name, const tm_tensor *tensor, int64_t dim,
                       int *axis);

/* Valid axes, each named once. */
tm_status tm_check_distinct(tm_context *context, const tm_tensor *tensor, tm_ints dims);

/* Whether a checked `dim` names this axis. */
TM_INLINE bool tm_names(const tm_tensor *tensor, int64_t dim, int axis) {
  return dim == axis || dim + tm_max(tensor->rank, 1) == axis;
}

/* Multiplies sizes, and fails past TM_MAX_SIZE. */
tm_status tm_multiply(tm_context *context, int64_t *product, int64_t a, int64_t b);

/* A result of this shape stays within TM_MAX_SIZE. */
tm_status tm_check_result(tm_context *context, const int64_t *shape, int rank, tm_dtype dtype);

/* A well-formed tensor that can be written: no two of its elements share memory. */
tm_status tm_check_writable(tm_context *context, const char *name, const tm_tensor *tensor);

/* `written` shares no memory with `read`, which may be NULL. Views that interleave are accepted
 * when that can be shown cheaply. */
tm_status tm_check_disjoint(tm_context *context, const char *written_name, const tm_tensor *written,
                            const char *read_name, const tm_tensor *read);

/* A writable `out` that is disjoint from the input and has its dtype; with `may_cast`, or both are
 * floats. */
tm_status tm_check_out(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                       bool may_cast);

/* One size of an `out` whose rank has no limit. */
tm_status tm_check_out_size(tm_context *context, const tm_tensor *out, int rank, int axis,
                            int64_t size);

/* tm_check_out for an op that keeps the shape and dtype. */
tm_status tm_check_out_like(tm_context *context, const tm_tensor *out, const tm_tensor *input);

/* An optional float operand of the arithmetic, which makes the input and `out` floats too. */
tm_status tm_check_operand(tm_context *context, const char *name, const tm_tensor *operand,
                           const tm_tensor *out, const tm_tensor *input);

#endif
