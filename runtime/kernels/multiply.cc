#include "graft/runtime/kernels/multiply.h"

#include <cstdint>
#include <optional>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/multiply.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/dot_products-inl.h"
#include "graft/runtime/kernels/finish-inl.h"
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = 2 * kLanes;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

// How two vectors of words are multiplied.
enum class Product : uint8_t {
  kFloats,
  kByBfloat16,  // Floats by 16-bit factors, which are widened as they are read.
  kByFloat16,
  kBfloat16Dots,
  kShorts,
  kShortDots,
  kSmallBytes,
  kByteDots,
};

HWY_INLINE Floats Accumulate(Floats sum, Integers terms) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Left to itself, the compiler reorders the sums and runs out of registers.
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(terms.raw));
  return sum;
#else
  return hn::BitCast(kF32, hn::Add(hn::BitCast(kI32, sum), terms));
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

// The words that one vector of factors takes in a panel.
constexpr int64_t WordsPerVector(Product product) {
  return product == Product::kByBfloat16 || product == Product::kByFloat16
             ? kLanes / 2
             : kLanes;
}

template <Product kProduct>
HWY_INLINE Floats LoadFactors(const Word* from) {
  if constexpr (kProduct == Product::kByBfloat16) {
    return LoadAsFloats(reinterpret_cast<const hwy::bfloat16_t*>(from), kLanes);
  } else if constexpr (kProduct == Product::kByFloat16) {
    return LoadAsFloats(reinterpret_cast<const hwy::float16_t*>(from), kLanes);
  } else {
    return hn::LoadU(kF32, from);
  }
}

template <Product kProduct>
HWY_INLINE Floats MultiplyAdd(Floats a, Floats b, Floats sum) {
  if constexpr (kProduct <= Product::kByFloat16) {
    return hn::MulAdd(a, b, sum);
  } else if constexpr (kProduct == Product::kBfloat16Dots) {
    return AddBfloat16Products(sum, a, b);
  } else if constexpr (kProduct == Product::kShortDots) {
    return AddShortProducts(sum, a, b);
  } else if constexpr (kProduct == Product::kByteDots) {
    return AddByteProducts(sum, a, b);
  } else if constexpr (kProduct == Product::kShorts) {
    return Accumulate(sum, hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a),
                                                   hn::BitCast(kI16, b)));
  } else {
    const hn::Repartition<int8_t, FloatTag> weights;
    return Accumulate(
        sum, AddNeighbours(hn::SatWidenMulPairwiseAdd(
                 kI16, hn::BitCast(kBytes, a), hn::BitCast(weights, b))));
  }
}

// Walks through the next panels at the pace of the work on these.
struct Prefetcher {
  template <int kVectors>
  HWY_INLINE void Advance() {
    // NOLINTBEGIN(performance-no-int-to-ptr): it may pass the panel's end.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    if constexpr (kVectors > 2) {
      __builtin_prefetch(reinterpret_cast<const void*>(address + apart), 0, 2);
    }
    // NOLINTEND(performance-no-int-to-ptr)
    address += step;
  }

  uintptr_t address = 0;
  uintptr_t step = 0;
  uintptr_t apart = 0;  // From the first panel to the second.
};

// What the tiles of one product share.
struct Pass {
  const PanelProduct& product;
  const Word* initial;
  int64_t initial_stride;
  const Finisher* finisher;  // Null if the sums are stored.
  Prefetcher prefetcher;
};

// kRows by kVectors sums, held in registers.
template <Product kProduct, int kRows, int kVectors>
class Tile {
  static constexpr bool kInteger = kProduct >= Product::kShorts;

