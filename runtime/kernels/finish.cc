#include "graft/runtime/kernels/finish.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/finish.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/activation-inl.h"
#include "graft/runtime/kernels/finish-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {

template <int kRows, int kVectors, typename Finish>
HWY_INLINE void Finisher::ForEachPatch(const Word* sums, int64_t stride,
                                       Range rows, const Finish& finish) const {
  const int64_t last = columns_ - (kVectors - 1) * kLanes;
  for (int64_t row = rows.begin; row < rows.end;) {
    // Each of the last few rows fills a patch alone.
    const int64_t step = row + kRows <= rows.end ? 1 : 0;
    Floats values[kRows * kVectors];
    Unrolled<kRows * kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
      values[i] = LoadFirst(
          kF32, sums + i / kVectors * step * stride + i % kVectors * kLanes,
          i % kVectors + 1 < kVectors ? kLanes : last);
    });
    finish(values, row, step);
    const int64_t done = step == 1 ? kRows : 1;
    row += done;
    sums += done * stride;
  }
}

template <bool kInteger, int kVectors>
void Finisher::FinishRowsSimply(const Finisher& finisher, const Word* sums,
                                int64_t stride, Range rows) {
  constexpr int kRows = kVectors > 2 ? 1 : 2;
  // Unlike the original, a copy cannot be changed by the stores.
  const Finisher copy = finisher;
  copy.ForEachPatch<kRows, kVectors>(
      sums, stride, rows,
      [&](auto& values, int64_t row, int64_t step) GRAFT_INLINE_LAMBDA {
        copy.FinishInRegisters<kInteger, kRows, kVectors>(values, row, step);
      });
}

template <int kVectors, typename Activate>
void Finisher::FinishRowsWith(const Finisher& finisher, const Word* sums,
                              int64_t stride, Range rows) {
  constexpr int kRows = kVectors > 2 ? 1 : 2;
  const Activate activate(finisher.activation_);
  finisher.ForEachPatch<kRows, kVectors>(
      sums, stride, rows,
      [&](auto& values, int64_t row, int64_t step) GRAFT_INLINE_LAMBDA {
        const Patch<kRows, kVectors, true> patch{finisher, values, row, step};
        if (finisher.integer_) {
          patch.template ScaleAndShift<true>();
        } else {
          patch.template ScaleAndShift<false>();
        }
        patch.AddResidual();
        patch.Map(activate);
        patch.Amplify();
        if (IsInteger(finisher.output_.element)) {
          patch.StoreBytes();
        } else {
          patch.StoreFloats();
        }
      });
}

Finisher::Finisher(const Finishing& finishing, Range columns)
    : residual_levels_(finishing.epilogue.residual.element,
                       finishing.epilogue.residual.quantization),
      residual_(finishing.epilogue.residual),
      output_(finishing.epilogue.output),
      activation_(finishing.epilogue.activation),
      residual_gain_(finishing.residual_gain),
      columns_(columns.size()),
      integer_(finishing.scales != nullptr) {
  static_assert(kFinishedVectors * kLanes <= kSpareColumns);
  const float* gains = finishing.epilogue.gains;
  Unrolled<kFinishedVectors>([&](int i) GRAFT_INLINE_LAMBDA {
    const auto load = [&](const float* all, float gain) GRAFT_INLINE_LAMBDA {
      return hn::Mul(hn::LoadU(kF32, all + columns.begin + i * kLanes),
                     hn::Set(kF32, gain));
    };
    bias_[i] = load(finishing.bias, finishing.bias_gain);
    scales_[i] =
        integer_ ? load(finishing.scales, finishing.scales_gain) : bias_[i];
    gains_[i] = gains == nullptr ? hn::Set(kF32, finishing.output_gain)
                                 : load(gains, finishing.output_gain);
  });
  if (residual_.data != nullptr) {
    residual_.data = static_cast<const char*>(residual_.data) +
                     columns.begin * SizeOf(residual_.element);
  }
  output_.data = static_cast<char*>(output_.data) +
                 columns.begin * SizeOf(output_.element);

  const Quantization& q = output_.quantization;
  const int32_t flip = TopBitOf(output_.element);
  highest_level_ = hn::Set(kF32, static_cast<float>(q.max - q.zero_point));
  zero_point_ = hn::Set(kI16, static_cast<int16_t>(q.zero_point + flip));
  lowest_byte_ = hn::Set(kBytes, static_cast<uint8_t>(q.min + flip));
  flip_ = hn::Set(kBytes, static_cast<uint8_t>(flip));

  const bool needs_rounding_step =
      IsInteger(output_.element) && (!integer_ || finishing.output_gain != 1);
  suits_registers_ = activation_.kind == Activation::Kind::kClamp &&
                     !needs_rounding_step && gains == nullptr &&
                     (kHasMasks || columns_ % kLanes == 0);
  using Choice = decltype(finish_rows_)[kFinishedVectors];
  const int64_t choice = (columns_ - 1) / kLanes;
  if (suits_registers_) {
    static constexpr Choice kOfFloats = {
        FinishRowsSimply<false, 1>, FinishRowsSimply<false, 2>,
        FinishRowsSimply<false, 3>, FinishRowsSimply<false, 4>};
    static constexpr Choice kOfIntegers = {
        FinishRowsSimply<true, 1>, FinishRowsSimply<true, 2>,
        FinishRowsSimply<true, 3>, FinishRowsSimply<true, 4>};
    finish_rows_ = (integer_ ? kOfIntegers : kOfFloats)[choice];
    return;
  }
  WithActivation(
      activation_, [&]<typename Activate>(const Activate&) GRAFT_INLINE_LAMBDA {
        static constexpr Choice kOfAny = {
            FinishRowsWith<1, Activate>, FinishRowsWith<2, Activate>,
            FinishRowsWith<3, Activate>, FinishRowsWith<4, Activate>};
        finish_rows_ = kOfAny[choice];
      });
}

