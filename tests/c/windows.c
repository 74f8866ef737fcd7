/* Trials of the ops that can cast, scale and add while they move. */
#include "trial.h"

typedef struct tiling {
  list image, windows; /* the two shapes */
  list size, shift, counts;
  tm_windows arguments;
  bool fused;
} tiling;

static void draw_tiling(tiling *t) {
  int count = (int)draw(1, 3);
  bool shifted = !one_in(4);
  *t = (tiling){.image = draw_shape(count + 2), .fused = one_in(2)};
  t->windows = t->image;
  for (int i = 0; i < count; i++) {
    int64_t size = wild(draw(1, count == 3 ? 3 : 8)), extent = t->image.at[1 + i];
    push(&t->size, t->windows.at[1 + i] = size);
    push(&t->counts, require(size > 0 && extent >= 0) ? extent / size + (extent % size > 0) : 1);
    if (shifted) push(&t->shift, draw_shift(extent));
    t->windows.at[0] = narrow((wide)t->windows.at[0] * t->counts.at[i]);
    trial.doubtful |= size > INT32_MAX || extent > INT32_MAX;
  }
  t->arguments = (tm_windows){noted("size", &t->size), noted("shift", &t->shift), one_in(2)};
  note(" roll_first %d", t->arguments.roll_first);
}

/* Finds the pixel that an element of a window shows, and returns false for padding. */
static bool find_pixel(const tiling *t, const list *at, list *pixel) {
  bool inside = true;
  *pixel = *at;
  for (int i = t->size.count - 1; i >= 0; pixel->at[0] /= t->counts.at[i--]) {
    int64_t extent = t->image.at[1 + i], padded = t->counts.at[i] * t->size.at[i];
    int64_t place = pixel->at[0] % t->counts.at[i] * t->size.at[i] + at->at[1 + i];
    bool roll_first = t->arguments.roll_first;
    pixel->at[1 + i] = modulo((wide)place + t->shift.at[i], roll_first ? extent : padded);
    inside &= (roll_first ? place : pixel->at[1 + i]) < extent;
  }
  return inside;
}

static tensor *data(const char *name, bool fused, list shape) {
  return fused ? numbers(name, draw_float(), shape) : input(name, draw_dtype(), shape);
}

static tensor *optional(const char *name, bool fused, list shape) {
  if (!fused || one_in(3)) return NULL;
  if (shape.at[0] > 2 && one_in(32)) {
    shape.at[0]--;
    check_rule(false, "side operands are long enough");
  }
  return numbers(name, draw_float(), shape);
}

static void try_partition(const tiling *t) {
  trial.op = "window_partition";
  tensor *x = data("input", t->fused, t->image);
  list result = t->windows, got = {result.count, {0}}, pixel;
  judge_shape(tm_window_partition_shape(&trial.context, got.at, &x->view, &t->arguments), &got,
              &result, x);
  tensor *scale = optional("scale", t->fused, (list){1, {t->image.at[0]}});
  tensor *out = output(t->fused ? draw_float() : x->view.dtype, result, x);
  FOR_EACH(at, out) {
    if (!find_pixel(t, &at, &pixel))
      expect_fill(out, &at, NULL);
    else if (t->fused)
      expect_value(out, &at, value_at(x, &pixel) * (scale ? value_at(scale, &pixel) : 1));
    else
      expect_copy(out, &at, x, &pixel);
  }
  judge(tm_window_partition(&trial.context, &out->view, &x->view, &t->arguments, view_of(scale)));
}