 public:
  HWY_INLINE void Compute(const Pass& pass, int64_t first_row,
                          Prefetcher& prefetcher) {
    const PanelProduct& product = pass.product;
    if (!kInteger || pass.initial == nullptr) {
      ForEachSum([](Floats& sum, int, int)
                     GRAFT_INLINE_LAMBDA { sum = hn::Zero(kF32); });
    } else {
      ForEachSumAt(pass.initial + first_row * pass.initial_stride,
                   pass.initial_stride,
                   [](Floats& sum, const Word* initial)
                       GRAFT_INLINE_LAMBDA { sum = hn::LoadU(kF32, initial); });
    }
    const Word* panel = product.panel;
    const int64_t apart = product.panel_stride;
    for (int64_t run = 0; run < product.run_count; ++run) {
      // Counting up to 0 from the run's end saves a register.
      int64_t k = -product.run_length;
      const Word* ends[kRows];
      Unrolled<kRows>([&](int i) GRAFT_INLINE_LAMBDA {
        ends[i] = product.rows[first_row + i];
        Skip(ends[i], product.runs[run] + product.run_length);
      });
#pragma GCC unroll 1
      for (; k < -1; k += 2) {
        prefetcher.Advance<kVectors>();
        Step(ends, k, panel, apart);
        Step(ends, k + 1, panel, apart);
      }
      if (k < 0) Step(ends, -1, panel, apart);
    }
    // Added last, so that a long sum is a short sum of short ones.
    if (!kInteger && pass.initial != nullptr) {
      ForEachSumAt(pass.initial + first_row * pass.initial_stride,
                   pass.initial_stride,
                   [](Floats& sum, const Word* initial) GRAFT_INLINE_LAMBDA {
                     sum = hn::Add(sum, hn::LoadU(kF32, initial));
                   });
    }
    Deliver(pass, first_row);
  }

 private:
  template <typename Visit>
  HWY_INLINE void ForEachSum(const Visit& visit) {
    Unrolled<kRows * kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
      visit(sums_[i], i / kVectors, i % kVectors);
    });
  }

  // Visits each sum with its place in `matrix`.
  template <typename T, typename Visit>
  HWY_INLINE void ForEachSumAt(T* matrix, int64_t stride, const Visit& visit) {
    ForEachSum([&](Floats& sum, int row, int vector) GRAFT_INLINE_LAMBDA {
      if (row > 0 && vector == 0) Skip(matrix, stride);
      visit(sum, matrix + vector * kLanes);
    });
  }

  HWY_INLINE void Step(const Word* const* rows, int64_t k, const Word*& panel,
                       int64_t apart) {
    constexpr int64_t kWords = WordsPerVector(kProduct);
    ForEachSum([&](Floats& sum, int row, int vector) GRAFT_INLINE_LAMBDA {
      sum = MultiplyAdd<kProduct>(
          hn::Set(kF32, rows[row][k]),
          LoadFactors<kProduct>(panel + vector / 2 * apart +
                                vector % 2 * kWords),
          sum);
    });
    Skip(panel, 2 * kWords);
  }

  HWY_INLINE void Deliver(const Pass& pass, int64_t first_row) {
    const PanelProduct& product = pass.product;
    const Finisher* finisher = pass.finisher;
    const int64_t row = product.first_row + first_row;
    // The other tiles are too rare to repay the code.
    if constexpr (kRows == kTileRows && kProduct != Product::kShortDots) {
      if (finisher != nullptr && finisher->suits_registers()) {
        return finisher->FinishInRegisters<kInteger, kRows, kVectors>(sums_,
                                                                      row);
      }
    }
    HWY_ALIGN Word unfinished[kRows * kVectors * kLanes];
    const int64_t stride =
        finisher != nullptr ? kVectors * kLanes : product.sums_stride;
    ForEachSumAt(
        finisher != nullptr ? unfinished : product.sums + first_row * stride,
        stride, [](Floats& sum, Word* to) GRAFT_INLINE_LAMBDA {
          hn::StoreU(sum, kF32, to);
        });
    if (finisher != nullptr) {
      finisher->FinishRows(unfinished, stride, {row, row + kRows});
    }
  }

  Floats sums_[kRows * kVectors];
};

// Not inlined, so that each loop has the registers to itself.
template <Product kProduct, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Pass& pass, Range rows) {
  Prefetcher prefetcher = pass.prefetcher;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Tile<kProduct, kRows, kVectors> tile;
    tile.Compute(pass, row, prefetcher);
  }
  pass.prefetcher = prefetcher;
}

