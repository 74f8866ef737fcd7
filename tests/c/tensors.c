/* Strided tensors beside guard pages, each with a copy of what it held and of what it should hold.
 */
#define _DEFAULT_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <sanitizer/asan_interface.h>

#include "trial.h"

enum {
  SLOTS = 8,
  GUARD = 1 << 16, /* a whole number of pages on every system */
  MAX_ELEMENTS = 1 << 17,
  MARGIN = 256, /* bytes on each side that are checked and poisoned, where no guard page is */
  CANARY = 0xa5
};

static tensor tensors[SLOTS];
static unsigned char *arenas[SLOTS + 1];
static int used;

static int64_t item_size(tm_dtype dtype) {
  static const int64_t sizes[] = {1, 2, 4, 8, 16, 4, 8, 2, 2, 4, 8};
  return sizes[dtype];
}

static unsigned char *arena(int slot) {
  if (!arenas[slot]) {
    unsigned char *pages =
        mmap(NULL, TM_MAX_SCRATCH + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + GUARD, TM_MAX_SCRATCH, PROT_READ | PROT_WRITE)) {
      perror("guarded memory");
      exit(2);
    }
    arenas[slot] = pages + GUARD;
  }
  return arenas[slot];
}

void *guarded_scratch(size_t bytes) {
  unsigned char *start = arena(SLOTS) + (TM_MAX_SCRATCH - bytes) / 16 * 16;
  return memset(start, CANARY, bytes < GUARD ? bytes : GUARD);
}

/* Calls `visit` on the bytes just before and just after a tensor. */
static bool margins(const tensor *t, bool (*visit)(unsigned char *, size_t)) {
  size_t below = (size_t)(t->memory - arena((int)(t - tensors)));
  size_t above = TM_MAX_SCRATCH - below - t->bytes;
  below = below < MARGIN ? below : MARGIN;
  return visit(t->memory - below, below) &
         (int)visit(t->memory + t->bytes, above < MARGIN ? above : MARGIN);
}

static bool seal(unsigned char *start, size_t bytes) {
  memset(start, CANARY, bytes);
  ASAN_POISON_MEMORY_REGION(start, bytes);
  return true;
}

static bool unseal(unsigned char *start, size_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  while (bytes && start[bytes - 1] == CANARY) bytes--;
  return bytes == 0;
}

/* Nests the axes in some order, now and then with gaps. Returns the elements spanned. */
static wide lay_out(tensor *t, const tensor *model, bool may_broadcast) {
  int rank = t->shape.count, order[MAX_RANK] = {0};
  bool shuffled = one_in(3), gaps = one_in(3);
  for (int i = 0; i < rank; i++) {
    int to = shuffled ? (int)draw(0, i) : i;
    while (model && to > 0 && model->strides.at[order[to - 1]] < model->strides.at[i]) to--;
    memmove(order + to + 1, order + to, (size_t)(i - to) * sizeof *order);
    order[to] = i;
  }
  wide span = 1, stride = 1;
  for (int i = rank - 1; i >= 0; i--) {
    int64_t size = t->shape.at[order[i]] > 0 ? t->shape.at[order[i]] : 1;
    if (gaps && one_in(3)) stride = one_in(2) ? 2 * stride : stride + draw(1, 5);
    if (may_broadcast && gaps && one_in(12)) continue;
    t->strides.at[order[i]] = narrow(size == 1 && wild(0) > 0 ? INT64_MAX : stride);
    trial.doubtful |= t->strides.at[order[i]] == INT64_MAX;
    span = narrow(span + (wide)(size - 1) * narrow(stride));
    stride = narrow((wide)narrow(stride) * size);
  }
  return span;
}

static void give_memory(tensor *t, size_t bytes) {
  int64_t item = item_size(t->view.dtype);
  int64_t alignment = t->view.dtype == TM_BYTES8 || item == 16 ? item / 2 : item;
  size_t slack = one_in(3) ? (size_t)(draw(1, 63) * alignment) : 0;
  t->bytes = bytes;
  t->memory = arena((int)(t - tensors)) + (one_in(4) ? slack : TM_MAX_SCRATCH - bytes - slack);
  t->view.data = t->memory;
  uint64_t state = bytes + (uint64_t)used;
  for (size_t i = 0; i < bytes; i++) t->memory[i] = (unsigned char)next_random(&state);
  t->before = memcpy(malloc(bytes + 1), t->memory, bytes);
  t->wanted = memcpy(malloc(bytes + 1), t->memory, bytes);
  margins(t, seal);
}

