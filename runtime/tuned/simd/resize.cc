#include "graft/runtime/tuned/simd/resize.h"

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/resize.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::tuned::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace simd = kernels::HWY_NAMESPACE;
using simd::Floats;
using simd::kF32;

// The weighted sum of the pixels that `taps` pick, `stride` apart.
HWY_INLINE void Blend(const ResizeKernel::Taps& taps, const float* from,
                      int64_t stride, int64_t channels, float* to) {
  simd::ForEachVector(channels, [&](int64_t i,
                                    int64_t size) GRAFT_INLINE_LAMBDA {
    Floats sum = hn::Zero(kF32);
    for (int tap = 0; tap < taps.count; ++tap) {
      sum = hn::MulAdd(
          hn::Set(kF32, taps.weights[tap]),
          simd::LoadFirst(kF32, from + taps.indices[tap] * stride + i, size),
          sum);
    }
    simd::StoreFirst(sum, kF32, to + i, size);
  });
}

void ResizeRow(const ResizeKernel& kernel, const float* from, int64_t row,
               float* to) {
  const Geometry& input = kernel.input;
  const int64_t channels = input.sizes[1];
  const int64_t height = std::ssize(kernel.down);
  from += row / height * input.strides[0];
  float* line =
      kernels::Scratch(kernels::ScratchUse::kInput, input.sizes[3] * channels);
  for (int64_t x = 0; x < input.sizes[3]; ++x) {
    Blend(kernel.down[row % height], from + x * input.strides[3],
          input.strides[2], channels, line + x * channels);
  }
  to += row * std::ssize(kernel.across) * kernel.output_stride;
  for (const ResizeKernel::Taps& taps : kernel.across) {
    Blend(taps, line, channels, channels, to);
    to += kernel.output_stride;
  }
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(ResizeRow);

void ResizeKernel::Run(const float* from, float* to) const {
  kernels::ParallelForRows(
      input.sizes[0] * std::ssize(down), input.sizes[1] * std::ssize(across),
      [&](kernels::Range rows) {
        for (int64_t i = rows.begin; i < rows.end; ++i) {
          HWY_DYNAMIC_DISPATCH(ResizeRow)(*this, from, i, to);
        }
      });
}

}  // namespace graft::tuned
#endif  // HWY_ONCE
