#include "graft/runtime/kernels/grouped_product.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/grouped_weights.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/grouped_product.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/dot_products-inl.h"
#include "graft/runtime/kernels/quantization-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMostRows = HWY_TARGET == HWY_AVX3 ? 6 : 3;
// The usual size of a unit, for which the loops are unrolled.
constexpr int64_t kUsualUnit = 32;

// NaN if a number of the block is not finite.
HWY_INLINE float BlockScale(const float* from, int64_t count) {
  // As integers, magnitudes keep their order, and NaN is the greatest.
  Integers largest = hn::BitCast(kI32, hn::Set(kF32, 1e-5F));
  ForEachVector(count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    largest = hn::Max(
        largest, hn::BitCast(kI32, hn::Abs(LoadFirst(kF32, from + i, size))));
  });
  const auto extreme = std::bit_cast<float>(hn::ReduceMax(kI32, largest));
  return std::isfinite(extreme) ? extreme / 127 : __builtin_nanf("");
}

HWY_INLINE Integers Levels(const float* from, int64_t size, float inverse) {
  return NearestLevel(
      hn::Mul(LoadFirst(kF32, from, size), hn::Set(kF32, inverse)));
}

HWY_INLINE void RoundAnyRow(const GroupedLayout layout, const float* from,
                            Word* to) {
  const int64_t width = layout.steps() * GroupedLayout::kStep;
  for (int64_t block = 0; block < layout.depth; block += layout.block_size) {
    const int64_t end = std::min(layout.depth, block + layout.block_size);
    const float scale = BlockScale(from + block, end - block);
    const float inverse = 1 / scale;
    for (int64_t first = block; first < end; first += layout.unit) {
      auto* bytes = reinterpret_cast<uint8_t*>(to);
      const int64_t count = std::min(layout.unit, end - first);
      if (count < width) std::fill_n(bytes, width, 0);
      Integers sum = hn::Zero(kI32);
      ForEachVector(count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
        const Integers levels = Levels(from + first + i, size, inverse);
        sum = hn::Add(sum, levels);
        StoreFirst(LowBytes(levels), kU8, bytes + i, size);
      });
      to += 2 * layout.steps();
      *to++ = std::bit_cast<Word>(
          static_cast<uint32_t>(hn::ReduceSum(kI32, sum)) * -layout.offset());
      *to++ = scale;
    }
  }
}

void RoundToLevels(const GroupedLayout& layout, const float* from, Word* to) {
  if (layout.unit != kUsualUnit || layout.block_size != kUsualUnit ||
      layout.depth % kUsualUnit != 0) {
    return RoundAnyRow(layout, from, to);
  }
  const GroupedLayout one{.depth = kUsualUnit,
                          .unit = kUsualUnit,
                          .block_size = kUsualUnit,
                          .four_bits = layout.four_bits};
  for (int64_t i = 0, units = layout.units(); i < units; ++i) {
    RoundAnyRow(one, from + i * kUsualUnit, to + i * one.row_words());
  }
}

void RoundToFloats(const float* from, int64_t count, int64_t block_size,
                   float* to) {
  for (int64_t first = 0; first < count; first += block_size) {
    const int64_t length = std::min(block_size, count - first);
    const float scale = BlockScale(from + first, length);
    ForEachVector(length, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      const Integers levels = Levels(from + first + i, size, 1 / scale);
      StoreFirst(hn::Mul(hn::ConvertTo(kF32, levels), hn::Set(kF32, scale)),
                 kF32, to + first + i, size);
    });
  }
}

// The lower or the upper half of each byte.
template <bool kUpper>
HWY_INLINE Floats Nibbles(Floats words) {
  const Integers bits = hn::BitCast(kI32, words);
  return hn::BitCast(kF32, hn::And(kUpper ? hn::ShiftRight<4>(bits) : bits,
                                   hn::Set(kI32, 0x0f0f0f0f)));
}

// One step's weights of a vector of columns, as unsigned bytes.
struct Quads {
  Floats first;
  Floats second;
};

template <bool kFourBits>
HWY_INLINE Quads LoadQuads(const Word* step, int vector) {
  const Floats words = hn::LoadU(kF32, step + vector * kLanes);
  if constexpr (kFourBits) return {Nibbles<false>(words), Nibbles<true>(words)};
  return {words, hn::LoadU(kF32, step + (2 + vector) * kLanes)};
}

HWY_INLINE Floats LoadScales(const GroupedLayout& layout, const Word* scales,
                             int vector) {
  if (!layout.half_scales) return hn::LoadU(kF32, scales + vector * kLanes);
  return LoadAsFloats(
      reinterpret_cast<const hwy::float16_t*>(scales) + vector * kLanes,
      kLanes);
}