static tensor *make(tm_dtype dtype, list shape, const tensor *model, bool may_broadcast) {
  tensor *t = &tensors[used++];
  *t = (tensor){.shape = shape, .strides = {shape.count, {0}}, .elements = 1};
  t->view = (tm_tensor){NULL, dtype, shape.count, t->shape.at, t->strides.at};
  int64_t nonzero = 1;
  for (int i = 0; i < shape.count; i++) {
    if (require(shape.at[i] >= 0) && shape.at[i]) nonzero = narrow((wide)nonzero * shape.at[i]);
    if (shape.at[i] <= 0) t->elements = 0;
  }
  t->elements *= nonzero;
  trial.doubtful |= nonzero > INT32_MAX;
  wide bytes = lay_out(t, model, may_broadcast) * item_size(dtype);
  if (t->elements > MAX_ELEMENTS || (t->elements && bytes > TM_MAX_SCRATCH / 2))
    trial.context.device = TM_CHECK_ONLY;
  else
    give_memory(t, t->elements ? (size_t)bytes : 0);
  return t;
}

static tensor *described(const char *name, tensor *t) {
  note("\n    %s: dtype %d, address %% 64 = %d,", name, (int)t->view.dtype,
       (int)((uintptr_t)t->view.data % 64));
  noted("shape", &t->shape);
  noted("strides", &t->strides);
  note(";");
  return t;
}

tensor *input(const char *name, tm_dtype dtype, list shape) {
  return described(name, make(dtype, shape, NULL, true));
}

static tensor *with_bad_stride_at_times(tensor *t) {
  if (t->bytes && t->shape.count && trial.context.device != TM_CHECK_ONLY && one_in(64)) {
    int64_t axis = draw(0, t->shape.count - 1);
    if (t->shape.at[axis] > 1) t->strides.at[axis] = -draw(0, 1);
    require(t->shape.at[axis] <= 1);
  }
  return t;
}

tensor *updated(tm_dtype dtype, list shape) {
  return described("tensor", with_bad_stride_at_times(make(dtype, shape, NULL, false)));
}

tensor *output(tm_dtype dtype, list shape, const tensor *source) {
  bool alike = source->shape.count == shape.count && !one_in(3);
  if (shape.at[0] > 0 && one_in(64)) { /* with no windows to merge, any batch would be right */
    shape.at[0] ^= 1;
    check_rule(false, "out has the result's shape");
  }
  tensor *t = with_bad_stride_at_times(make(dtype, shape, alike ? source : NULL, false));
  if (t->bytes && t->bytes <= source->bytes && trial.context.device != TM_CHECK_ONLY &&
      one_in(64)) {
    t->view.data = source->memory;
    check_rule(false, "out does not overlap the input");
  }
  return described("out", t);
}

int first_index(const tensor *t) {
  return t->bytes && !trial.invalid && trial.context.device != TM_CHECK_ONLY ? t->shape.count : -1;
}

void next_index(list *index, const tensor *t) {
  for (int axis = index->count - 1; axis >= 0; axis--) {
    if (++index->at[axis] < t->shape.at[axis]) return;
    index->at[axis] = 0;
  }
  index->count = -1;
}

/* Axes of size 1 broadcast, and `at` may have more axes than the tensor. */
static size_t offset_of(const tensor *t, const list *at) {
  int64_t offset = 0;
  for (int axis = 0; axis < t->shape.count; axis++)
    if (t->shape.at[axis] > 1) offset += at->at[axis] * t->strides.at[axis];
  return (size_t)(offset * item_size(t->view.dtype));
}

/* The 16-bit forms are cut from a float's bits, which is right for the exact values in use. */
static void encode(unsigned char *to, tm_dtype dtype, double value) {
  float single = (float)value;
  uint32_t bits;
  memcpy(&bits, &single, 4);
  uint16_t half = (uint16_t)(bits >> 16);
  if (dtype == TM_FLOAT16 && value != 0) {
    uint32_t exponent = isfinite(value) ? (bits >> 23 & 255) - 112 : 31;
    half = (uint16_t)((half & 0x8000u) | exponent << 10 | (bits >> 13 & 1023));
  }
  const void *from = dtype == TM_FLOAT64 ? &value : dtype == TM_FLOAT32 ? &bits : (void *)&half;
  memcpy(to, from, (size_t)item_size(dtype));
}

