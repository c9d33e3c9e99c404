// The arithmetic of a Finishing. Every kernel ends in it, in registers or from
// memory, so all give the same bytes for the same sums.

#if defined(GRAFT_RUNTIME_KERNELS_FINISH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_RUNTIME_KERNELS_FINISH_INL_H_
#undef GRAFT_RUNTIME_KERNELS_FINISH_INL_H_
#else
#define GRAFT_RUNTIME_KERNELS_FINISH_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/dot_products-inl.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/quantization-inl.h"
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {

// A Finisher serves at most this many vectors of columns: one vector of bytes.
inline constexpr int kFinishedVectors = 4;

// Instructions that narrow or widen lanes work within blocks of 16 bytes. This
// gives the words of `bytes` the order that four vectors have after narrowing,
// or with kUndo, takes it away.
template <bool kUndo>
HWY_INLINE hn::Vec<decltype(kBytes)> InBlockOrder(
    hn::Vec<decltype(kBytes)> bytes) {
  constexpr int kBlocks = kLanes / 4;
  if constexpr (kBlocks == 1) {
    return bytes;
  } else {
    constexpr int kRun = kUndo ? kBlocks : 4;
    const Integers lane = hn::Iota(kI32, 0);
    const Integers source =
        hn::Add(hn::Mul(hn::And(lane, hn::Set(kI32, kRun - 1)),
                        hn::Set(kI32, kLanes / kRun)),
                hn::ShiftRight<hwy::FloorLog2(kRun)>(lane));
    return Opaque(hn::BitCast(
        kBytes, hn::TableLookupLanes(hn::BitCast(kI32, Opaque(bytes)),
                                     hn::IndicesFromVec(kI32, source))));
  }
}

// A Finishing, made ready for a few vectors of columns.
class Finisher {
 public:
  Finisher(const Finishing& finishing, Range columns);

  // Whether FinishInRegisters() can do the whole epilogue.
  bool suits_registers() const { return suits_registers_; }

  // Finishes kRows rows of the output from `row` on.
  template <bool kInteger, int kRows, int kVectors>
  HWY_INLINE void FinishInRegisters(Floats (&sums)[kRows * kVectors],
                                    int64_t row, int64_t row_step = 1) const {
    const Patch<kRows, kVectors, kHasMasks> patch{*this, sums, row, row_step};
    patch.template ScaleAndShift<kInteger>();
    patch.AddResidual();
    if (kInteger && IsInteger(output_.element)) return patch.StoreBytes();
    const Floats min = hn::Set(kF32, activation_.min);
    const Floats max = hn::Set(kF32, activation_.max);
    patch.Map([&](Floats x)
                  GRAFT_INLINE_LAMBDA { return ClampKeepingNan(x, min, max); });
    patch.StoreFloats();
  }

  // Finishes `rows` of the output, from sums in memory.
  void FinishRows(const Word* sums, int64_t stride, Range rows) const {
    finish_rows_(*this, sums, stride, rows);
  }

 private:
  // Some rows of sums. Each is a long chain of dependent instructions, so all
  // go through every step together. The last vector of a row may be kPartial.
  template <int kRows, int kVectors, bool kPartial>
  struct Patch;

  // Calls finish(values, row, step) on patches of kRows of `rows`.
  template <int kRows, int kVectors, typename Finish>
  HWY_INLINE void ForEachPatch(const Word* sums, int64_t stride, Range rows,
                               const Finish& finish) const;
  template <bool kInteger, int kVectors>
  static void FinishRowsSimply(const Finisher& finisher, const Word* sums,
                               int64_t stride, Range rows);
  template <int kVectors, typename Activate>
  static void FinishRowsWith(const Finisher& finisher, const Word* sums,
                             int64_t stride, Range rows);

  Floats scales_[kFinishedVectors];
  Floats bias_[kFinishedVectors];
  Floats gains_[kFinishedVectors];  // To the steps of an 8-bit output, too.
  LevelReader residual_levels_;
  // Bytes are made unsigned, and an int8's top bit is flipped last.
  Floats highest_level_;
  hn::Vec<decltype(kI16)> zero_point_;
  hn::Vec<decltype(kBytes)> lowest_byte_;
  hn::Vec<decltype(kBytes)> flip_;

  // From the first of the columns on.
  InputRows residual_;
  OutputRows output_;
  Activation activation_;
  float residual_gain_;
  int64_t columns_;
  bool integer_;
  bool suits_registers_;
  void (*finish_rows_)(const Finisher&, const Word*, int64_t, Range);
};

template <int kRows, int kVectors, bool kPartial>
struct Finisher::Patch {
  template <typename Function>
  HWY_INLINE void Map(const Function& function) const {
    Unrolled<kRows * kVectors>(
        [&](int i) GRAFT_INLINE_LAMBDA { values[i] = function(values[i]); });
  }

  template <bool kInteger>
  HWY_INLINE void ScaleAndShift() const {
    Unrolled<kRows * kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
      const int vector = i / kRows;
      Floats& x = values[i % kRows * kVectors + vector];
      x = kInteger
              ? hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kI32, x)),
                           finisher.scales_[vector], finisher.bias_[vector])
              : hn::Add(x, finisher.bias_[vector]);
    });
  }

  HWY_INLINE void Amplify() const {
    Unrolled<kRows * kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
      values[i] = hn::Mul(values[i], finisher.gains_[i % kVectors]);
    });
  }

  HWY_INLINE void AddResidual() const {
    const InputRows& residual = finisher.residual_;
    if (residual.data == nullptr) return;
    if (residual.element == Element::kFloat) {
      Add<float>([&](const float* from, int64_t count) GRAFT_INLINE_LAMBDA {
        return LoadFirst(kF32, from, count);
      });
    } else {
      const LevelReader levels = finisher.residual_levels_;
      Add<uint8_t>([&](const uint8_t* from, int64_t count) GRAFT_INLINE_LAMBDA {
        return hn::ConvertTo(kF32, levels(from, count));
      });
    }
  }

  // The values are in steps of the output, and not yet clamped.
  HWY_INLINE void StoreBytes() const {
    const Floats highest = finisher.highest_level_;
    const auto zero_point = finisher.zero_point_;
    const auto lowest = finisher.lowest_byte_;
    const auto flip = finisher.flip_;
    const int64_t count = Count(0, kVectors);
    ForEachRow<uint8_t>(finisher.output_, [&](Floats* x,
                                              uint8_t* to) GRAFT_INLINE_LAMBDA {
      const auto level = [&](int i) GRAFT_INLINE_LAMBDA {
        return NearestLevel(hn::Min(x[std::min(i, kVectors - 1)], highest));
      };
      const auto shorts = [&](int i) GRAFT_INLINE_LAMBDA {
        return hn::SaturatedAdd(
            hn::ReorderDemote2To(kI16, level(i), level(i + 1)), zero_point);
      };
      const auto bytes = InBlockOrder</*kUndo=*/true>(
          hn::Xor(hn::Max(hn::ReorderDemote2To(kBytes, shorts(0),
                                               shorts(kVectors > 2 ? 2 : 0)),
                          lowest),
                  flip));
      const hn::CappedTag<uint8_t, (kVectors == 3 ? 4 : kVectors) * kLanes> d;
      StoreFirst(hn::ResizeBitCast(d, bytes), d, to, count);
    });
  }

  HWY_INLINE void StoreFloats() const {
    const int64_t last = Count(kVectors - 1, 1);
    if (finisher.output_.element == Element::kFloat) {
      ForEachRow<float>(finisher.output_,
                        [&](Floats* x, float* to) GRAFT_INLINE_LAMBDA {
                          Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
                            StoreFirst(x[i], kF32, to + i * kLanes,
                                       i + 1 < kVectors ? kLanes : last);
                          });
                        });
      return;
    }
    ForEachRow<hwy::bfloat16_t>(
        finisher.output_,
        [&](Floats* x, hwy::bfloat16_t* to) GRAFT_INLINE_LAMBDA {
          Unrolled<kVectors / 2>([&](int i) GRAFT_INLINE_LAMBDA {
            StoreFirst(ToBfloat16(x[2 * i], x[2 * i + 1]), kHalves,
                       to + 2 * i * kLanes,
                       kLanes + (2 * i + 2 < kVectors ? kLanes : last));
          });
          if constexpr (kVectors % 2 == 1) {
            StoreFirst(ToBfloat16(x[kVectors - 1]), kBf16,
                       to + (kVectors - 1) * kLanes, last);
          }
        });
  }

  // How many columns there are in so many `vectors` from the `first` on.
  HWY_INLINE int64_t Count(int first, int vectors) const {
    return kPartial && first + vectors == kVectors
               ? finisher.columns_ - first * kLanes
               : vectors * kLanes;
  }

  template <typename T, typename Rows, typename Visit>
  HWY_INLINE void ForEachRow(const Rows& rows, const Visit& visit) const {
    const int64_t step = rows.stride * row_step;
    T* data = static_cast<T*>(rows.data) + row * rows.stride;
    Unrolled<kRows>([&](int i) GRAFT_INLINE_LAMBDA {
      if (i > 0) Skip(data, step);
      visit(values + i * kVectors, data);
    });
  }

  template <typename T, typename Read>
  HWY_INLINE void Add(const Read& read) const {
    const Floats gain = hn::Set(kF32, finisher.residual_gain_);
    ForEachRow<const T>(
        finisher.residual_, [&](Floats* x, const T* from) GRAFT_INLINE_LAMBDA {
          Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
            x[i] = hn::MulAdd(read(from + i * kLanes, Count(i, 1)), gain, x[i]);
          });
        });
  }

  const Finisher& finisher;
  Floats (&values)[kRows * kVectors];
  int64_t row;
  int64_t row_step;  // 0 if every row of the patch is the same one.
};

}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // GRAFT_RUNTIME_KERNELS_FINISH_INL_H_
