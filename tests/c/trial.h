/* A trial is one call of the C API, drawn from a string of bytes and judged by a naive oracle.
 *
 * A trial function draws arguments, says with `require` what makes them valid, writes what it
 * expects element by element, makes the call, and hands the status to `judge`. A valid call must
 * give exactly those bytes. Any other must be refused, with a message and with nothing written.
 */
#ifndef TRIAL_H
#define TRIAL_H

#include <stddef.h>

#include "tensormove.h"

enum { MAX_RANK = 6 };

__extension__ typedef __int128 wide; /* holds any sum or product of two arguments */

/* A shape, an index or a list of arguments. */
typedef struct list {
  int count;
  int64_t at[4 * MAX_RANK];
} list;

typedef struct tensor {
  tm_tensor view;
  list shape, strides;
  int64_t elements; /* INT64_MAX where the product overflows */
  size_t bytes;     /* from the first element to the end of the last; 0 without memory */
  unsigned char *memory, *before, *wanted;
} tensor;

typedef struct trial_state {
  const char *op;
  const char *invalid; /* the first rule that the arguments break */
  bool doubtful;       /* past a limit of the library, perhaps, so a refusal is fine too */
  tm_context context;
  char log[4096];
} trial_state;

extern trial_state trial;

/* ---- draw.c: choices. Once the bytes run out, each is the plainest one. ---- */

void start_drawing(const uint8_t *bytes, size_t count);
uint64_t next_random(uint64_t *state);
int64_t draw(int64_t low, int64_t high);
bool one_in(int odds);
int64_t wild(int64_t usual); /* now and then, a value near an end of int64 or int32 */
int64_t draw_shift(int64_t extent);
int64_t draw_axis(int axis, int rank); /* as is, from the end, or now and then out of range */
list draw_shape(int rank);
tm_dtype draw_dtype(void);
tm_dtype draw_float(void);

/* ---- tensors.c: views of memory that ends at a guard page ---- */

tensor *input(const char *name, tm_dtype dtype, list shape);
/* These two are now and then made in a way that must be refused. */
tensor *updated(tm_dtype dtype, list shape);
tensor *output(tm_dtype dtype, list shape, const tensor *source);
void *guarded_scratch(size_t bytes);
const char *first_difference(bool written); /* ends the tensors' lives; NULL if all is as wanted */

/* Float tensors hold small positive integers, so arithmetic is exact in every dtype and order. */
tensor *numbers(const char *name, tm_dtype dtype, list shape);
double value_at(const tensor *t, const list *at);
int64_t integer_at(const tensor *t, const list *at);
void set_value(tensor *t, const list *at, double value);
void set_integer(tensor *t, const list *at, int64_t value);
void expect_value(tensor *out, const list *at, double value);
void expect_more(tensor *out, const list *at, double value);     /* adds to what is expected */
void expect_fill(tensor *out, const list *at, const void *fill); /* NULL means zero */
void expect_copy(tensor *out, const list *at, const tensor *source, const list *from);

/* Visits every index, unless the call is invalid or its tensors have no memory. */
#define FOR_EACH(index, t)                                                                         \
  for (list index = {first_index(t), {0}}; (index).count >= 0; next_index(&(index), t))
int first_index(const tensor *t);
void next_index(list *index, const tensor *t);

/* ---- judge.c ---- */

void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
tm_ints noted(const char *name, const list *values);
#define require(rule) check_rule(rule, #rule)
bool check_rule(bool holds, const char *rule);
int64_t narrow(wide size); /* a size that does not fit makes the call doubtful */
void judge_shape(tm_status status, const list *got, list *wanted, const tensor *source);
void judge(tm_status status);
void print_totals(void);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

static inline const tm_tensor *view_of(const tensor *t) { return t ? &t->view : NULL; }
static inline int64_t modulo(wide value, int64_t n) { return (int64_t)((value % n + n) % n); }
static inline void push(list *values, int64_t value) { values->at[values->count++] = value; }

/* ---- The trials ---- */

void try_roll_or_shift(void);
void try_fftshift(void);
void try_group_shift(void);
void try_shift_append(void);
void try_temporal_shift(void);
void try_tin_shift(void);
void try_interlace(void);
void try_batch_blocks(void);
void try_depth_blocks(void);
void try_windows(void);
void try_sequences(void);
void try_channel_sums(void);

#endif