// `gain` times the products of bytes below 16 with `levels`. Their partial sums
// fit 16 bits.
HWY_INLINE Integers SmallProducts(Quads weights, Quads levels, int16_t gain) {
  const hn::Repartition<int8_t, FloatTag> d;
  const auto pairs = [&](Floats a, Floats b) GRAFT_INLINE_LAMBDA {
    return hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kBytes, a),
                                      hn::BitCast(d, b));
  };
  return hn::WidenMulPairwiseAdd(kI32,
                                 hn::Add(pairs(weights.first, levels.first),
                                         pairs(weights.second, levels.second)),
                                 hn::Set(kI16, gain));
}

template <bool kFourBits, bool kDots>
HWY_INLINE Floats AddProducts(Floats sum, Quads weights, Quads levels) {
  if constexpr (kDots) {
    return AddByteProducts(AddByteProducts(sum, weights.first, levels.first),
                           weights.second, levels.second);
  }
  const Integers products =
      kFourBits ? SmallProducts(weights, levels, 1)
                : hn::Add(SmallProducts({Nibbles<false>(weights.first),
                                         Nibbles<false>(weights.second)},
                                        levels, 1),
                          SmallProducts({Nibbles<true>(weights.first),
                                         Nibbles<true>(weights.second)},
                                        levels, 16));
  return hn::BitCast(kF32, hn::Add(hn::BitCast(kI32, sum), products));
}

// Asks for the weights that come later, at the pace of the work on these.
struct Prefetcher {
  Prefetcher(const GroupedLayout& layout, const Word* panel, int64_t rows) {
    const int64_t tiles = CeilDiv(rows, kMostRows);
    constexpr int64_t kWordsAhead = 1024;
    // While several tiles pass through one panel, there is time for the next.
    address = reinterpret_cast<uintptr_t>(panel) +
              (tiles > 1 ? layout.panel_words() : kWordsAhead) * sizeof(Word);
    unit_bytes = CeilDiv(layout.unit_words() * sizeof(Word), tiles);
  }

  HWY_INLINE void PassUnit() {
    for (uintptr_t i = 0; i < unit_bytes;
         i += kWordsPerCacheLine * sizeof(Word)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the last panel.
      __builtin_prefetch(reinterpret_cast<const void*>(address + i));
    }
    address += unit_bytes;
  }

  uintptr_t address;
  uintptr_t unit_bytes;
};

// kSteps are those of a unit, or 0 for any number.
template <bool kFourBits, bool kDots, int kSteps, int kRows>
HWY_NOINLINE void MultiplyTile(const GroupedLayout& layout, const Word* rows,
                               const Word* panel, Prefetcher& shared, float* to,
                               int64_t stride) {
  constexpr int64_t kStepWords = (kFourBits ? 2 : 4) * kLanes;
  const int64_t steps = kSteps > 0 ? kSteps : layout.steps();
  const int64_t row_words = layout.row_words();
  const int64_t unit_words = layout.unit_words();
  Prefetcher prefetcher = shared;
  const Word* next[kRows];
  Unrolled<kRows>(
      [&](int row) GRAFT_INLINE_LAMBDA { next[row] = rows + row * row_words; });
  Floats totals[kRows][2] = {};
  for (int64_t left = layout.units(); left > 0; --left, panel += unit_words) {
    prefetcher.PassUnit();
    Floats sums[kRows][2];
    Unrolled<kRows>([&](int row) GRAFT_INLINE_LAMBDA {
      sums[row][0] = sums[row][1] = hn::Set(kF32, next[row][2 * steps]);
    });
    const auto multiply = [&](int64_t step) GRAFT_INLINE_LAMBDA {
      const Quads weights[] = {
          LoadQuads<kFourBits>(panel + step * kStepWords, 0),
          LoadQuads<kFourBits>(panel + step * kStepWords, 1)};
      Unrolled<kRows>([&](int row) GRAFT_INLINE_LAMBDA {
        const Quads levels{hn::Set(kF32, next[row][2 * step]),
                           hn::Set(kF32, next[row][2 * step + 1])};
        Unrolled<2>([&](int i) GRAFT_INLINE_LAMBDA {
          sums[row][i] =
              AddProducts<kFourBits, kDots>(sums[row][i], weights[i], levels);
        });
      });
    };
    if constexpr (kSteps > 0) {
      Unrolled<kSteps>(multiply);
    } else {
#pragma GCC unroll 1
      for (int64_t step = 0; step < steps; ++step) multiply(step);
    }
    const Floats scales[] = {LoadScales(layout, panel + steps * kStepWords, 0),
                             LoadScales(layout, panel + steps * kStepWords, 1)};
    Unrolled<kRows * 2>([&](int i) GRAFT_INLINE_LAMBDA {
      Floats& total = totals[i / 2][i % 2];
      total = hn::MulAdd(
          hn::ConvertTo(kF32, hn::BitCast(kI32, sums[i / 2][i % 2])),
          hn::Mul(scales[i % 2], hn::Set(kF32, next[i / 2][2 * steps + 1])),
          total);
      if (i % 2 == 1) Skip(next[i / 2], 2 * steps + 2);
    });
  }
  Unrolled<kRows * 2>([&](int i) GRAFT_INLINE_LAMBDA {
    hn::StoreU(totals[i / 2][i % 2], kF32,
               to + i / 2 * stride + i % 2 * kLanes);
  });
  shared = prefetcher;
}