namespace {

void WithFinishers(const Finishing& finishing, Range columns,
                   absl::FunctionRef<void(FinishRows)> use) {
  constexpr int64_t kStep = kFinishedVectors * kLanes;
  absl::InlinedVector<Finisher, CeilDiv(kMostFinishedColumns, kStep)> finishers;
  for (int64_t i = columns.begin; i < columns.end; i += kStep) {
    finishers.emplace_back(finishing,
                           Range{i, std::min(i + kStep, columns.end)});
  }
  use([&](const Word* sums, int64_t stride, Range rows) {
    for (size_t i = 0; i < finishers.size(); ++i) {
      finishers[i].FinishRows(sums + i * kStep, stride, rows);
    }
  });
}

bool AllFinite(const float* values, int64_t count) {
  // x - x is 0 for a number, and NaN for anything else.
  Floats bits = hn::Zero(kF32);
  ForEachVector(count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    const Floats x = LoadFirst(kF32, values + i, size);
    bits = hn::Or(bits, hn::Sub(x, x));
  });
  return hn::AllFalse(kF32, hn::IsNaN(bits));
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(AllFinite);
HWY_EXPORT(WithFinishers);

Finishing Finishing::OfFloats(const float* bias, const Epilogue& epilogue) {
  Finishing finishing{.bias = bias, .epilogue = epilogue};
  if (IsInteger(epilogue.residual.element)) {
    finishing.residual_gain = epilogue.residual.quantization.step();
  }
  if (IsInteger(epilogue.output.element)) {
    finishing.output_gain = epilogue.output.quantization.inverse();
  }
  return finishing;
}

Finishing Finishing::OfIntegers(const float* scales, float input_step,
                                const float* bias, const Epilogue& epilogue) {
  // Above this, a term might overflow where the sum of them all does not.
  constexpr float kLargestGain = 1e12F;
  Finishing finishing = OfFloats(bias, epilogue);
  finishing.scales = scales;
  finishing.scales_gain = input_step;
  const float gain = finishing.output_gain;
  const Activation& clamp = epilogue.activation;
  if (!IsInteger(epilogue.output.element) || gain > kLargestGain ||
      clamp.kind != Activation::Kind::kClamp || epilogue.gains != nullptr) {
    return finishing;
  }
  // Rounding keeps order, so a clamp before it is a narrower range after it.
  // Then nothing needs the values but in steps of the output.
  Quantization& q = finishing.epilogue.output.quantization;
  const auto level = [&, whole = q](float x) {
    return static_cast<int32_t>(std::clamp<float>(
        std::nearbyint(x * gain) + whole.zero_point, whole.min, whole.max));
  };
  q.max = level(clamp.max);
  q.min = std::min(level(clamp.min), q.max);
  finishing.epilogue.activation = {};
  finishing.scales_gain *= gain;
  finishing.bias_gain *= gain;
  finishing.residual_gain *= gain;
  finishing.output_gain = 1;
  return finishing;
}

bool AreFinite(const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(AllFinite)(values, count);
}

void FinishAll(const Finishing& finishing, const Word* sums, int64_t rows,
               int64_t columns) {
  const Partition blocks(columns, CeilDiv(columns, kMostFinishedColumns),
                         kWordsPerCacheLine);
  ParallelForRows(rows, columns, [&](Range some) {
    for (int64_t i = 0; i < blocks.size(); ++i) {
      WithFinishRows(finishing, blocks[i], [&](FinishRows finish) {
        finish(sums + some.begin * columns + blocks[i].begin, columns, some);
      });
    }
  });
}

void WithFinishRows(const Finishing& finishing, Range columns,
                    absl::FunctionRef<void(FinishRows)> use) {
  HWY_DYNAMIC_DISPATCH(WithFinishers)(finishing, columns, use);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