static void try_merge(tiling *t) {
  trial.op = "window_merge";
  int count = t->size.count;
  bool flat = one_in(3);
  list shape = t->windows, result = t->image, got = {result.count, {0}}, pixel;
  if (flat) {
    for (int i = 1; i < count; i++) shape.at[1] = narrow((wide)shape.at[1] * t->size.at[i]);
    shape.at[2] = shape.at[count + 1];
    shape.count = 3;
  } else if (one_in(2)) {
    t->arguments.size = (tm_ints){0};
  }
  /* A count that overflowed would describe some other image, so ask for one that cannot be. */
  if (shape.at[0] == INT64_MAX) shape.at[0] = -1;
  if (shape.at[0] == 0) result.at[0] = 0;
  tensor *x = data("input", t->fused, shape);
  tm_ints spatial = {t->image.at + 1, count};
  noted("image", &t->image);
  tm_status status =
      tm_window_merge_shape(&trial.context, got.at, &x->view, &t->arguments, spatial, NULL);
  judge_shape(status, &got, &result, x);
  if (status != TM_OK) result = t->image; /* the op reads the spatial sizes from `out` */
  tensor *residual = optional("residual", t->fused, result);
  tensor *scale = optional("scale", t->fused, (list){1, {result.at[0]}});
  tensor *out = output(t->fused ? draw_float() : x->view.dtype, result, x);
  FOR_EACH(at, x) {
    list cell = at;
    if (flat) {
      cell.count = count + 2;
      cell.at[count + 1] = at.at[2];
      int64_t rest = at.at[1];
      for (int i = count - 1; i >= 0; rest /= t->size.at[i--])
        cell.at[1 + i] = rest % t->size.at[i];
    }
    if (!find_pixel(t, &cell, &pixel)) continue;
    if (t->fused)
      expect_value(out, &pixel,
                   value_at(x, &at) * (scale ? value_at(scale, &pixel) : 1) +
                       (residual ? value_at(residual, &pixel) : 0));
    else
      expect_copy(out, &pixel, x, &at);
  }
  judge(tm_window_merge(&trial.context, &out->view, &x->view, &t->arguments, view_of(residual),
                        view_of(scale)));
}

void try_windows(void) {
  tiling t;
  draw_tiling(&t);
  one_in(2) ? try_merge(&t) : try_partition(&t);
}

void try_sequences(void) {
  bool to_image = !one_in(3), fused = to_image && !one_in(3);
  trial.op = to_image ? "seqlen2spatial" : "spatial2seqlen";
  list image = draw_shape((int)draw(3, 5));
  if (trial.context.tuning.kernel == TM_KERNEL_SQUARES) /* few other shapes are whole words */
    image = (list){3, {draw(1, 3), 8 * draw(1, 8), 8 * draw(1, 8)}};
  list tokens = {3, {image.at[0], 1, image.at[1]}};
  for (int i = 2; i < image.count; i++) tokens.at[1] = narrow((wide)tokens.at[1] * image.at[i]);
  /* A square sequence has the shape of its own image, and then the residual counts as one. */
  bool token_residual = one_in(3) && (image.count > 3 || tokens.at[1] != tokens.at[2]);
  tensor *x = data("input", fused, to_image ? tokens : image);
  tensor *bias = optional("bias", fused, (list){1, {image.at[1]}});
  tensor *residual = optional("residual", fused, token_residual ? tokens : image);
  tensor *out = output(fused ? draw_float() : x->view.dtype, to_image ? image : tokens, x);
  FOR_EACH(at, to_image ? out : x) {
    list token = {3, {at.at[0], 0, at.at[1]}};
    for (int i = 2; i < at.count; i++) token.at[1] = token.at[1] * image.at[i] + at.at[i];
    if (!fused) {
      to_image ? expect_copy(out, &at, x, &token) : expect_copy(out, &token, x, &at);
      continue;
    }
    double sum = value_at(x, &token) + (bias ? value_at(bias, &(list){1, {at.at[1]}}) : 0);
    expect_value(out, &at,
                 sum + (residual ? value_at(residual, token_residual ? &token : &at) : 0));
  }
  tm_context *context = &trial.context;
  judge(to_image
            ? tm_seqlen2spatial(context, &out->view, &x->view, view_of(bias), view_of(residual))
            : tm_spatial2seqlen(context, &out->view, &x->view));
}

/* With one row, since the header leaves open how several rows share the positions. */
void try_channel_sums(void) {
  trial.op = "sum_channels";
  list image = draw_shape(3);
  tm_dtype dtype = one_in(4) ? TM_FLOAT32 : one_in(2) ? TM_FLOAT16 : TM_BFLOAT16;
  tensor *x = numbers("image", dtype, image);
  tensor *out = output(TM_FLOAT32, (list){2, {1, image.at[1]}}, x);
  require(dtype != TM_FLOAT32 || trial.context.device != TM_CPU);
  require(image.at[1] < 2 || out->strides.at[1] == 1);
  FOR_EACH(at, out) expect_value(out, &at, 0);
  FOR_EACH(at, x) expect_more(out, &(list){2, {0, at.at[1]}}, value_at(x, &at));
  judge(tm_sum_channels(&trial.context, &out->view, &x->view));
}