template <Product kProduct, int kVectors = kTileVectors>
void MultiplyRows(Pass& pass) {
  if constexpr (kVectors > 1) {
    if (pass.product.columns <= (kVectors - 1) * kLanes) {
      return MultiplyRows<kProduct, kVectors - 1>(pass);
    }
  }
  // A tile of one or two rows waits on its own sums, so 7 rows go as 4 + 3.
  const int64_t count = pass.product.row_count;
  int64_t rest = count % kTileRows;
  if (count > kTileRows && (rest == 1 || rest == 2)) rest += kTileRows;
  int64_t row = count - rest;
  if (row > 0) MultiplyTiles<kProduct, kTileRows, kVectors>(pass, {0, row});
  if (rest >= 4 && rest != 5) {
    MultiplyTiles<kProduct, 4, kVectors>(pass, {row, row + rest / 4 * 4});
    row += rest / 4 * 4;
  }
  if (count - row >= 3) {
    MultiplyTiles<kProduct, 3, kVectors>(pass, {row, row + 3});
    row += 3;
  }
  if (count - row == 2)
    MultiplyTiles<kProduct, 2, kVectors>(pass, {row, count});
  if (count - row == 1)
    MultiplyTiles<kProduct, 1, kVectors>(pass, {row, count});
}

Prefetcher PrefetcherFor(const PanelProduct& product) {
  if (product.next_panel == nullptr) {
    return {reinterpret_cast<uintptr_t>(product.panel)};
  }
  const int64_t bytes_per_advance =
      (product.next_is_narrow ? 1 : 2) * kPanelWidth * sizeof(Word);
  return {reinterpret_cast<uintptr_t>(product.next_panel),
          static_cast<uintptr_t>(CeilDiv(
              bytes_per_advance, CeilDiv(product.row_count, kTileRows))),
          product.next_panel_stride * sizeof(Word)};
}

void MultiplyPanels(const PanelProduct& product) {
  Pass pass{product, product.initial, product.initial_stride, nullptr,
            PrefetcherFor(product)};
  HWY_ALIGN Word cancelled[kTileVectors * kLanes];
  if (product.column_sums != nullptr && product.offset != 0) {
    for (int64_t i = 0; i < product.columns; i += kLanes) {
      hn::Store(CancelledOffsets(product.column_sums + i, product.offset), kF32,
                cancelled + i);
    }
    pass.initial = cancelled;
    pass.initial_stride = 0;
  }
  std::optional<Finisher> finisher;
  if (product.finishing != nullptr) {
    pass.finisher = &finisher.emplace(
        *product.finishing,
        Range{product.first_column, product.first_column + product.columns});
  }
  const bool dots = product.integer_dot_products;
  switch (product.form) {
    case Staged::kLevelPairs:
      return dots ? MultiplyRows<Product::kShortDots>(pass)
                  : MultiplyRows<Product::kShorts>(pass);
    case Staged::kByteQuads:
      return dots ? MultiplyRows<Product::kByteDots>(pass)
                  : MultiplyRows<Product::kSmallBytes>(pass);
    case Staged::kBfloat16Pairs:
      return MultiplyRows<Product::kBfloat16Dots>(pass);
    case Staged::kFloats:
    case Staged::kFloatLevels:
      break;
  }
  if (product.factors == Element::kBfloat16) {
    return MultiplyRows<Product::kByBfloat16>(pass);
  }
  if (product.factors == Element::kFloat16) {
    return MultiplyRows<Product::kByFloat16>(pass);
  }
  MultiplyRows<Product::kFloats>(pass);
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
int64_t TileColumns() { return kTileVectors * kLanes; }

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(LaneCount);
HWY_EXPORT(MultiplyPanels);
HWY_EXPORT(TileColumns);
HWY_EXPORT(WidenPanel);

int64_t VectorWidth() { return HWY_DYNAMIC_DISPATCH(LaneCount)(); }
int64_t TileWidth() { return HWY_DYNAMIC_DISPATCH(TileColumns)(); }

void Widen(const Word* narrow, int64_t depth, Word* panel) {
  HWY_DYNAMIC_DISPATCH(WidenPanel)(narrow, depth, panel);
}

void Multiply(const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanels)(product);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
