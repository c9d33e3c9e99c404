#include "graft/runtime/kernels/layer_norm.h"

#include <cmath>
#include <cstdint>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/layer_norm.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// The variance is taken about the mean, in a pass of its own, so that a large
// mean cancels nothing. Between passes the row waits in the output.
void NormalizeRows(const LayerNorm& norm, Range rows) {
  const int64_t columns = norm.columns;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t start = row * columns;
    float* to = norm.output + start;

    Floats total = hn::Zero(kF32);
    ForEachVector(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      Floats x = LoadFirst(kF32, norm.input + start + i, size);
      if (norm.residual != nullptr) {
        x = hn::Add(x, LoadFirst(kF32, norm.residual + start + i, size));
      }
      StoreFirst(x, kF32, to + i, size);
      total = hn::Add(total, x);
    });
    const Floats mean = hn::Set(kF32, hn::ReduceSum(kF32, total) / columns);

    Floats squares = hn::Zero(kF32);
    ForEachVector(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      Floats x = hn::Sub(LoadFirst(kF32, to + i, size), mean);
      if (size < kLanes) x = hn::IfThenElseZero(hn::FirstN(kF32, size), x);
      squares = hn::MulAdd(x, x, squares);
    });
    const float variance = hn::ReduceSum(kF32, squares) / columns;
    const Floats gain = hn::Set(kF32, 1 / std::sqrt(variance + norm.epsilon));

    ForEachVector(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      Floats x = hn::Mul(hn::Sub(LoadFirst(kF32, to + i, size), mean), gain);
      if (norm.weight != nullptr) {
        x = hn::Mul(x, LoadFirst(kF32, norm.weight + i, size));
      }
      if (norm.bias != nullptr) {
        x = hn::Add(x, LoadFirst(kF32, norm.bias + i, size));
      }
      StoreFirst(x, kF32, to + i, size);
    });
  }
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(NormalizeRows);

void Normalize(const LayerNorm& norm) {
  ParallelForRows(norm.rows, norm.columns, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(NormalizeRows)(norm, rows);
  });
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
