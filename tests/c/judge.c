/* The fuzz target: draws a context and an op, and judges the call. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "ranges.h"
#include "trial.h"

enum { KERNEL_KINDS = 12 };

trial_state trial;

static struct {
  int threads; /* 1 runs the ranges on the calling thread, last one first */
  bool deny_scratch;
  int scratch_calls;
} host;

static struct {
  long right, refused, threaded, by_kernel[KERNEL_KINDS];
} totals;

void note(const char *format, ...) {
  size_t length = strlen(trial.log);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(trial.log + length, sizeof trial.log - length, format, arguments);
  va_end(arguments);
}

tm_ints noted(const char *name, const list *values) {
  note(" %s [", name);
  for (int i = 0; i < values->count; i++) note("%s%" PRId64, i ? ", " : "", values->at[i]);
  note("]");
  return (tm_ints){values->count ? values->at : NULL, values->count};
}

static void fail(const char *why, const char *detail) {
  fprintf(stderr, "%s: %s%s\n  %s\n", trial.op, why, detail, trial.log);
  abort();
}

bool check_rule(bool holds, const char *rule) {
  if (!holds && !trial.invalid) trial.invalid = rule;
  return holds;
}

int64_t narrow(wide size) {
  if (size >= INT64_MIN && size <= INT64_MAX) return (int64_t)size;
  trial.doubtful = true;
  return size < 0 ? INT64_MIN : INT64_MAX;
}

static void judge_status(tm_status status) {
  if (status == TM_OK && trial.invalid) fail("accepted a call that breaks: ", trial.invalid);
  if (status == TM_OK) return;
  if (!trial.context.message[0]) fail("refused without a message", "");
  bool starved = status == TM_NO_SCRATCH && host.deny_scratch;
  if (!trial.invalid && !trial.doubtful && !starved)
    fail("refused a valid call: ", trial.context.message);
}

/* After a refusal, `wanted` becomes a harmless shape, so that the op itself can be tried too. */
void judge_shape(tm_status status, const list *got, list *wanted, const tensor *source) {
  wide elements = 1;
  for (int i = 0; i < wanted->count; i++)
    if (wanted->at[i] > 0) elements = narrow(elements * wanted->at[i]);
  trial.doubtful |= elements > INT32_MAX;
  judge_status(status);
  if (status != TM_OK) {
    check_rule(false, "the shape function accepts the arguments");
    *wanted = source->shape;
  } else if (memcmp(got->at, wanted->at, (size_t)wanted->count * sizeof *got->at) != 0) {
    noted("got", got);
    noted("wanted", wanted);
    fail("the shape function is wrong", "");
  }
}

void judge(tm_status status) {
  judge_status(status);
  bool written = status == TM_OK && trial.context.device != TM_CHECK_ONLY && !gpu_left_work_undone;
  const char *difference = first_difference(written);
  note(" kernels %u", trial.context.kernels);
  if (difference && !gpu_left_work_undone)
    fail(written ? "" : "wrote though it did not run: ", difference);
  totals.right += written;
  totals.refused += status != TM_OK;
  for (int kind = 0; kind < KERNEL_KINDS; kind++)
    totals.by_kernel[kind] += written && trial.context.kernels >> kind & 1;
}

void print_totals(void) {
  static const char *names[] = {"runs",   "slabs",   "tiles", "hold",   "slide", "interlace",
                                "gather", "squares", "deal",  "chains", "loops", "weave"};
  printf("%ld right (%ld passes on threads), %ld refused;", totals.right, totals.threaded,
         totals.refused);
  for (int kind = 0; kind < KERNEL_KINDS; kind++)
    printf(" %s %ld", names[kind], totals.by_kernel[kind]);
  printf("\n");
}

static void parallel_for(void *user, int64_t count, tm_task task, void *argument) {
  (void)user;
  bool threaded = host.threads > 1 && count > 1;
  run_ranges(count, task, argument, threaded ? host.threads : MAX_THREADS, threaded);
  totals.threaded += threaded;
}

static void *scratch(void *user, int64_t bytes) {
  (void)user;
  if (host.scratch_calls++) fail("asked for scratch twice", "");
  if (bytes < 0 || bytes > TM_MAX_SCRATCH) fail("asked for too much scratch", "");
  return host.deny_scratch ? NULL : guarded_scratch((size_t)bytes);
}

static void draw_context(void) {
  static const tm_kernel kernels[] = {TM_KERNEL_NONE,  TM_KERNEL_RUNS,   TM_KERNEL_SLABS,
                                      TM_KERNEL_TILES, TM_KERNEL_GATHER, TM_KERNEL_SQUARES};
  tm_tuning *tuning = &trial.context.tuning;
  tuning->isa = (tm_isa)draw(TM_ISA_BASELINE, tm_best_isa());
  const bool gpu = one_in(6); /* the one in gpu.c */
  gpu_left_work_undone = false;
  trial.context.device = gpu ? TM_CUDA : TM_CPU;
  tuning->kernel = kernels[draw(0, gpu ? 5 : 3)];
  tuning->chunk_bytes = one_in(3) ? 0 : draw(64, 512);
  tuning->scratch_bytes = one_in(2) ? 0 : draw(64, 4096);
  host.threads = one_in(4) ? (int)draw(2, MAX_THREADS) : 1;
  trial.context.threads = (int)draw(0, 2L * MAX_THREADS);
  host.deny_scratch = one_in(32);
  host.scratch_calls = 0;
  trial.context.parallel_for = one_in(4) ? NULL : parallel_for;
  trial.context.scratch = host.deny_scratch && one_in(2) ? NULL : scratch;
  note("device %d, ", (int)trial.context.device);
  note("isa %d, kernel %d, chunk_bytes %" PRId64 ", scratch_bytes %" PRId64 ", threads %d",
       (int)tuning->isa, (int)tuning->kernel, tuning->chunk_bytes, tuning->scratch_bytes,
       trial.context.parallel_for ? host.threads : 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
  static void (*const trials[])(void) = {try_roll_or_shift,  try_roll_or_shift, try_roll_or_shift,
                                         try_roll_or_shift,  try_fftshift,      try_group_shift,
                                         try_shift_append,   try_tin_shift,     try_interlace,
                                         try_temporal_shift, try_batch_blocks,  try_batch_blocks,
                                         try_depth_blocks,   try_windows,       try_windows,
                                         try_sequences,      try_channel_sums};
  trial = (trial_state){.op = "trial"};
  start_drawing(bytes, count);
  draw_context();
  trials[draw(0, sizeof trials / sizeof *trials - 1)]();
  return 0;
}
