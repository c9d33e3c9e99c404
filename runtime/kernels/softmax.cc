#include "graft/runtime/kernels/softmax.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/softmax.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/activation-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

void SoftmaxOfRow(Softmax::Kind kind, const float* from, int64_t columns,
                  float* to) {
  const auto load = [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    const Floats x = LoadFirst(kF32, from + i, size);
    return size < kLanes ? hn::IfThenElse(hn::FirstN(kF32, size), x,
                                          hn::Set(kF32, kLowest))
                         : x;
  };
  Floats largest = hn::Set(kF32, kLowest);
  ForEachVector(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    largest = hn::Max(largest, load(i, size));
  });
  const float peak = hn::ReduceMax(kF32, largest);
  const Floats shift =
      hn::Set(kF32, kind == Softmax::Kind::kSafe && peak == kLowest ? 0 : peak);
  const bool logarithm = kind == Softmax::Kind::kLogarithm;
  const double sum =
      SumOver(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
        const Floats x = hn::Sub(load(i, size), shift);
        // As a square, it reaches down to the smallest floats.
        const Floats root = ExpOfNegative(hn::Mul(x, hn::Set(kF32, 0.5F)));
        const Floats weight = hn::Mul(root, root);
        StoreFirst(logarithm ? x : weight, kF32, to + i, size);
        return weight;
      });
  const Floats factor =
      hn::Set(kF32, logarithm || sum == 0 ? 1 : static_cast<float>(1 / sum));
  const Floats offset =
      hn::Set(kF32, logarithm ? static_cast<float>(-std::log(sum)) : 0);
  ForEachVector(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    StoreFirst(hn::MulAdd(LoadFirst(kF32, to + i, size), factor, offset), kF32,
               to + i, size);
  });
}

void SoftmaxOfRows(const Softmax& softmax, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    SoftmaxOfRow(softmax.kind, softmax.input + row * softmax.input_stride,
                 softmax.columns, softmax.output + row * softmax.output_stride);
  }
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(SoftmaxOfRows);

void ApplySoftmax(const Softmax& softmax) {
  ParallelForRows(softmax.rows, softmax.columns, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(SoftmaxOfRows)(softmax, rows);
  });
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
