#include "ops/check.h"

#include <stdio.h>

tm_text tm_format(const int64_t *values, int count) {
  enum { NUMBER_ROOM = 32 };
  tm_text result = {"("};
  size_t used = 1;
  int i = 0;
  for (; i < count && used + NUMBER_ROOM < sizeof result.text; i++) {
    used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                             i ? ", " : "", values[i]);
  }
  (void)snprintf(result.text + used, sizeof result.text - used, "%s)",
                 i < count    ? ", ..."
                 : count == 1 ? ","
                              : "");
  return result;
}

bool tm_is_empty(const tm_tensor *tensor) {
  for (int dim = 0; dim < tensor->rank; dim++)
    if (tensor->shape[dim] == 0) return true;
  return false;
}

int64_t tm_numel(const tm_tensor *tensor) {
  int64_t numel = 1;
  for (int dim = 0; dim < tensor->rank; dim++) numel *= tensor->shape[dim];
  return numel;
}

bool tm_has_shape(const tm_tensor *tensor, const int64_t *shape, int rank) {
  if (tensor->rank != rank) return false;
  for (int dim = 0; dim < rank; dim++)
    if (tensor->shape[dim] != shape[dim]) return false;
  return true;
}

static bool multiply_fits(int64_t *product, int64_t a, int64_t b) {
  return !__builtin_mul_overflow(a, b, product) && *product <= TM_MAX_SIZE;
}

tm_status tm_multiply(tm_context *context, int64_t *product, int64_t a, int64_t b) {
  TM_REQUIRE(context, multiply_fits(product, a, b),
             "the size %" PRId64 " * %" PRId64 " overflows: expected at most 2^60", a, b);
  return TM_OK;
}

tm_status tm_check_result(tm_context *context, const int64_t *shape, int rank, tm_dtype dtype) {
  int64_t bytes = tm_dtype_size(dtype);
  for (int dim = 0; dim < rank; dim++) {
    TM_REQUIRE(context, multiply_fits(&bytes, bytes, tm_max(shape[dim], 1)),
               "the size of a result of shape %s overflows: expected at most 2^60 bytes",
               tm_format(shape, rank).text);
  }
  return TM_OK;
}

tm_status tm_check_tensor(tm_context *context, const char *name, const tm_tensor *tensor) {
  TM_REQUIRE(context, tensor && tensor->rank >= 0, "%s is missing or has a negative rank", name);
  if ((unsigned)tensor->dtype > TM_FLOAT64)
    return tm_fail(context, TM_BAD_TYPE, "%s has the unknown dtype %d", name, (int)tensor->dtype);
  const int64_t element = tm_dtype_size(tensor->dtype);
  int64_t bytes = element;
  int64_t span = 0;
  for (int dim = 0; dim < tensor->rank; dim++) {
    const int64_t size = tensor->shape[dim];
    TM_REQUIRE(context, size >= 0, "%s has a negative size: %s", name, TM_SHAPE(tensor));
    if (size <= 1) continue;
    const int64_t stride = tensor->strides[dim];
    TM_REQUIRE(context, stride >= 0, "%s has the negative stride %" PRId64, name, stride);
    int64_t reach = 0;
    const bool fits = multiply_fits(&bytes, bytes, size) &&
                      multiply_fits(&reach, (size - 1) * element, stride) &&
                      span + reach <= TM_MAX_SIZE;
    TM_REQUIRE(context, fits, "%s of shape %s is too large: expected at most 2^60 bytes", name,
               TM_SHAPE(tensor));
    span += reach;
  }
  if (context->device == TM_CHECK_ONLY || tm_is_empty(tensor)) return TM_OK;
  const int64_t alignment =
      tensor->dtype == TM_BYTES8 || tensor->dtype == TM_BYTES16 ? element / 2 : element;
  TM_REQUIRE(context, tensor->data && (tm_address(tensor->data) & (alignment - 1)) == 0,
             "%s has the address %p: expected memory aligned to %" PRId64 " bytes", name,
             tensor->data, alignment);
  return TM_OK;
}

tm_status tm_check_rank(tm_context *context, const char *name, const tm_tensor *tensor, int least,
                        int most, const char *layout) {
  TM_TRY(tm_check_tensor(context, name, tensor));
  TM_REQUIRE(context, tensor->rank >= least && tensor->rank <= most, "%s has shape %s: expected %s",
             name, TM_SHAPE(tensor), layout);
  return TM_OK;
}

