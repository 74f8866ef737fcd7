/* Rolls and shifts in place, as a few ordinary moves whose loads and stores keep a safe order. */
#ifndef TM_CORE_INPLACE_H
#define TM_CORE_INPLACE_H

#include "core/view.h"

/* Checks the view, gets the scratch that it needs, and moves it. */
tm_status tm_run_inplace(tm_context *context, const tm_view *view);

#endif
