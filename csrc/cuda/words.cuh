// Byte surgery on 16-byte words, in registers.
#pragma once

#include <type_traits>

#include "cuda/launch.cuh"

namespace tensormove {

struct alignas(TM_WORD) Word {
  uint32_t part[4];
};

template <class T, int COUNT>
struct alignas(sizeof(T) * COUNT < TM_WORD ? sizeof(T) * COUNT : TM_WORD) Array {
  T item[COUNT];
};

// An element in a register. Packing narrow ones would wait for their loads.
template <class Unit>
using Held = std::conditional_t<sizeof(Unit) < 4, uint32_t, Unit>;

// Tells the compiler what it cannot see of a pointer that came from a table.
template <class T>
__device__ __forceinline__ T *global(T *pointer) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

__device__ __forceinline__ Word load_word(const char *at) {
  const uint4 value = *reinterpret_cast<const uint4 *>(global(at));
  return {{value.x, value.y, value.z, value.w}};
}

// An aligned vector, in the first bytes of a word.
template <class Unit>
__device__ __forceinline__ Word load_unit(const char *at) {
  const Held<Unit> held = *reinterpret_cast<const Unit *>(global(at));
  Word word = {};
  memcpy(&word, &held, sizeof held);
  return word;
}

__device__ __forceinline__ void store_word(char *at, const Word &word) {
  *reinterpret_cast<uint4 *>(global(at)) = {word.part[0], word.part[1], word.part[2], word.part[3]};
}

// Stores neighbouring elements with one aligned access.
template <class Unit, class Held, int COUNT>
__device__ __forceinline__ void store_together(Unit *at, const Held (&values)[COUNT]) {
  Array<Unit, COUNT> together;
#pragma unroll
  for (int i = 0; i < COUNT; i++) together.item[i] = static_cast<Unit>(values[i]);
  *reinterpret_cast<Array<Unit, COUNT> *>(at) = together;
}

// Asks for a sector in L2, without waiting for it.
__device__ __forceinline__ void prefetch([[maybe_unused]] const char *at) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
#endif
}

// The same for the whole words within a range, with one instruction. Only from Hopper on.
__device__ __forceinline__ void prefetch([[maybe_unused]] const char *begin,
                                         [[maybe_unused]] const char *end) {
#if __CUDA_ARCH__ >= 900
  const int64_t first = (tm_address(begin) + TM_WORD - 1) & -TM_WORD;
  const int bytes = static_cast<int>((tm_address(end) & -TM_WORD) - first);
  if (bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

// Memory idles while the first blocks locate their work, so they ask for the start of the source,
// which most moves read first. Worth 1 to 3 points of the roof on 100 MB.
__device__ __forceinline__ void warm_up(const tm_map *map) {
  constexpr int BLOCKS = 512;
  constexpr int BYTES = 8 << 10;
  if (blockIdx.x >= BLOCKS || threadIdx.x != blockDim.x - 1) return;
  const int64_t end = (int64_t{blockIdx.x} + 1) * BYTES;
  if (end <= map->source_end - map->source_begin)
    prefetch(map->source_begin + end - BYTES, map->source_begin + end);
}

// Bytes [skip, skip + 16) of five parts, for skip < 4.
__device__ __forceinline__ Word skip_bytes(const uint32_t (&parts)[5], int skip) {
  Word word;
#pragma unroll
  for (int i = 0; i < 4; i++) word.part[i] = __funnelshift_r(parts[i], parts[i + 1], 8 * skip);
  return word;
}

// Bytes [skip, skip + 16) of two words, for skip < 16.
__device__ __forceinline__ Word join(const Word &low, const Word &high, int skip) {
  const uint32_t all[] = {low.part[0],  low.part[1],  low.part[2],  low.part[3],
                          high.part[0], high.part[1], high.part[2], high.part[3]};
  uint32_t six[6];
  uint32_t five[5];
#pragma unroll
  for (int i = 0; i < 6; i++) six[i] = skip & 8 ? all[i + 2] : all[i];
#pragma unroll
  for (int i = 0; i < 5; i++) five[i] = skip & 4 ? six[i + 1] : six[i];
  return skip_bytes(five, skip & 3);
}

// The first `keep` bytes of `low`, then the rest of `high`.
__device__ __forceinline__ Word blend(const Word &low, const Word &high, int keep) {
  Word word;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint32_t mask = __funnelshift_lc(0, ~0U, max(8 * keep - 32 * i, 0));
    word.part[i] = (low.part[i] & ~mask) | (high.part[i] & mask);
  }
  return word;
}

// Bytes [begin, end) of a word, among zeros.
__device__ __forceinline__ Word only_bytes(const Word &word, int begin, int end) {
  return blend(blend({}, word, begin), {}, end);
}

// The part that holds byte i, chosen without indexing, which would put the word in memory.
__device__ __forceinline__ uint32_t part_at(const Word &word, int i) {
  return i & 8 ? (i & 4 ? word.part[3] : word.part[2]) : (i & 4 ? word.part[1] : word.part[0]);
}

// Stores bytes [begin, end) of a word at an aligned address. Both are multiples of UNIT.
template <int UNIT = 1>
__device__ __forceinline__ void store_bytes(char *at, const Word &word, int begin, int end) {
  at = global(at);
  if (end - begin == TM_WORD) {
    store_word(at, word);
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (begin <= 4 * i && 4 * i + 4 <= end) reinterpret_cast<uint32_t *>(at)[i] = word.part[i];
  if (UNIT >= 4 || ((begin | end) & 3) == 0) return;
  if (UNIT == 2) {
    const auto half = [&](int i) { return static_cast<uint16_t>(part_at(word, i) >> 8 * (i & 2)); };
    if (begin & 2) *reinterpret_cast<uint16_t *>(at + begin) = half(begin);
    if (end & 2) *reinterpret_cast<uint16_t *>(at + end - 2) = half(end - 2);
    return;
  }
  const auto store_loose = [&](int from, int to) {
    const uint32_t part = part_at(word, from);
#pragma unroll
    for (int i = from; i < from + 3; i++)
      if (i < to) at[i] = static_cast<char>(part >> 8 * (i & 3));
  };
  const int head_end = min((begin + 3) & ~3, end);
  store_loose(begin, head_end);
  store_loose(max(end & ~3, head_end), end);
}

} // namespace tensormove
