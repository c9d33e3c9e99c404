#include "graft/runtime/tuned/simd/pooling.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/pooling.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/quantization-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::tuned::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace simd = kernels::HWY_NAMESPACE;
using simd::Floats;
using simd::kF32;
using simd::kLanes;

// The inputs of one output pixel. Distances count elements.
struct Box {
  int64_t first = 0;
  int64_t counts[3] = {};
  int64_t steps[3] = {};
  float divisor = 1;
};

template <bool kMaximum>
HWY_INLINE Floats Combine(Floats so_far, Floats x) {
  if constexpr (kMaximum) {
    return hn::IfThenElse(hn::Or(hn::Gt(x, so_far), hn::IsNaN(x)), x, so_far);
  } else {
    return hn::Add(so_far, x);
  }
}

// Pools `kVectors` vectors of `count` channels each.
template <bool kMaximum, int kVectors, typename Read, typename Write>
HWY_INLINE void PoolChannels(const Box& box, int64_t channel, int64_t count,
                             const Read& read, const Write& write) {
  const Floats neutral =
      hn::Set(kF32, kMaximum ? -std::numeric_limits<float>::infinity() : 0);
  Floats total[kVectors];
  std::fill_n(total, kVectors, neutral);
  for (int64_t z = 0; z < box.counts[0]; ++z) {
    for (int64_t y = 0; y < box.counts[1]; ++y) {
      // A sum for each row keeps the rounding of a large average small.
      Floats row[kVectors];
      int64_t at = box.first + z * box.steps[0] + y * box.steps[1] + channel;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) row[v] = kMaximum ? total[v] : neutral;
      for (int64_t x = 0; x < box.counts[2]; ++x, at += box.steps[2]) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          row[v] = Combine<kMaximum>(row[v], read(at + v * kLanes, count));
        }
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        total[v] = kMaximum ? row[v] : hn::Add(total[v], row[v]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    write(kMaximum ? total[v] : hn::Div(total[v], hn::Set(kF32, box.divisor)),
          channel + v * kLanes, count);
  }
}

Box BoxOf(const PoolingKernel& kernel, int64_t pixel) {
  const Dims& strides = kernel.input.geometry.strides;
  Box box;
  for (int axis = 2; axis >= 0; --axis) {
    const std::vector<Window>& windows = kernel.windows.windows[axis];
    const Window& window = windows[pixel % std::ssize(windows)];
    pixel /= std::ssize(windows);
    box.first += window.first * strides[2 + axis];
    box.counts[axis] = window.count;
    box.steps[axis] = kernel.windows.dilations[axis] * strides[2 + axis];
    box.divisor *= static_cast<float>(window.divisor);
  }
  box.first += pixel * strides[0];
  return box;
}

template <bool kMaximum, typename Read>
HWY_NOINLINE void PoolPixels(const PoolingKernel& kernel, const Read& read,
                             void* to, kernels::Range pixels,
                             kernels::Range channels) {
  const Format& output = kernel.output;
  const bool to_floats = output.is_float();
  const Floats scale = hn::Set(
      kF32, kernel.input.is_float() ? 1 : kernel.input.quantization.scale);
  const simd::Quantizer quantize(output.quantization,
                                 output.quantization.zero_point);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const Box box = BoxOf(kernel, pixel);
    const int64_t row = pixel * output.geometry.strides[0];
    const auto write = [&](Floats x, int64_t channel,
                           int64_t count) GRAFT_INLINE_LAMBDA {
      x = hn::Mul(x, scale);
      if (to_floats) {
        simd::StoreFirst(x, kF32, static_cast<float*>(to) + row + channel,
                         count);
        return;
      }
      const hn::RebindToUnsigned<simd::FloatTag> words;
      simd::StoreFirst(
          hn::TruncateTo(simd::kU8, hn::BitCast(words, quantize(x))), simd::kU8,
          static_cast<uint8_t*>(to) + row + channel, count);
    };
    int64_t channel = channels.begin;
    for (; channel + 4 * kLanes <= channels.end; channel += 4 * kLanes) {
      PoolChannels<kMaximum, 4>(box, channel, kLanes, read, write);
    }
    for (; channel < channels.end; channel += kLanes) {
      PoolChannels<kMaximum, 1>(
          box, channel, std::min(kLanes, channels.end - channel), read, write);
    }
  }
}

void PoolBlock(const PoolingKernel& kernel, const void* from, void* to,
               kernels::Range pixels, kernels::Range channels) {
  const auto pool = [&](const auto& read) GRAFT_INLINE_LAMBDA {
    if (kernel.windows.maximum) {
      PoolPixels<true>(kernel, read, to, pixels, channels);
    } else {
      PoolPixels<false>(kernel, read, to, pixels, channels);
    }
  };
  if (kernel.input.is_float()) {
    return pool([from](int64_t at, int64_t count) GRAFT_INLINE_LAMBDA {
      return simd::LoadFirst(kF32, static_cast<const float*>(from) + at, count);
    });
  }
  const simd::LevelReader levels(kernel.input.element,
                                 kernel.input.quantization);
  pool([from, levels](int64_t at, int64_t count) GRAFT_INLINE_LAMBDA {
    return hn::ConvertTo(kF32,
                         levels(static_cast<const uint8_t*>(from) + at, count));
  });
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(PoolBlock);

void PoolingKernel::Run(const void* from, void* to) const {
  constexpr int64_t kChannelsPerTask = 32;
  const int64_t pixels = output.geometry.sizes[0];
  const int64_t channels = output.geometry.sizes[1];
  // With few pixels, as in a global pooling, threads share the channels.
  const kernels::Partition parts(
      channels, kernels::CeilDiv(kernels::ThreadCount(), pixels),
      kChannelsPerTask);
  kernels::ParallelForRows(
      parts.size() * pixels,
      kernels::CeilDiv(input.geometry.count(), parts.size() * pixels),
      [&](kernels::Range tasks) {
        for (int64_t task = tasks.begin; task < tasks.end;) {
          const int64_t pixel = task % pixels;
          const int64_t count = std::min(pixels - pixel, tasks.end - task);
          HWY_DYNAMIC_DISPATCH(PoolBlock)
          (*this, from, to, {pixel, pixel + count}, parts[task / pixels]);
          task += count;
        }
      });
}

}  // namespace graft::tuned
#endif  // HWY_ONCE
