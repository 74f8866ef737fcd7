/* Copies and fills that inline, since most runs are too short to repay a call to memcpy. */
#ifndef TM_CPU_COPY_H
#define TM_CPU_COPY_H

#include "cpu/vector.h"

enum {
  FILL_BYTES = 256,
  STREAM_RUN = 256, /* bytes from which a run is streamed: 4% faster than from 1024 */
  /* How far ahead a kernel that computes fetches: 1 to 4 KiB all gained 5 to 10%. Plain runs gained
   * under 2%, and leave it to the hardware. */
  AHEAD_BYTES = 1024
};

/* Runs `statement` with the constant UNIT equal to `unit`, a power of two up to TM_WORD. */
#define UNIT_CASE(value, statement)                                                                \
  case value: {                                                                                    \
    enum { UNIT = (value) };                                                                       \
    statement;                                                                                     \
  } break
#define FOR_UNIT(unit, statement)                                                                  \
  switch (unit) {                                                                                  \
    UNIT_CASE(1, statement);                                                                       \
    UNIT_CASE(2, statement);                                                                       \
    UNIT_CASE(4, statement);                                                                       \
    UNIT_CASE(8, statement);                                                                       \
    UNIT_CASE(16, statement);                                                                      \
  default:                                                                                         \
    break;                                                                                         \
  }

/* Copies between `width` and twice as many bytes. */
TM_INLINE void copy_ends(char *to, const char *from, int64_t bytes, size_t width) {
  memcpy(to, from, width);
  memcpy(to + bytes - width, from + bytes - width, width);
}

TM_INLINE void copy_bytes(char *to, const char *from, int64_t bytes) {
  if (bytes >= TM_VECTOR) {
    *(vector *)to = *(const vector *)from;
    const int64_t last = bytes - TM_VECTOR;
    int64_t at = TM_VECTOR - (tm_address(to) & (TM_VECTOR - 1));
    for (; at + TM_VECTOR < last; at += 2L * TM_VECTOR) {
      *(vector *)(to + at) = *(const vector *)(from + at);
      *(vector *)(to + at + TM_VECTOR) = *(const vector *)(from + at + TM_VECTOR);
    }
    if (at < last) *(vector *)(to + at) = *(const vector *)(from + at);
    *(vector *)(to + last) = *(const vector *)(from + last);
  } else if (bytes >= 32) {
    copy_ends(to, from, bytes, 32);
  } else if (bytes >= 16) {
    copy_ends(to, from, bytes, 16);
  } else if (bytes >= 8) {
    copy_ends(to, from, bytes, 8);
  } else if (bytes >= 4) {
    copy_ends(to, from, bytes, 4);
  } else if (bytes >= 2) {
    copy_ends(to, from, bytes, 2);
  } else if (bytes == 1) {
    *to = *from;
  }
}

/* The same, with the whole cache lines stored past the cache. */
TM_INLINE void stream_bytes(char *to, const char *from, int64_t bytes) {
  int64_t at = tm_min(bytes, -tm_address(to) & (CACHE_LINE - 1));
  copy_bytes(to, from, at);
  for (; at + CACHE_LINE <= bytes; at += CACHE_LINE)
    for (int i = 0; i < CACHE_LINE; i += TM_VECTOR)
      stream_vector(to + at + i, *(const vector *)(from + at + i));
  copy_bytes(to + at, from + at, bytes - at);
}

/* The address need not be valid. */
TM_INLINE void prefetch(const char *at, int64_t offset) {
  __builtin_prefetch((const void *)(tm_address(at) + offset)); // NOLINT(performance-no-int-to-ptr)
}

/* Copies `count` runs of `bytes` each. */
static void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                         int64_t bytes, int64_t count) {
  if (bytes > 2L * TM_WORD) {
    for (int64_t i = 0; i < count; i++)
      copy_bytes(to + i * to_stride, from + i * from_stride, bytes);
  } else if (bytes == tm_alignment(bytes)) {
    FOR_UNIT(bytes, for (int64_t i = 0; i < count; i++)
                        memcpy(to + i * to_stride, from + i * from_stride, UNIT));
  } else {
    FOR_UNIT(1 << (31 - __builtin_clz((unsigned)bytes - 1)),
             for (int64_t i = 0; i < count; i++)
                 copy_ends(to + i * to_stride, from + i * from_stride, bytes, UNIT));
  }
}

/* The fill pattern, repeated. */
typedef struct {
  char bytes[FILL_BYTES + TM_WORD];
} fill_block;

TM_INLINE void make_fill(fill_block *block, const tm_map *map) {
  for (size_t at = 0; at < sizeof block->bytes; at += TM_WORD)
    memcpy(block->bytes + at, map->fill, TM_WORD);
}

/* Fills `count` runs. The pattern has the phase that it has at `out`. */
static void fill_strided(char *to, int64_t stride, const fill_block *block, const char *out,
                         int64_t bytes, int64_t count) {
  const char *from = block->bytes + (tm_address(out) & (TM_WORD - 1));
  if (bytes <= FILL_BYTES) {
    copy_strided(to, stride, from, 0, bytes, count);
    return;
  }
  for (int64_t i = 0; i < count; i++)
    for (int64_t done = 0; done < bytes; done += FILL_BYTES)
      copy_bytes(to + i * stride + done, from, tm_min(FILL_BYTES, bytes - done));
}

#endif
