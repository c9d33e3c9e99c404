#include "graft/runtime/kernels/depthwise_row.h"

#include <algorithm>
#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/depthwise_row.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Adds one row of taps to kPixels neighbouring outputs, for a vector of
// channels. Where kSize and kStride are not 0 they are those of an undilated
// slide, and each input is loaded only once.
template <int kPixels, int kSize, int kStride>
HWY_INLINE void AddTaps(const Slide& across, const Word* from, int64_t step,
                        const Word* weights, Floats (&sums)[kPixels]) {
  if constexpr (kSize == 0) {
    for (int64_t tap = 0; tap < across.size; ++tap) {
      const Floats weight = hn::Load(kF32, weights + tap * kLanes);
      const Word* pixel = from + tap * across.dilation * step;
#pragma GCC unroll 8
      for (Floats& sum : sums) {
        sum = hn::MulAdd(hn::Load(kF32, pixel), weight, sum);
        Skip(pixel, across.stride * step);
      }
    }
  } else {
#pragma GCC unroll 32
    for (int x = 0; x < (kPixels - 1) * kStride + kSize; ++x) {
      const Floats pixel = hn::Load(kF32, from);
      Skip(from, step);
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) {
        const int tap = x - i * kStride;
        if (tap < 0 || tap >= kSize) continue;
        sums[i] =
            hn::MulAdd(pixel, hn::Load(kF32, weights + tap * kLanes), sums[i]);
      }
    }
  }
}

template <int kPixels, int kSize = 0, int kStride = 0>
HWY_NOINLINE void SumPixels(const DepthwiseRow row) {
  const Slide across = row.filter.horizontal;
  const int64_t height = row.filter.vertical.size;
  for (int64_t next = 0; next < row.width; next += kPixels) {
    const int64_t x =
        std::min(next, row.width - kPixels);  // The last overlaps.
    const Word* weights = row.weights;
    for (int64_t channel = 0; channel < row.words; channel += kLanes) {
      const Floats initial = row.clamp != nullptr
                                 ? hn::LoadU(kF32, row.bias + channel)
                                 : hn::Zero(kF32);
      Floats sums[kPixels];
#pragma GCC unroll 8
      for (Floats& sum : sums) sum = initial;
      const int64_t first = x * across.stride * row.words + channel;
      for (int64_t y = 0; y < height; ++y, weights += across.size * kLanes) {
        AddTaps<kPixels, kSize, kStride>(across, row.inputs[y] + first,
                                         row.words, weights, sums);
      }
      if (row.clamp != nullptr) {
        const Floats min = hn::Set(kF32, row.clamp->min);
        const Floats max = hn::Set(kF32, row.clamp->max);
#pragma GCC unroll 8
        for (Floats& sum : sums) sum = ClampKeepingNan(sum, min, max);
      }
      if (row.integer) {
#pragma GCC unroll 8
        for (Floats& sum : sums) {
          sum = hn::BitCast(kF32, hn::ConvertInRangeTo(kI32, sum));
        }
      }
      Word* to = row.sums + x * row.sums_stride + channel;
#pragma GCC unroll 8
      for (const Floats& sum : sums) {
        hn::StoreU(sum, kF32, to);
        Skip(to, row.sums_stride);
      }
    }
  }
}

void SumRow(const DepthwiseRow& row) {
  constexpr int kPixels = 7;
  if (row.width < kPixels) return SumPixels<1>(row);
  const Slide& across = row.filter.horizontal;
  const auto is = [&](int64_t size, int64_t stride) {
    return across.size == size && across.stride == stride &&
           across.dilation == 1;
  };
  if (is(3, 1)) return SumPixels<kPixels, 3, 1>(row);
  if (is(3, 2)) return SumPixels<kPixels, 3, 2>(row);
  if (is(5, 1)) return SumPixels<kPixels, 5, 1>(row);
  if (is(5, 2)) return SumPixels<kPixels, 5, 2>(row);
  if (is(7, 1)) return SumPixels<kPixels, 7, 1>(row);
  SumPixels<kPixels>(row);
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(SumRow);

void Convolve(const DepthwiseRow& row) { HWY_DYNAMIC_DISPATCH(SumRow)(row); }

}  // namespace graft::kernels
#endif  // HWY_ONCE
