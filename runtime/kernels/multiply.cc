#include "graft/runtime/kernels/multiply.h"

#include <cstdint>
#include <type_traits>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/multiply.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = 2 * kLanes;

// Walks through the next panel at the pace of the work on this one.
struct Prefetcher {
  HWY_INLINE void Advance() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the panel's end.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    address += step;
  }

  uintptr_t address;
  uintptr_t step;
};

HWY_INLINE Integers Accumulate(Integers sum, Integers terms) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Left to itself, the compiler reorders the sums and runs out of registers.
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(terms.raw));
  return sum;
#else
  return hn::Add(sum, terms);
#endif
}

HWY_INLINE Integers AddNeighbours(hn::Vec<decltype(kI16)> pairs) {
#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  // The ones stay in memory, since no register is left for them.
  alignas(32) static constexpr int16_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1,
                                                  1, 1, 1, 1, 1, 1, 1, 1};
  asm("vpmaddwd %1, %0, %0" : "+v"(pairs.raw) : "m"(kOnes));
  return hn::BitCast(kI32, pairs);
#else
  return hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1));
#endif
}

template <Staged kForm, typename V>
HWY_INLINE V MultiplyAdd(V a, V b, V sum) {
  if constexpr (kForm == Staged::kFloats) {
    return hn::MulAdd(a, b, sum);
  } else if constexpr (kForm == Staged::kLevelPairs) {
    return Accumulate(sum, hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a),
                                                   hn::BitCast(kI16, b)));
  } else {
    const hn::Repartition<uint8_t, FloatTag> inputs;
    const hn::Repartition<int8_t, FloatTag> weights;
    return Accumulate(
        sum, AddNeighbours(hn::SatWidenMulPairwiseAdd(
                 kI16, hn::BitCast(inputs, a), hn::BitCast(weights, b))));
  }
}

// kRows by kVectors sums, held in registers.
template <Staged kForm, int kRows, int kVectors>
class Tile {
  static constexpr bool kInteger = kForm != Staged::kFloats;
  using Lane = std::conditional_t<kInteger, int32_t, float>;
  static constexpr hn::ScalableTag<Lane> kTag{};
  using V = hn::Vec<decltype(kTag)>;

 public:
  HWY_INLINE void Compute(const PanelProduct& product, int64_t first_row,
                          Prefetcher& prefetcher) {
    if (product.initial == nullptr) {
      ForEachSum([](V& sum, int, int)
                     GRAFT_INLINE_LAMBDA { sum = hn::Zero(kTag); });
    } else {
      ForEachSumAt(product.initial, product.initial_stride, first_row,
                   [](V& sum, const Word* initial)
                       GRAFT_INLINE_LAMBDA { sum = Load(initial); });
    }
    const Word* panel = product.panel;
    for (int64_t run = 0; run < product.run_count; ++run) {
      // Counting up to 0 from the run's end saves a register.
      int64_t k = -product.run_length;
      const Word* ends[kRows];
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        ends[i] = product.rows[first_row + i];
        Skip(ends[i], product.runs[run] + product.run_length);
      }
#pragma GCC unroll 1
      for (; k < -1; k += 2) {
        prefetcher.Advance();
        Step(ends, k, panel);
        Step(ends, k + 1, panel);
      }
      if (k < 0) Step(ends, -1, panel);
    }
    if constexpr (!kInteger) ApplyEpilogue(product, first_row);
    ForEachSumAt(product.sums, product.sums_stride, first_row,
                 [](V& sum, Word* to) GRAFT_INLINE_LAMBDA {
                   hn::StoreU(hn::BitCast(kF32, sum), kF32, to);
                 });
  }

 private:
  static HWY_INLINE V Load(const Word* words) {
    return hn::BitCast(kTag, hn::LoadU(kF32, words));
  }

  template <typename Visit>
  HWY_INLINE void ForEachSum(const Visit& visit) {
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      visit(sums_[i], i / kVectors, i % kVectors * kLanes);
    }
  }

  // Visits each sum with its place in `matrix`.
  template <typename T, typename Visit>
  HWY_INLINE void ForEachSumAt(T* matrix, int64_t stride, int64_t first_row,
                               const Visit& visit) {
    matrix += first_row * stride;
    ForEachSum([&](V& sum, int row, int column) GRAFT_INLINE_LAMBDA {
      if (row > 0 && column == 0) Skip(matrix, stride);
      visit(sum, matrix + column);
    });
  }

  HWY_INLINE void Step(const Word* const* rows, int64_t k, const Word*& panel) {
    ForEachSum([&](V& sum, int row, int column) GRAFT_INLINE_LAMBDA {
      sum = MultiplyAdd<kForm>(hn::BitCast(kTag, hn::Set(kF32, rows[row][k])),
                               Load(panel + column), sum);
    });
    panel += kPanelWidth;
  }

  HWY_INLINE void ApplyEpilogue(const PanelProduct& product,
                                int64_t first_row) {
    if (product.residual != nullptr) {
      ForEachSumAt(product.residual, product.residual_stride, first_row,
                   [](V& sum, const float* residual) GRAFT_INLINE_LAMBDA {
                     sum = hn::Add(sum, Load(residual));
                   });
    }
    if (product.clamp != nullptr) {
      const Floats min = hn::Set(kF32, product.clamp->min);
      const Floats max = hn::Set(kF32, product.clamp->max);
      ForEachSum([&](V& sum, int, int) GRAFT_INLINE_LAMBDA {
        sum = ClampKeepingNan(sum, min, max);
      });
    }
  }

  V sums_[kRows * kVectors];
};

