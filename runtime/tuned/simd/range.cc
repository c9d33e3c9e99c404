#include "graft/runtime/tuned/simd/range.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/range.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::tuned::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace simd = kernels::HWY_NAMESPACE;

// The least and the greatest of zero and `values`. The first is NaN if any is.
std::array<float, 2> Extremes(const float* values, int64_t count) {
  simd::Floats low = hn::Zero(simd::kF32);
  simd::Floats high = low;
  auto is_nan = hn::IsNaN(low);
  simd::ForEachVector(count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    const simd::Floats x = simd::LoadFirst(simd::kF32, values + i, size);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    is_nan = hn::Or(is_nan, hn::IsNaN(x));
  });
  return {hn::AllFalse(simd::kF32, is_nan)
              ? hn::ReduceMin(simd::kF32, low)
              : std::numeric_limits<float>::quiet_NaN(),
          hn::ReduceMax(simd::kF32, high)};
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(Extremes);

kernels::Quantization ChooseQuantization(const float* values, int64_t count,
                                         int32_t min, int32_t max,
                                         float smallest_scale) {
  constexpr int64_t kMaxParts = 16;
  constexpr int64_t kSmallestPart = 8192;
  const kernels::Partition parts(count, kMaxParts, kSmallestPart);
  std::array<std::array<float, 2>, kMaxParts> extremes = {};
  kernels::ParallelFor(parts.size(), [&](int64_t part) {
    extremes[part] = HWY_DYNAMIC_DISPATCH(Extremes)(values + parts[part].begin,
                                                    parts[part].size());
  });
  float low = 0;
  float high = 0;
  for (const auto& [least, greatest] : extremes) {
    if (std::isnan(least)) return {least, min, min, max};
    low = std::min(low, least);
    high = std::max(high, greatest);
  }
  const auto steps = static_cast<float>(max - min);
  const float scale = std::max((high - low) / steps, smallest_scale);
  // An infinite range makes this NaN, which fmin passes over.
  const float below_zero = std::fmin(std::nearbyint(-low / scale), steps);
  return {scale, min + static_cast<int32_t>(below_zero), min, max};
}

}  // namespace graft::tuned
#endif  // HWY_ONCE