template <bool kFourBits, bool kDots, int kSteps, int kRows = kMostRows>
void MultiplyTiles(const GroupedLayout& layout, const Word* rows, int64_t count,
                   const Word* panel, Prefetcher& prefetcher, float* sums,
                   int64_t stride) {
  for (; count >= kRows; count -= kRows) {
    MultiplyTile<kFourBits, kDots, kSteps, kRows>(layout, rows, panel,
                                                  prefetcher, sums, stride);
    rows += kRows * layout.row_words();
    sums += kRows * stride;
  }
  if constexpr (kRows > 1) {
    MultiplyTiles<kFourBits, kDots, kSteps, (kRows > 4 ? 4 : (kRows + 1) / 2)>(
        layout, rows, count, panel, prefetcher, sums, stride);
  }
}

template <bool kFourBits>
auto MultiplierFor(const GroupedLayout& layout) {
  if (!layout.dot_products) return MultiplyTiles<kFourBits, false, 0>;
  return layout.unit == kUsualUnit
             ? MultiplyTiles<kFourBits, true, kUsualUnit / GroupedLayout::kStep>
             : MultiplyTiles<kFourBits, true, 0>;
}

void MultiplyPanel(const GroupedLayout& layout, const Word* rows, int64_t count,
                   const Word* panel, float* sums, int64_t stride) {
  Prefetcher prefetcher(layout, panel, count);
  (layout.four_bits ? MultiplierFor<true>(layout)
                    : MultiplierFor<false>(layout))(layout, rows, count, panel,
                                                    prefetcher, sums, stride);
}

void DecodeToFloats(const GroupedLayout& layout, const Word* panel, float* to) {
  constexpr int64_t kStep = GroupedLayout::kStep;
  const Integers offset = hn::Set(kI32, layout.offset());
  for (int64_t first = 0; first < layout.depth; first += layout.unit) {
    const int64_t count = std::min(layout.unit, layout.depth - first);
    for (int vector = 0; vector < 2; ++vector) {
      const Floats scales = LoadScales(
          layout, panel + layout.steps() * layout.step_words(), vector);
      for (int64_t done = 0; done < count; done += kStep) {
        const Word* step = panel + done / kStep * layout.step_words();
        const Quads quads = layout.four_bits ? LoadQuads<true>(step, vector)
                                             : LoadQuads<false>(step, vector);
        Unrolled<kStep>([&](int i) GRAFT_INLINE_LAMBDA {
          if (done + i >= count) return;
          const Integers stored =
              hn::And(hn::ShiftRightSame(
                          hn::BitCast(kI32, i < 4 ? quads.first : quads.second),
                          i % 4 * 8),
                      hn::Set(kI32, 255));
          hn::StoreU(
              hn::Mul(hn::ConvertTo(kF32, hn::Sub(stored, offset)), scales),
              kF32, to + ((first + done + i) * 2 + vector) * kLanes);
        });
      }
    }
    panel += layout.unit_words();
  }
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(DecodeToFloats);
HWY_EXPORT(MultiplyPanel);
HWY_EXPORT(RoundToFloats);
HWY_EXPORT(RoundToLevels);

void RoundRow(const GroupedLayout& layout, const float* from, Word* to) {
  HWY_DYNAMIC_DISPATCH(RoundToLevels)(layout, from, to);
}

void RoundInBlocks(const float* from, int64_t count, int64_t block_size,
                   float* to) {
  HWY_DYNAMIC_DISPATCH(RoundToFloats)(from, count, block_size, to);
}

void MultiplyRounded(const GroupedLayout& layout, const Word* rows,
                     int64_t count, const Word* panel, float* sums,
                     int64_t stride) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanel)(layout, rows, count, panel, sums, stride);
}

void DecodePanel(const GroupedLayout& layout, const Word* panel, float* to) {
  HWY_DYNAMIC_DISPATCH(DecodeToFloats)(layout, panel, to);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
