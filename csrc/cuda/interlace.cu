// The two-tap kernel of temporal_interlace. A thread takes one slot through a spell of frames, so
// that it locates it once, and each frame that it loads serves as both taps.
#include "cuda/bundles.cuh"
#include "cuda/teams.cuh"

namespace tensormove {
namespace {

constexpr int SUMS_PITCH = TM_TAP_THREADS + 1; // spreads a column over the banks

static_assert(3 * TM_MAX_AXES <= TM_FEW_CELLS, "the map holds the forms of three operands");
using TapArguments = Arguments<tm_taps, TM_FEW_CELLS>;

__device__ __forceinline__ int next_digit(int *number, const tm_divider &radix) {
  const int whole = *number;
  *number = tm_divide_small(whole, radix.small);
  return whole - *number * static_cast<int>(radix.size);
}

// A slot's elements in one frame, ready for arithmetic.
template <tm_dtype DTYPE, class Unit>
struct Vector {
  using Real = std::conditional_t<DTYPE == TM_FLOAT64, double, float>;
  static constexpr int SIZE = DTYPE == TM_FLOAT64 ? 8 : DTYPE == TM_FLOAT32 ? 4 : 2;
  static constexpr int COUNT = sizeof(Unit) / SIZE;
  Real value[COUNT];

  static __device__ __forceinline__ Vector widened(const Word &word) {
    Vector vector;
    if constexpr (SIZE == 2) {
      const Floats floats = widen({{word}}, DTYPE);
      memcpy(vector.value, floats.value, sizeof value);
    } else {
      memcpy(vector.value, &word, sizeof value);
    }
    return vector;
  }

  __device__ __forceinline__ Word narrowed() const {
    Floats floats = {};
    memcpy(floats.value, value, sizeof value);
    return narrow(floats, SIZE == 2 ? DTYPE : TM_FLOAT32).word[0];
  }
};

__device__ __forceinline__ float times(float a, float b) { return __fmul_rn(a, b); }
__device__ __forceinline__ double times(double a, double b) { return tm_times(a, b); }

template <int SIZE>
__device__ __forceinline__ Word load_loose(const char *at, int64_t step, bool exists) {
  using Element = std::conditional_t<SIZE == 2, uint16_t, uint32_t>;
  Array<Element, TM_WORD / SIZE> elements = {};
#pragma unroll
  for (Element &element : elements.item) {
    if (exists) element = *reinterpret_cast<const Element *>(global(at));
    at += step;
  }
  Word word;
  memcpy(&word, &elements, sizeof word);
  return word;
}

// A block's clip, piece, tile and spell.
struct Share {
  int clip, piece, tile, frames;
  int64_t first_frame;

  __device__ __forceinline__ explicit Share(const tm_taps *taps)
      : clip(static_cast<int>(blockIdx.x)) {
    first_frame = int64_t{next_digit(&clip, taps->slots.spells)} << taps->slots.log_spell;
    tile = next_digit(&clip, taps->slots.tiles);
    piece = next_digit(&clip, taps->pieces);
    frames = static_cast<int>(tm_min(1 << taps->slots.log_spell, taps->frames.size - first_frame));
  }
};

// What the threads of a group share. The source starts at the earlier tap of the first frame.
struct alignas(TM_WORD) Group {
  tm_reach reach;
  int64_t offset[TM_SAVED + 1];
  uint32_t taps;   // a bit for each source frame that exists and is needed
  uint32_t frames; // and for each frame of the spell
  bool blends;     // or else it copies the later tap
};

template <class Real>
struct alignas(TM_WORD) Blend {
  Real factor[2], gain;
};

// The block's shared memory. A row of sums has one frame's, group by group.
template <class Real>
struct Tables {
  Group *groups;
  Blend<Real> *blends; // for each group and frame
  Array<Real, 2> *sums;

