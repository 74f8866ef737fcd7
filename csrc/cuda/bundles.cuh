// The arithmetic on bundles of eight elements. Dtypes are decided by branches that a whole block
// takes together, so that their combinations do not multiply the kernels. Loading and widening are
// separate steps, which lets several operands be in flight at once.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/words.cuh"

namespace tensormove {

struct Floats {
  float value[TM_BUNDLE];
};

// Eight fp32 numbers, or eight 16-bit ones in the first word.
struct Packed {
  Word word[2];
};

struct Global {
  const char *data;

  __device__ const char *at(int64_t offset) const { return data + offset; }
  __device__ bool has_word(int64_t offset) const { return tm_address(at(offset)) % TM_WORD == 0; }
  __device__ Word word(int64_t offset) const { return load_word(at(offset)); }
};

// How much the planner knows about a move's bundles.
enum class Bundles {
  PACKED, // whole aligned words
  LOOSE,  // any count, stride and alignment
  DOUBLE  // some operand is fp64, so elements go one at a time
};

inline Bundles bundles_of(const tm_map *map, const tm_lines *lines) {
  for (const tm_dtype dtype : map->dtype)
    if (dtype == TM_FLOAT64) return Bundles::DOUBLE;
  return lines->packed ? Bundles::PACKED : Bundles::LOOSE;
}

template <Bundles KIND>
__device__ __forceinline__ tm_bundle place_of(const tm_lines *lines, int64_t number) {
  return KIND == Bundles::PACKED ? tm_bundle{number * TM_BUNDLE, TM_BUNDLE}
                                 : tm_bundle_at(lines, number);
}

template <class Memory, class Offset>
__device__ __forceinline__ Packed load_packed(const Memory &memory, tm_dtype dtype, Offset offset) {
  Packed p = {{memory.word(offset)}};
  if (dtype == TM_FLOAT32) p.word[1] = memory.word(offset + TM_WORD);
  return p;
}

// `count` elements from `offset`, `step` bytes apart. The rest of the bundle is zero.
template <class Memory, class Offset>
__device__ __forceinline__ Packed load_bundle(const Memory &memory, tm_dtype dtype, Offset offset,
                                              Offset step, int count) {
  if (count == TM_BUNDLE && step == (dtype == TM_FLOAT32 ? 4 : 2) && memory.has_word(offset))
    return load_packed(memory, dtype, offset);
  Packed p = {};
  if (dtype == TM_FLOAT32) {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++, offset += step)
      if (i < count)
        p.word[i / 4].part[i % 4] = *reinterpret_cast<const uint32_t *>(memory.at(offset));
    return p;
  }
#pragma unroll
  for (int i = 0; i < TM_BUNDLE; i++, offset += step) {
    if (i < count)
      p.word[0].part[i / 2] |= uint32_t{*reinterpret_cast<const uint16_t *>(memory.at(offset))}
                               << 16 * (i % 2);
  }
  return p;
}

__device__ __forceinline__ Floats widen(const Packed &p, tm_dtype dtype) {
  Floats f;
  if (dtype == TM_BFLOAT16) {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++) {
      const uint32_t pair = p.word[0].part[i / 2];
      f.value[i] = __uint_as_float(i % 2 ? pair & 0xffff0000 : pair << 16);
    }
  } else if (dtype == TM_FLOAT16) {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++)
      f.value[i] = __half2float(
          __ushort_as_half(static_cast<uint16_t>(p.word[0].part[i / 2] >> 16 * (i % 2))));
  } else {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++) f.value[i] = __uint_as_float(p.word[i / 4].part[i % 4]);
  }
  return f;
}

template <class Pair>
__device__ __forceinline__ uint32_t bits_of(Pair pair) {
  uint32_t bits;
  // NOLINTNEXTLINE(bugprone-undefined-memory-manipulation): two halves and nothing else
  memcpy(&bits, &pair, sizeof bits);
  return bits;
}

__device__ __forceinline__ Packed narrow(const Floats &f, tm_dtype dtype) {
  Packed p = {};
  if (dtype == TM_FLOAT32) {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++) p.word[i / 4].part[i % 4] = __float_as_uint(f.value[i]);
    return p;
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const float2 pair = {f.value[2 * i], f.value[2 * i + 1]};
    p.word[0].part[i] = dtype == TM_FLOAT16 ? bits_of(__float22half2_rn(pair))
                                            : bits_of(__float22bfloat162_rn(pair));
  }
  return p;
}

