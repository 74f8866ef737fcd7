/* batch_to_space and an in-place roll through the C API.
 *
 *   cc moves.c -ltensormove -o moves
 */
#include <stdio.h>
#include <stdlib.h>

#include <tensormove.h>

/* The library allocates nothing. An op that needs scratch asks for it, once at most. */
static void *lend(void *user, int64_t bytes) { return *(void **)user = malloc((size_t)bytes); }

static void print(const char *title, const float *image) {
  printf("%s\n", title);
  for (int i = 0; i < 8; i++) printf("%3g%s", image[i], i % 4 == 3 ? "\n" : "");
}

static void check(tm_status status, const tm_context *context) {
  if (status == TM_OK) return;
  fprintf(stderr, "%s\n", context->message);
  exit(1);
}

int main(void) {
  void *scratch = NULL;
  tm_context context = {.device = TM_CPU, .scratch = lend, .user = (void *)&scratch};

  /* Four images of 1 x 2 pixels and one channel become the 2 x 2 blocks of one image. */
  float pieces[8] = {1, 3, 2, 4, 5, 7, 6, 8}, pixels[8];
  tm_tensor batch = {pieces, TM_FLOAT32, 4, (int64_t[]){4, 1, 2, 1}, (int64_t[]){2, 2, 1, 1}};
  tm_batch_blocks blocks = {.uniform = 2};
  int64_t shape[4];
  check(tm_batch_to_space_shape(&context, shape, &batch, &blocks), &context);
  int64_t strides[4] = {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
  tm_tensor image = {pixels, TM_FLOAT32, 4, shape, strides};
  check(tm_batch_to_space(&context, &image, &batch, &blocks), &context);
  print("batch_to_space", pixels);

  /* One step to the right, along the width. */
  tm_shifts shifts = {.amounts = {(int64_t[]){1}, 1}, .dims = {(int64_t[]){2}, 1}};
  check(tm_roll_inplace(&context, &image, &shifts), &context);
  free(scratch);
  print("rolled in place", pixels);
  return 0;
}