static double decode(const unsigned char *from, tm_dtype dtype) {
  union {
    double value;
    float single;
    uint32_t bits;
    uint16_t half;
  } x = {0};
  memcpy(&x, from, (size_t)item_size(dtype));
  if (dtype == TM_FLOAT64) return x.value;
  uint32_t half = x.half, exponent = half >> 10 & 31;
  if (dtype == TM_BFLOAT16) x.bits = half << 16;
  if (dtype == TM_FLOAT16 && half)
    x.bits = half >> 15 << 31 | (exponent == 31 ? 255 : exponent + 112) << 23 | (half & 1023) << 13;
  return x.single;
}

static void set_bytes(tensor *t, const list *at, const void *bytes) {
  size_t offset = offset_of(t, at), item = (size_t)item_size(t->view.dtype);
  memcpy(t->memory + offset, bytes, item);
  memcpy(t->before + offset, bytes, item);
  memcpy(t->wanted + offset, bytes, item);
}

void set_value(tensor *t, const list *at, double value) {
  unsigned char bytes[8];
  encode(bytes, t->view.dtype, value);
  set_bytes(t, at, bytes);
}

void set_integer(tensor *t, const list *at, int64_t value) {
  int32_t low = (int32_t)value;
  set_bytes(t, at, t->view.dtype == TM_INT32 ? (void *)&low : &value);
}

tensor *numbers(const char *name, tm_dtype dtype, list shape) {
  tensor *t = input(name, dtype, shape);
  uint64_t state = (uint64_t)used;
  FOR_EACH(at, t) set_value(t, &at, (double)(1 + next_random(&state) % 7));
  return t;
}

double value_at(const tensor *t, const list *at) {
  return decode(t->before + offset_of(t, at), t->view.dtype);
}

int64_t integer_at(const tensor *t, const list *at) {
  int32_t low;
  int64_t whole;
  if (t->view.dtype == TM_INT32) return memcpy(&low, t->before + offset_of(t, at), 4), low;
  return memcpy(&whole, t->before + offset_of(t, at), 8), whole;
}

void expect_value(tensor *out, const list *at, double value) {
  encode(out->wanted + offset_of(out, at), out->view.dtype, value);
}

void expect_more(tensor *out, const list *at, double value) {
  expect_value(out, at, value + decode(out->wanted + offset_of(out, at), out->view.dtype));
}

void expect_fill(tensor *out, const list *at, const void *fill) {
  static const unsigned char zero[16];
  memcpy(out->wanted + offset_of(out, at), fill ? fill : zero, (size_t)item_size(out->view.dtype));
}

void expect_copy(tensor *out, const list *at, const tensor *source, const list *from) {
  expect_fill(out, at, source->before + offset_of(source, from));
}

static const char *difference(const tensor *t, const unsigned char *wanted) {
  static char text[96];
  if (memcmp(t->memory, wanted, t->bytes) == 0) return NULL;
  size_t item = (size_t)item_size(t->view.dtype);
  for (size_t at = 0; at < t->bytes; at += item) {
    if (memcmp(t->memory + at, wanted + at, item) == 0) continue;
    /* The one op that makes NaNs may give them any payload. */
    if (strstr(trial.op, "interlace") && isnan(decode(wanted + at, t->view.dtype)) &&
        isnan(decode(t->memory + at, t->view.dtype)))
      continue;
    snprintf(text, sizeof text, "tensor %d is wrong at storage offset %zu", (int)(t - tensors),
             at / item);
    return text;
  }
  return NULL;
}

const char *first_difference(bool written) {
  const char *found = NULL;
  for (; used > 0; used--) {
    tensor *t = &tensors[used - 1];
    if (!t->memory) continue;
    if (!margins(t, unseal)) found = "bytes beside a tensor were written";
    if (!found) found = difference(t, written ? t->wanted : t->before);
    free(t->before);
    free(t->wanted);
  }
  return found;
}