  __device__ Tables(const tm_slots &slots, char *memory)
      : groups(reinterpret_cast<Group *>(memory)),
        blends(reinterpret_cast<Blend<Real> *>(groups + slots.tile)),
        sums(reinterpret_cast<Array<Real, 2> *>(blends + (slots.tile << slots.log_spell))) {}
};

template <bool BACKWARD, class Real>
__device__ __forceinline__ void fill_tables(const Tables<Real> &tables, const tm_map *map,
                                            const tm_taps *taps, const Share &share) {
  const tm_slots &slots = taps->slots;
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x); i < slots.tile << slots.log_spell;
       i += static_cast<int>(blockDim.x)) {
    const int local = i >> slots.log_spell;
    const int f = i - (local << slots.log_spell);
    const int64_t group = int64_t{share.tile} * slots.tile + local;
    const bool blends = group < slots.groups;
    int64_t early = share.first_frame - 1;
    if (blends && f < share.frames) {
      const tm_split split = tm_split_offset(map, taps, share.clip, group);
      const tm_job job =
          tm_job_of(taps, BACKWARD, split, share.clip, share.first_frame + f, group, 0);
      tables.blends[i] = {{static_cast<Real>(job.factor[0]), static_cast<Real>(job.factor[1])},
                          static_cast<Real>(job.gain)};
      early = tm_tap_frame(BACKWARD, &split, share.first_frame, !BACKWARD);
    }
    if (f > 0) continue;
    Group &to = tables.groups[local];
    to.reach = tm_reach_of(&slots, share.tile, group);
#pragma unroll
    for (int k = TM_OUT; k <= (BACKWARD ? TM_SAVED : TM_SOURCE); k++)
      to.offset[k] =
          tm_dot3(taps->stride[k], share.clip, k == TM_SOURCE ? early : share.first_frame, 0);
    const auto below = [&](int64_t end) {
      // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a count of frames is not negative
      return (1U << tm_clamp(end, 0, share.frames + 1)) - 1;
    };
    to.taps = below(taps->frames.size - early) & ~below(blends ? -early : 1);
    to.frames = below(share.frames);
    to.blends = blends;
  }
}

// A slot on its way through the spell, BATCH frames at a time.
template <tm_dtype DTYPE, class Unit, bool BACKWARD, bool LOOSE>
struct Column {
  using Values = Vector<DTYPE, Unit>;
  using Real = typename Values::Real;
  // As many as registers allow; a loose half takes a whole one.
  static constexpr int BATCH = LOOSE && Values::SIZE == 2            ? 2
                               : BACKWARD || sizeof(Unit) == TM_WORD ? 4
                                                                     : 8;
  const tm_taps *taps;
  char *at[TM_SAVED + 1];
  int begin, end; // bytes

  __device__ bool is_whole() const { return Values::COUNT == 1 || end - begin == sizeof(Unit); }

  __device__ __forceinline__ Word load_next(tm_operand operand, bool exists) {
    const char *from = at[operand];
    at[operand] += taps->stride[operand][1];
    if constexpr (LOOSE) return load_loose<Values::SIZE>(from, taps->slots.step[operand], exists);
    return exists ? load_unit<Unit>(from) : Word{};
  }

  __device__ __forceinline__ void store_next(const Word &word) {
    if (is_whole()) {
      Unit unit;
      memcpy(&unit, &word, sizeof unit);
      *reinterpret_cast<Unit *>(global(at[TM_OUT])) = unit;
    } else {
      store_bytes<Values::SIZE>(at[TM_OUT], word, begin, end);
    }
    at[TM_OUT] += taps->stride[TM_OUT][1];
  }

