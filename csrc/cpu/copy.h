/* Copies and fills that inline, since most runs are too short to repay a call to memcpy. */
#ifndef TM_CPU_COPY_H
#define TM_CPU_COPY_H

#include "cpu/vector.h"

enum {
  FILL_BYTES = 1024 + CACHE_LINE,
  STREAM_RUN = 256 /* bytes from which a run is streamed: 4% faster than from 1024 */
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

/* The address need not be valid. */
TM_INLINE void prefetch(const char *at, int64_t offset) {
  __builtin_prefetch((const void *)(tm_address(at) + offset)); // NOLINT(performance-no-int-to-ptr)
}

/* A distance on each side of a copy. */
typedef struct {
  int64_t to, from;
} step;

/* Fetches the lines of `bytes` from `offset` on. */
TM_INLINE void fetch_bytes(const char *at, int64_t offset, int64_t bytes) {
  const int64_t end = offset + bytes;
  for (offset -= (tm_address(at) + offset) & (CACHE_LINE - 1); offset < end; offset += CACHE_LINE)
    prefetch(at, offset);
}

/* The same for `count` runs. */
TM_INLINE void fetch_runs(const char *at, int64_t offset, int64_t stride, int64_t bytes,
                          int64_t count) {
  if (stride < bytes + CACHE_LINE) {
    bytes += (count - 1) * stride;
    count = 1;
  }
  for (int64_t i = 0; i < count; i++) fetch_bytes(at, offset + i * stride, bytes);
}

/* Copies between `width` and twice as many bytes. GCC cuts a memcpy of two words in halves. */
TM_INLINE void copy_ends(char *to, const char *from, int64_t bytes, size_t width) {
  typedef uint8_t pair __attribute__((vector_size(2 * TM_WORD), aligned(1), may_alias));
  for (int64_t side = 0; side < 2; side++) {
    const int64_t at = side * (bytes - (int64_t)width);
    if (width == sizeof(pair)) *(pair *)(to + at) = *(const pair *)(from + at);
    if (width != sizeof(pair)) memcpy(to + at, from + at, width);
  }
}

/* Copies less than a cache line. */
TM_INLINE void copy_short(char *to, const char *from, int64_t bytes) {
  if (bytes >= 32) {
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

TM_INLINE void copy_line(char *to, const char *from, bool stream) {
  for (int i = 0; i < CACHE_LINE; i += TM_VECTOR) {
    if (stream) {
      stream_vector(to + i, *(const vector *)(from + i));
    } else {
      *(vector *)(to + i) = *(const vector *)(from + i);
    }
  }
}

/* With `stream`, whole lines are stored past the cache. */
TM_INLINE void copy_bytes(char *to, const char *from, int64_t bytes, bool stream) {
  if (bytes < CACHE_LINE) {
    copy_short(to, from, bytes);
    return;
  }
  int64_t at = -tm_address(to) & (CACHE_LINE - 1);
  if (at && stream) copy_short(to, from, at);
  if (at && !stream) copy_line(to, from, false);
  for (; at + CACHE_LINE <= bytes; at += CACHE_LINE) copy_line(to + at, from + at, stream);
  if (at == bytes) return;
  if (stream) {
    copy_short(to + at, from + at, bytes - at);
  } else {
    copy_line(to + bytes - CACHE_LINE, from + bytes - CACHE_LINE, false);
  }
}

/* Runs have between `width` and twice as many bytes, or just that many if `exact`. */
TM_INLINE void copy_each(char *to, const char *from, step by, int64_t bytes, int64_t count,
                         size_t width, bool exact) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i++) {
    if (exact) memcpy(to + i * by.to, from + i * by.from, width);
    if (!exact) copy_ends(to + i * by.to, from + i * by.from, bytes, width);
  }
}

/* Copies `count` runs of `bytes` each, at most two words. */
static void copy_tiny(char *to, const char *from, step by, int64_t bytes, int64_t count) {
  if (bytes == tm_alignment(bytes)) {
    FOR_UNIT(bytes, copy_each(to, from, by, bytes, count, UNIT, true));
  } else {
    FOR_UNIT(1 << (31 - __builtin_clz((unsigned)bytes - 1)),
             copy_each(to, from, by, bytes, count, UNIT, false));
  }
}

/* Copies `count` runs of `bytes` each. */
TM_INLINE void copy_strided(char *to, const char *from, step by, int64_t bytes, int64_t count,
                            bool stream) {
  if (stream) {
    for (int64_t i = 0; i < count; i++) copy_bytes(to + i * by.to, from + i * by.from, bytes, true);
  } else if (bytes > 2L * TM_WORD || count == 1) {
    for (int64_t i = 0; i < count; i++)
      copy_bytes(to + i * by.to, from + i * by.from, bytes, false);
  } else {
    copy_tiny(to, from, by, bytes, count);
  }
}

TM_INLINE void copy_element(const tm_map *map, char *to, const char *from, size_t unit) {
  memcpy(to, from ? from : (const char *)map->fill + (tm_address(to) & (TM_WORD - 1)), unit);
}

/* Copies elements by their offsets. It fills those with a negative one, or all without a `from`. */
TM_INLINE void copy_listed(const tm_map *map, char *to, const char *from, const int64_t *out,
                           const int64_t *source, int64_t count) {
  FOR_UNIT(map->unit, for (int64_t i = 0; i < count; i++)
                          copy_element(map, to + out[i],
                                       from && source[i] >= 0 ? from + source[i] : NULL, UNIT));
}

/* Whether runs are long, or whole lines. */
TM_INLINE bool is_worth_streaming(const char *to, int64_t bytes, step by) {
  return bytes >= STREAM_RUN || (tm_address(to) | bytes | by.to) % CACHE_LINE == 0;
}

/* The fill pattern, repeated. */
typedef struct {
  char bytes[FILL_BYTES + TM_WORD];
} fill_block;

TM_INLINE void make_fill(fill_block *block, const tm_map *map) {
  for (size_t at = 0; at < sizeof block->bytes; at += TM_WORD)
    memcpy(block->bytes + at, map->fill, TM_WORD);
}

/* The pattern as it stands at `out`. */
TM_INLINE const char *fill_at(const fill_block *block, const char *out) {
  return block->bytes + (tm_address(out) & (TM_WORD - 1));
}

TM_INLINE void fill_bytes(const fill_block *block, char *to, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += FILL_BYTES)
    copy_bytes(to + done, fill_at(block, to), tm_min(FILL_BYTES, bytes - done), false);
}

#endif
