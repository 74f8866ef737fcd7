/* Turns the fuzzer's bytes into arguments. */
#include "trial.h"

static const uint8_t *next, *end;

void start_drawing(const uint8_t *bytes, size_t count) {
  next = bytes;
  end = bytes + count;
}

uint64_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state ^ *state >> 29) * 0xbf58476d1ce4e5b9u >> 32;
}

int64_t draw(int64_t low, int64_t high) {
  uint64_t range = (uint64_t)(high - low), value = 0;
  for (uint64_t rest = range; rest && next < end; rest >>= 8) value = value << 8 | *next++;
  return low + (int64_t)(value % (range + 1));
}

bool one_in(int odds) { return draw(1, odds) == odds; }

static int64_t extreme(void) {
  static const int64_t edges[] = {0,         INT32_MAX,     INT32_MIN,     1LL << 32,
                                  1LL << 62, INT64_MAX / 3, INT64_MAX - 2, INT64_MIN + 2};
  int64_t edge = edges[draw(0, 7)];
  return edge + draw(-2, 2);
}

int64_t wild(int64_t usual) { return one_in(85) ? extreme() : usual; }

int64_t draw_shift(int64_t extent) {
  if (one_in(8)) return extreme();
  int64_t reach = one_in(2) && extent > 0 && extent < INT32_MAX ? extent + 1 : 3;
  return draw(-reach, reach);
}

int64_t draw_axis(int axis, int rank) {
  int64_t given = wild(one_in(3) ? axis - rank : axis);
  if (!require(given >= -rank && given < rank)) return given;
  return modulo(given, rank) == axis ? given : axis;
}

list draw_shape(int rank) {
  list shape = {rank, {0}};
  /* Axes take their share of the budget from a random start, so that any of them can be long. */
  int64_t budget = one_in(32) ? 30000 : 1500, start = draw(0, MAX_RANK);
  for (int i = 0; i < rank; i++) {
    int64_t most = one_in(8) ? budget : one_in(3) ? 70 : 8;
    int64_t size = one_in(4) ? 1 << draw(0, 6) : draw(1, most);
    if (size > budget) size = budget;
    budget /= size;
    shape.at[(start + i) % rank] = one_in(64) ? 0 : wild(size);
  }
  return shape;
}

tm_dtype draw_dtype(void) { return (tm_dtype)draw(TM_BYTES1, TM_FLOAT64); }

tm_dtype draw_float(void) { return (tm_dtype)draw(TM_FLOAT16, TM_FLOAT64); }