  // Backward also adds the taps' products with the input to `sums`.
  static __device__ __forceinline__ Word blended(const Blend<Real> &blend, const Word &early,
                                                 const Word &late, const Word &saved,
                                                 Array<Real, 2> *sums) {
    const Values tap[] = {Values::widened(BACKWARD ? early : late),
                          Values::widened(BACKWARD ? late : early)};
    const Values input = Values::widened(saved);
    Values result;
    Array<Real, 2> sum = BACKWARD ? *sums : Array<Real, 2>{};
#pragma unroll
    for (int i = 0; i < Values::COUNT; i++) {
      result.value[i] = (BACKWARD ? 1 : blend.gain) * (times(blend.factor[0], tap[0].value[i]) +
                                                       times(blend.factor[1], tap[1].value[i]));
      for (int k = 0; k < 2; k++) sum.item[k] += tap[k].value[i] * input.value[i];
    }
    if (BACKWARD) *sums = sum;
    return result.narrowed();
  }

  __device__ __forceinline__ void run(const Group &group, const Blend<Real> *blends,
                                      Array<Real, 2> *sums) {
    Word source[BATCH + 1];
    Word saved[BATCH];
    const bool blends_taps = group.blends;
    uint32_t exist = group.taps;
    source[BATCH] = load_next(TM_SOURCE, exist & 1);
#pragma unroll 1
    for (uint32_t frames = group.frames; frames; frames >>= BATCH, exist >>= BATCH) {
      Word early = source[BATCH];
#pragma unroll
      for (int f = 0; f < BATCH; f++) {
        source[f + 1] = load_next(TM_SOURCE, exist >> (f + 1) & 1);
        saved[f] = BACKWARD ? load_next(TM_SAVED, blends_taps && frames >> f & 1) : Word{};
      }
      source[0] = early;
      if (BACKWARD && !is_whole()) { // another group's infinities must stay out of the sums
#pragma unroll
        for (Word &word : source) word = only_bytes(word, begin, end);
#pragma unroll
        for (Word &word : saved) word = only_bytes(word, begin, end);
      }
#pragma unroll
      for (int f = 0; f < BATCH; f++, blends++, sums += SUMS_PITCH) {
        if (!(frames >> f & 1)) break;
        store_next(blends_taps ? blended(*blends, source[f], source[f + 1], saved[f], sums)
                               : source[f + 1]);
      }
    }
  }
};

// Adds the threads' sums up by group and frame, each by a team of lanes.
template <class Real>
__device__ __forceinline__ void store_products(const tm_taps *taps, const Share &share,
                                               const Array<Real, 2> *sums) {
  const tm_slots &slots = taps->slots;
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t first_group = int64_t{share.tile} * slots.tile;
  const int groups = static_cast<int>(tm_clamp(slots.groups - first_group, 0, slots.tile));
  const int team = 1 << slots.log_team;
  const int lane = thread & (team - 1);
#pragma unroll 1
  for (int first = thread & -WARP; first < groups << slots.log_spell << slots.log_team;
       first += static_cast<int>(blockDim.x)) {
    const int i = (first + thread % WARP) >> slots.log_team;
    const int group = i >> slots.log_spell;
    const int f = i - (group << slots.log_spell);
    const bool busy = group < groups && f < share.frames;
    const Array<Real, 2> *members = sums + f * SUMS_PITCH + group * slots.members;
    Real sum[2] = {};
#pragma unroll 4
    for (int member = busy ? lane : slots.members; member < slots.members; member += team)
      for (int k = 0; k < 2; k++) sum[k] += members[member].item[k];
    const double2 totals = {team_sum(sum[0], team), team_sum(sum[1], team)};
    const int64_t pair = share.clip * slots.groups + first_group + group;
    if (busy && lane == 0)
      *reinterpret_cast<double2 *>(tm_products_at(taps, pair, share.piece, share.first_frame + f)) =
          totals;
  }
}

