#include "core/base.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

tm_status tm_fail(tm_context *context, tm_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(context->message, sizeof context->message, format, arguments);
  va_end(arguments);
  return status;
}

tm_status tm_get_scratch(tm_context *context, int64_t bytes, char **scratch) {
  *scratch = context->scratch ? context->scratch(context->user, bytes) : NULL;
  if (*scratch) return TM_OK;
  return tm_fail(context, TM_NO_SCRATCH, "needs %" PRId64 " bytes of scratch, and got none", bytes);
}
