/* The small calls of calls.py through the C API, on a float32 [4, 8, 4, 4] and into a given `out`.
 */
#include <string.h>

#include <tensormove.h>

static void *lend(void *user, int64_t bytes) { return bytes <= TM_MAX_SCRATCH ? user : NULL; }

/* Returns the calls' status, or -1 if `name` is not among those below. */
int repeat(const char *name, int repeats, bool cuda, void *stream, void *from, void *to,
           void *scratch) {
  tm_context context = {cuda ? TM_CUDA : TM_CPU, stream, .scratch = lend, .user = scratch};
  int64_t shape[] = {4, 8, 4, 4}, strides[] = {128, 16, 4, 1}, ones[] = {1, 1}, dims[] = {2, 3};
  tm_tensor input = {from, TM_FLOAT32, 4, shape, strides}, same = input;
  same.data = to;
  tm_tensor larger = {to, TM_FLOAT32, 4, (int64_t[]){4, 2, 8, 8}, (int64_t[]){128, 64, 8, 1}};
  tm_tensor merged = {to, TM_FLOAT32, 4, (int64_t[]){1, 16, 8, 4}, (int64_t[]){512, 32, 4, 1}};
  tm_tensor tokens = {to, TM_FLOAT32, 3, (int64_t[]){4, 16, 8}, (int64_t[]){128, 8, 1}};
  tm_shifts one = {{ones, 1}, .dims = {dims, 1}}, two = {{ones, 2}, .dims = {dims, 2}};
  tm_batch_blocks blocks = {.uniform = 2};

#define REPEAT(label, call)                                                                        \
  if (strcmp(name, label) == 0) {                                                                  \
    tm_status status = TM_OK;                                                                      \
    while (repeats-- && status == TM_OK) status = call;                                            \
    return (int)status;                                                                            \
  }
  REPEAT("roll", tm_roll(&context, &same, &input, &one))
  REPEAT("roll, two axes", tm_roll(&context, &same, &input, &two))
  REPEAT("shift", tm_shift(&context, &same, &input, &one, NULL))
  REPEAT("batch_to_space", tm_batch_to_space(&context, &merged, &input, &blocks))
  REPEAT("pixel_shuffle", tm_pixel_shuffle(&context, &larger, &input, 2))
  REPEAT("spatial2seqlen", tm_spatial2seqlen(&context, &tokens, &input))
  REPEAT("roll_", tm_roll_inplace(&context, &same, &one))
  return -1;
}