template <tm_dtype DTYPE, class Unit, bool BACKWARD, bool LOOSE>
__global__ void __launch_bounds__(TM_TAP_THREADS, BACKWARD ? 6 : 8)
    blend_kernel(const __grid_constant__ TapArguments arguments) {
  using Values = Vector<DTYPE, Unit>;
  const tm_map *map = arguments.map();
  const tm_taps *taps = &arguments.plan;
  const tm_slots &slots = taps->slots;
  const Share share(taps);
  const Tables<typename Values::Real> tables(slots, shared_memory());
  const int thread = static_cast<int>(threadIdx.x);
  const bool busy = thread < slots.threads;
  auto *sums = tables.sums + (BACKWARD ? tm_place_by_group(&slots, thread) : 0);
  if (BACKWARD) wait_for_last_launch();
  fill_tables<BACKWARD>(tables, map, taps, share);
  for (int f = 0; BACKWARD && busy && f < share.frames; f++) sums[f * SUMS_PITCH] = {};
  __syncthreads();

  const int64_t begin = share.piece * taps->piece;
  const int64_t end = busy ? tm_min(begin + taps->piece, slots.items) : 0;
#pragma unroll 1
  for (int64_t index = begin + thread; index < end; index += slots.threads) {
    const tm_item item = tm_item_at(&slots, index);
    const Group &group = tables.groups[item.group];
    const tm_slot slot = tm_slot_at(&slots, Values::COUNT, &group.reach, &item);
    Column<DTYPE, Unit, BACKWARD, LOOSE> column = {
        taps, {}, slot.begin * Values::SIZE, slot.end * Values::SIZE};
#pragma unroll
    for (int k = TM_OUT; k <= (BACKWARD ? TM_SAVED : TM_SOURCE); k++)
      column.at[k] = tm_operand_at(map, static_cast<tm_operand>(k), slot.index) + group.offset[k];
    if (slot.begin < slot.end)
      column.run(group, tables.blends + (item.group << slots.log_spell), sums);
  }
  if (!BACKWARD) return;
  __syncthreads();
  store_products(taps, share, tables.sums);
}

template <tm_dtype DTYPE, class Unit, bool LOOSE>
auto kernel_for(bool backward) {
  return backward ? blend_kernel<DTYPE, Unit, true, LOOSE>
                  : blend_kernel<DTYPE, Unit, false, LOOSE>;
}

template <tm_dtype DTYPE, class Unit>
tm_status blend_frames(tm_context *context, const tm_map *map, const tm_taps *taps) {
  if constexpr (sizeof(Unit) < Vector<DTYPE, uint4>::SIZE) {
    return TM_OK; // a slot has at least one element
  } else {
    using Real = typename Vector<DTYPE, Unit>::Real;
    const tm_slots &slots = taps->slots;
    const size_t frame =
        slots.tile * sizeof(Blend<Real>) + taps->backward * SUMS_PITCH * sizeof(Array<Real, 2>);
    const Grid grid = {
        taps->clips * slots.tiles.size * taps->pieces.size * slots.spells.size,
        tm_round_up(slots.threads, WARP),
        static_cast<int64_t>(slots.tile * sizeof(Group) + (frame << slots.log_spell))};
    constexpr bool MAY_BE_LOOSE = sizeof(Unit) == TM_WORD && DTYPE != TM_FLOAT64;
    const auto kernel = slots.loose ? kernel_for<DTYPE, Unit, MAY_BE_LOOSE>(taps->backward)
                                    : kernel_for<DTYPE, Unit, false>(taps->backward);
    return launch(context, kernel, grid, map, taps);
  }
}

} // namespace
} // namespace tensormove

tm_status tm_cuda_interlace(tm_context *context, const tm_map *map, const tm_taps *taps) {
  using namespace tensormove;
  return with_unit(taps->slots.length * map->unit, [&](auto unit) {
    using Unit = decltype(unit);
    switch (map->dtype[TM_OUT]) {
    case TM_FLOAT16:
      return blend_frames<TM_FLOAT16, Unit>(context, map, taps);
    case TM_BFLOAT16:
      return blend_frames<TM_BFLOAT16, Unit>(context, map, taps);
    case TM_FLOAT32:
      return blend_frames<TM_FLOAT32, Unit>(context, map, taps);
    default:
      return blend_frames<TM_FLOAT64, Unit>(context, map, taps);
    }
  });
}