// Not inlined, so that each loop has the registers to itself.
template <Staged kForm, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& product, int64_t first_row,
                                int64_t end_row, Prefetcher& progress) {
  Prefetcher prefetcher = progress;
  for (int64_t row = first_row; row < end_row; row += kRows) {
    Tile<kForm, kRows, kVectors> tile;
    tile.Compute(product, row, prefetcher);
  }
  progress = prefetcher;
}

template <Staged kForm, int kVectors>
void MultiplyRows(const PanelProduct& product) {
  static constexpr decltype(&MultiplyTiles<kForm, 1, 1>) kByRows[] = {
      nullptr,
      MultiplyTiles<kForm, 1, kVectors>,
      MultiplyTiles<kForm, 2, kVectors>,
      MultiplyTiles<kForm, 3, kVectors>,
      MultiplyTiles<kForm, 4, kVectors>,
      MultiplyTiles<kForm, 5, kVectors>,
      MultiplyTiles<kForm, kTileRows, kVectors>};
  const int64_t count = product.row_count;
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(product.panel), 0};
  if (product.next_panel != nullptr) {
    const int64_t bytes_per_advance =
        (product.next_is_narrow ? 1 : 2) * kPanelWidth * sizeof(Word);
    prefetcher = {reinterpret_cast<uintptr_t>(product.next_panel),
                  static_cast<uintptr_t>(
                      CeilDiv(bytes_per_advance, CeilDiv(count, kTileRows)))};
  }
  // A tile of one or two rows waits on its own sums, so 7 rows go as 4 + 3.
  int64_t rest = count % kTileRows;
  if (count > kTileRows && (rest == 1 || rest == 2)) rest += kTileRows;
  int64_t row = count - rest;
  if (row > 0) kByRows[kTileRows](product, 0, row, prefetcher);
  while (row < count) {
    const int64_t rows = count - row > kTileRows ? 4 : count - row;
    kByRows[rows](product, row, row + rows, prefetcher);
    row += rows;
  }
}

template <Staged kForm>
void MultiplyColumns(const PanelProduct& product) {
  product.columns > kLanes ? MultiplyRows<kForm, 2>(product)
                           : MultiplyRows<kForm, 1>(product);
}

void MultiplyPanel(const PanelProduct& product) {
  switch (product.form) {
    case Staged::kLevelPairs:
      return MultiplyColumns<Staged::kLevelPairs>(product);
    case Staged::kByteQuads:
      return MultiplyColumns<Staged::kByteQuads>(product);
    case Staged::kFloats:
    case Staged::kFloatLevels:
      return MultiplyColumns<Staged::kFloats>(product);
  }
}

void WidenPanel(const Word* narrow, int64_t depth, Word* panel) {
  const hn::Rebind<int8_t, decltype(kI16)> d;
  const auto* from = reinterpret_cast<const int8_t*>(narrow);
#pragma GCC unroll 4
  for (int64_t i = 0; i < depth * kPanelWidth; i += kLanes) {
    const auto factors = hn::PromoteTo(kI16, hn::Load(d, from + 2 * i));
    hn::Store(hn::BitCast(kF32, factors), kF32, panel + i);
  }
}

int64_t LaneCount() { return kLanes; }

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(LaneCount);
HWY_EXPORT(MultiplyPanel);
HWY_EXPORT(WidenPanel);

int64_t VectorWidth() { return HWY_DYNAMIC_DISPATCH(LaneCount)(); }

void Widen(const Word* narrow, int64_t depth, Word* panel) {
  HWY_DYNAMIC_DISPATCH(WidenPanel)(narrow, depth, panel);
}

void Multiply(const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanel)(product);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
