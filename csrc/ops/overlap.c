/* Whether tensors share memory. Deciding that exactly is NP-hard, so these tests accept what they
 * can prove disjoint and refuse the rest. */
#include "ops/check.h"

/* True if each axis steps past everything that the shorter-strided axes reach. */
static bool is_nested(const tm_tensor *tensor) {
  for (int dim = 0; dim < tensor->rank; dim++) {
    if (tensor->shape[dim] == 1) continue;
    int64_t reach = 0;
    for (int other = 0; other < tensor->rank; other++) {
      if (other != dim && tensor->strides[other] <= tensor->strides[dim])
        reach += (tensor->shape[other] - 1) * tensor->strides[other];
    }
    if (reach >= tensor->strides[dim]) return false;
  }
  return true;
}

tm_status tm_check_writable(tm_context *context, const char *name, const tm_tensor *tensor) {
  TM_TRY(tm_check_tensor(context, name, tensor));
  TM_REQUIRE(context, tm_is_empty(tensor) || is_nested(tensor),
             "%s of shape %s and strides %s may overlap itself: expected one address per element",
             name, TM_SHAPE(tensor), tm_format(tensor->strides, tensor->rank).text);
  return TM_OK;
}

/* How many residues modulo `period` the tensor's bytes can reach, counted from its first. */
static int64_t reach_modulo(const tm_tensor *tensor, int64_t period) {
  int64_t reach = tm_dtype_size(tensor->dtype);
  for (int dim = 0; dim < tensor->rank; dim++)
    reach += (tensor->shape[dim] - 1) * (tm_step(tensor, dim) % period);
  return reach;
}

/* True if, modulo one of a's strides, the two tensors lie in separate intervals. */
static bool interleaves(const tm_tensor *a, const tm_tensor *b) {
  for (int dim = 0; dim < a->rank; dim++) {
    const int64_t period = tm_step(a, dim);
    if (!period) continue;
    const int64_t gap = tm_modulo(tm_address(b->data) - tm_address(a->data), period);
    if (reach_modulo(a, period) <= gap && gap + reach_modulo(b, period) <= period) return true;
  }
  return false;
}

tm_status tm_check_disjoint(tm_context *context, const char *written_name, const tm_tensor *written,
                            const char *read_name, const tm_tensor *read) {
  if (!read || !read->data || !written->data) return TM_OK;
  const int64_t gap = tm_address(read->data) - tm_address(written->data);
  if (gap >= 0 ? gap >= tm_span(written) : -gap >= tm_span(read)) return TM_OK;
  TM_REQUIRE(context,
             tm_is_empty(written) || tm_is_empty(read) || interleaves(written, read) ||
                 interleaves(read, written),
             "%s of shape %s may overlap %s of shape %s: expected separate memory", written_name,
             TM_SHAPE(written), read_name, TM_SHAPE(read));
  return TM_OK;
}