template <Bundles KIND>
__device__ __forceinline__ void store_bundle(char *at, tm_dtype dtype, int64_t step, int count,
                                             const Packed &p) {
  if (KIND == Bundles::PACKED || (count == TM_BUNDLE && step == (dtype == TM_FLOAT32 ? 4 : 2) &&
                                  tm_address(at) % TM_WORD == 0)) {
    store_word(at, p.word[0]);
    if (dtype == TM_FLOAT32) store_word(at + TM_WORD, p.word[1]);
  } else if (dtype == TM_FLOAT32) {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++, at += step)
      if (i < count) *reinterpret_cast<uint32_t *>(at) = p.word[i / 4].part[i % 4];
  } else {
#pragma unroll
    for (int i = 0; i < TM_BUNDLE; i++, at += step)
      if (i < count)
        *reinterpret_cast<uint16_t *>(at) =
            static_cast<uint16_t>(p.word[0].part[i / 2] >> 16 * (i % 2));
  }
}

// Where a line starts in each operand. The source's offset is TM_FILLED for a line of zeros.
struct Line {
  int64_t offset[TM_OPERANDS];
};

__device__ __forceinline__ void locate_line(Line *line, const tm_map *map, int64_t index) {
#pragma unroll 1
  for (int i = 0; i < TM_OPERANDS; i++) line->offset[i] = tm_evaluate(map, map->offset[i], index);
}

// One bundle of one line of a move with arithmetic. Its offsets count from `base`, if there is one.
template <Bundles KIND>
struct Bundle {
  static constexpr bool PACKED = KIND == Bundles::PACKED;
  const tm_map *map;
  const tm_lines *plan;
  const Line *line, *base;
  tm_bundle place;

  __device__ __forceinline__ Bundle(const tm_map *map, const tm_lines *plan, const Line *line,
                                    const Line *base, int64_t number)
      : map(map), plan(plan), line(line), base(base), place(place_of<KIND>(plan, number)) {}

  __device__ int64_t offset(int operand) const {
    const int64_t stride =
        PACKED ? static_cast<uint32_t>(plan->stride[operand]) : plan->stride[operand];
    return (base ? base->offset[operand] : 0) + line->offset[operand] + place.first * stride;
  }
  __device__ int64_t step(int operand) const { return plan->lanes.size * plan->stride[operand]; }

  __device__ __forceinline__ Packed load(int operand) const {
    const Global memory = {map->data[operand]};
    if (PACKED) return load_packed(memory, map->dtype[operand], offset(operand));
    return load_bundle(memory, map->dtype[operand], offset(operand), step(operand), place.count);
  }

  // A scale or a bias: small enough to be in cache, and often one number along the line.
  __device__ __forceinline__ Floats load_small(int operand) const {
    if (plan->stride[operand]) return widen(load(operand), map->dtype[operand]);
    const Packed one = load_bundle(Global{map->data[operand]}, map->dtype[operand], offset(operand),
                                   int64_t{0}, 1);
    const float value = widen(one, map->dtype[operand]).value[0];
    return {{value, value, value, value, value, value, value, value}};
  }

  __device__ __forceinline__ Packed load_residual() const {
    return map->data[TM_RESIDUAL] ? load(TM_RESIDUAL) : Packed{};
  }

  __device__ __forceinline__ void finish(const Packed &source, const Packed &residual,
                                         bool filled) const {
    Floats f = widen(source, map->dtype[TM_SOURCE]);
    if (map->data[TM_SCALE] && !filled) {
      const Floats scale = load_small(TM_SCALE);
#pragma unroll
      for (int i = 0; i < TM_BUNDLE; i++) f.value[i] = __fmul_rn(f.value[i], scale.value[i]);
    }
    const auto add = [&f](const Floats &term) {
#pragma unroll
      for (int i = 0; i < TM_BUNDLE; i++) f.value[i] += term.value[i];
    };
    if (map->data[TM_BIAS]) add(load_small(TM_BIAS));
    if (map->data[TM_RESIDUAL]) add(widen(residual, map->dtype[TM_RESIDUAL]));
    store_bundle<KIND>(map->data[TM_OUT] + offset(TM_OUT), map->dtype[TM_OUT], step(TM_OUT),
                       place.count, narrow(f, map->dtype[TM_OUT]));
  }

  template <class Memory, class Offset>
  __device__ __forceinline__ void finish_singly(const Memory &source, Offset start,
                                                Offset source_step, bool filled) const {
#pragma unroll 1
    for (int i = 0; i < place.count; i++) {
      char *at[TM_OPERANDS];
#pragma unroll
      for (int k = 0; k < TM_OPERANDS; k++) at[k] = map->data[k] + offset(k) + i * step(k);
      at[TM_SOURCE] = const_cast<char *>(source.at(start + i * source_step));
      if (filled) {
        tm_store_real(at[TM_OUT], map->dtype[TM_OUT], 0);
      } else {
        tm_combine(map, at);
      }
    }
  }

  // All of the above, for a source in global memory.
  __device__ __forceinline__ void combine(bool filled) const {
    if (KIND == Bundles::DOUBLE) {
      finish_singly(Global{map->data[TM_SOURCE]}, offset(TM_SOURCE), step(TM_SOURCE), filled);
    } else {
      const Packed source = filled ? Packed{} : load(TM_SOURCE);
      finish(source, load_residual(), filled);
    }
  }
};

} // namespace tensormove
