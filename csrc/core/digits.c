#include "core/digits.h"

#include <string.h>

enum {
  MIN_STREAM = 256, /* bytes that stay contiguous in the output */
  LOCAL = 32 << 10, /* bytes of output that run at about the same time and place */
  CACHED = 2 << 20, /* and that the L2 surely outlasts, with repeats */
  WARP_ELEMENTS = 32 * TM_GATHER_WIDTH
};

int tm_place_of_coord(const tm_move *move, int k) {
  int shifted = move->coords - 1;
  while (shifted > 0 && !move->coord[shifted].tables) shifted--;
  return k == shifted ? 0 : k + (k < shifted);
}

bool tm_list_digits(tm_digits *digits, const tm_move *move) {
  const int log_unit = __builtin_ctz((unsigned)move->unit);
  if (move->axes > TM_GATHER_AXES || tm_volume(move, move->axes) > TM_MAX_SUM) return false;
  digits->count = (int)tm_max(move->axes, 1);
  digits->unit = move->unit;
  digits->digit[0] = (tm_digit){.size = 1};
  int64_t most[TM_SUMS] = {0};
  for (int i = 0; i < move->axes; i++) {
    const tm_axis *axis = &move->axis[i];
    const int64_t *stride = axis->stride;
    const int64_t key = stride[TM_CHANNEL] + stride[TM_TABLE] + (stride[TM_FILLER] >> log_unit);
    tm_digit *digit = &digits->digit[i];
    *digit = (tm_digit){.size = axis->size,
                        .stride = {stride[TM_OUT] >> log_unit, stride[TM_SOURCE] >> log_unit, key},
                        .spacing = tm_source_stride(move, axis),
                        .plain = tm_is_plain(move, axis)};
    digit->stride[TM_SUM_TERM] = stride[TM_SCALE] + stride[TM_BIAS];
    if (axis->coord != TM_PLAIN)
      digit->stride[TM_SUM_POSITION + tm_place_of_coord(move, axis->coord)] = axis->weight;
    for (int s = 0; s < TM_SUMS; s++) {
      most[s] += (axis->size - 1) * digit->stride[s];
      if (most[s] > TM_MAX_SUM) return false;
    }
  }
  for (const tm_coord *coord = move->coord; coord < move->coord + move->coords; coord++) {
    const tm_part *part = &move->part[coord->first_part];
    for (int p = 0; p < coord->parts; p++)
      most[TM_SUM_SOURCE] += (part[p].size - 1) * (part[p].stride >> log_unit);
  }
  return most[TM_SUM_SOURCE] <= TM_MAX_SUM;
}

static int64_t bytes_below(const tm_digits *digits, int end) {
  int64_t bytes = digits->unit;
  for (int i = 0; i < end; i++) bytes *= digits->digit[i].size;
  return bytes;
}

/* Leaves a digit only every `inner`-th of its steps. */
static void keep_outer_part(tm_digit *digit, int64_t inner) {
  digit->size /= inner;
  digit->spacing *= inner;
  for (int s = 0; s < TM_SUMS; s++) digit->stride[s] *= inner;
}

/* Splits a digit so that its inner part has from `least` to `most` steps. */
static bool split_digit(tm_digits *digits, int i, int64_t least, int64_t most) {
  tm_digit *inner = &digits->digit[i];
  int64_t size = least;
  while (size <= most && inner->size % size) size++;
  if (size > most || digits->count == TM_GATHER_AXES) return false;
  memmove(inner + 1, inner, (size_t)(digits->count++ - i) * sizeof *inner);
  inner->size = size;
  keep_outer_part(inner + 1, size);
  return true;
}

static bool is_dense(const tm_digit *digit) {
  return digit->spacing > 0 && digit->spacing < TM_GPU_LINE;
}

bool tm_hoist_dense_digits(tm_digits *digits, bool tuned) {
  const int64_t stream = tuned ? TM_WORD : MIN_STREAM;
  const int64_t local = tuned ? 4L * TM_WORD : LOCAL;
  int last = digits->count - 1;
  while (last > 0 && !is_dense(&digits->digit[last])) last--;
  if (bytes_below(digits, last) <= local) return true;
  int place = 1;
  while (bytes_below(digits, place) < stream) place++;
  const int64_t below = bytes_below(digits, place - 1);
  if (bytes_below(digits, place) > local &&
      !split_digit(digits, place - 1, tm_ceil_div(2 * stream, below),
                   tm_min(local / below, 4 * stream)))
    return bytes_below(digits, last) <= CACHED;
  for (int i = place; i < digits->count; i++) {
    const tm_digit digit = digits->digit[i];
    if (!is_dense(&digit)) continue;
    memmove(&digits->digit[place + 1], &digits->digit[place], (size_t)(i - place) * sizeof digit);
    digits->digit[place++] = digit;
  }
  return true;
}

tm_digit tm_take_sides(tm_digits *digits, bool tuned) {
  tm_digit side = {.size = 1};
  for (int i = 1; i < digits->count; i++) {
    tm_digit *digit = &digits->digit[i];
    if (!digit->plain || digit->spacing != digits->unit ||
        (!tuned && bytes_below(digits, i) <= (int64_t)WARP_ELEMENTS * digits->unit))
      continue;
    side = *digit;
    for (side.size = TM_GATHER_SIDES; digit->size % side.size;) side.size--;
    keep_outer_part(digit, side.size);
    if (digit->size == 1) memmove(digit, digit + 1, (size_t)(--digits->count - i) * sizeof *digit);
    break;
  }
  return side;
}

bool tm_broadcasts(const tm_digits *digits) {
  for (int i = 0; i < digits->count; i++)
    if (!digits->digit[i].spacing) return true;
  return false;
}

tm_digit *tm_find_repeated(tm_digits *digits, int64_t slab, int wanted, bool tuned) {
  tm_digit *best = NULL;
  int64_t most = 2;
  int64_t below = 1;
  for (tm_digit *digit = digits->digit; digit < digits->digit + digits->count;
       below *= digit++->size) {
    const int64_t repeats = tm_min(digit->size, wanted);
    const int64_t bytes = below * (digit->size / repeats) * digits->unit;
    if (!digit->plain || below < slab || (!tuned && bytes < MIN_STREAM) || repeats < most) continue;
    best = digit;
    most = repeats;
  }
  return best;
}

double tm_scatter(const tm_digits *digits) {
  /* Each digit within the warp either lengthens the runs that it reads, or multiplies them. */
  int64_t run = digits->unit;
  int64_t runs = 1;
  int64_t count = 1;
  for (int i = 0; i < digits->count && count < WARP_ELEMENTS; i++) {
    const tm_digit *digit = &digits->digit[i];
    const int64_t size = tm_min(digit->size, tm_ceil_div(WARP_ELEMENTS, count));
    count *= size;
    if (digit->spacing <= tm_max(run, TM_GPU_LINE)) {
      run += (size - 1) * digit->spacing;
    } else {
      runs *= size;
    }
  }
  return (double)(runs * tm_max(run, TM_GPU_LINE)) / (double)(count * digits->unit);
}
