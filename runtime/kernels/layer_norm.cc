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

// A float cannot hold the mean closely enough for a row that hardly varies. So
// each number is taken as its distance from a rough mean, which is exact there,
// and the mean of the distances is subtracted in turn.
void NormalizeRows(const LayerNorm& norm, Range rows) {
  const int64_t columns = norm.columns;
  const auto mean_of = [&](const auto& term) GRAFT_INLINE_LAMBDA {
    return SumOver(columns, term) / static_cast<double>(columns);
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* from = norm.input + row * columns;
    float* to = norm.output + row * columns;
    const auto load = [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      return LoadFirst(kF32, from + i, size);
    };
    const auto less = [](Floats x, Floats mean,
                         int64_t size) GRAFT_INLINE_LAMBDA {
      x = hn::Sub(x, mean);
      return size < kLanes ? hn::IfThenElseZero(hn::FirstN(kF32, size), x) : x;
    };
    const auto center_of = [&](const auto& term) GRAFT_INLINE_LAMBDA {
      return hn::Set(
          kF32, norm.subtracts_mean ? static_cast<float>(mean_of(term)) : 0);
    };
    const Floats rough = center_of(load);
    const auto distance = [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      return less(load(i, size), rough, size);
    };
    const Floats rest = center_of(distance);
    const auto centered = [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      return less(distance(i, size), rest, size);
    };
    const double variance =
        mean_of([&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
          return hn::Mul(centered(i, size), centered(i, size));
        });
    const Floats gain = hn::Set(
        kF32, static_cast<float>(1 / std::sqrt(variance + norm.epsilon)));

    ForEachVector(columns, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      Floats x = hn::Mul(centered(i, size), gain);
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