tm_status tm_check_float(tm_context *context, const char *name, const tm_tensor *tensor) {
  if (!tensor) return TM_OK;
  TM_TRY(tm_check_tensor(context, name, tensor));
  if (tm_is_float(tensor->dtype)) return TM_OK;
  return tm_fail(context, TM_BAD_TYPE,
                 "%s has the wrong dtype: expected float16, bfloat16, float32 or float64", name);
}

tm_status tm_check_integer(tm_context *context, const char *name, const tm_tensor *tensor) {
  TM_TRY(tm_check_tensor(context, name, tensor));
  if (tensor->dtype == TM_INT32 || tensor->dtype == TM_INT64) return TM_OK;
  return tm_fail(context, TM_BAD_TYPE, "%s has the wrong dtype: expected int32 or int64", name);
}

tm_status tm_check_shape(tm_context *context, const char *name, const tm_tensor *tensor,
                         const int64_t *shape, int rank) {
  TM_REQUIRE(context, tm_has_shape(tensor, shape, rank), "%s has shape %s: expected %s", name,
             TM_SHAPE(tensor), tm_format(shape, rank).text);
  return TM_OK;
}

tm_status tm_check_list(tm_context *context, const char *name, tm_ints ints, int count,
                        int64_t least) {
  TM_REQUIRE(context, ints.count == 1 || ints.count == count,
             "%s is %s: expected one value, or %d, one per axis", name, TM_LIST(ints), count);
  for (int i = 0; i < ints.count; i++) {
    TM_REQUIRE(context, ints.values[i] >= least, "%s is %s: expected values of at least %" PRId64,
               name, TM_LIST(ints), least);
  }
  return TM_OK;
}

tm_status tm_check_dim(tm_context *context, const char *name, const tm_tensor *tensor, int64_t dim,
                       int *axis) {
  const int rank = (int)tm_max(tensor->rank, 1);
  if (dim < -rank || dim >= rank) {
    return tm_fail(context, TM_BAD_AXIS,
                   "%s %" PRId64 " is out of range for shape %s: expected %d to %d", name, dim,
                   TM_SHAPE(tensor), -rank, rank - 1);
  }
  *axis = (int)(dim < 0 ? dim + rank : dim);
  return TM_OK;
}

tm_status tm_check_distinct(tm_context *context, const tm_tensor *tensor, tm_ints dims) {
  for (int i = 0; i < dims.count; i++) {
    int axis = 0;
    TM_TRY(tm_check_dim(context, "dim", tensor, dims.values[i], &axis));
    for (int earlier = 0; earlier < i; earlier++) {
      TM_REQUIRE(context, !tm_names(tensor, dims.values[earlier], axis),
                 "dims %s repeats axis %d: expected each axis once", TM_LIST(dims), axis);
    }
  }
  return TM_OK;
}

tm_status tm_check_out(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                       bool may_cast) {
  TM_TRY(tm_check_writable(context, "out", out));
  if (out->dtype != input->dtype) {
    if (!may_cast)
      return tm_fail(context, TM_BAD_TYPE, "out has the wrong dtype: expected the input's");
    TM_TRY(tm_check_float(context, "the input of a cast", input));
    TM_TRY(tm_check_float(context, "the result of a cast", out));
  }
  return tm_check_disjoint(context, "out", out, "input", input);
}

tm_status tm_check_out_size(tm_context *context, const tm_tensor *out, int rank, int axis,
                            int64_t size) {
  TM_REQUIRE(context, out->rank == rank && out->shape[axis] == size,
             "out has shape %s: expected %d axes, and the size %" PRId64 " on axis %d",
             TM_SHAPE(out), rank, size, axis);
  return TM_OK;
}

tm_status tm_check_out_like(tm_context *context, const tm_tensor *out, const tm_tensor *input) {
  TM_TRY(tm_check_out(context, out, input, false));
  return tm_check_shape(context, "out", out, input->shape, input->rank);
}

tm_status tm_check_operand(tm_context *context, const char *name, const tm_tensor *operand,
                           const tm_tensor *out, const tm_tensor *input) {
  if (!operand) return TM_OK;
  TM_TRY(tm_check_float(context, "input", input));
  TM_TRY(tm_check_float(context, name, operand));
  return tm_check_disjoint(context, "out", out, name, operand);
}
