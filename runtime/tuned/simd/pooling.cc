#include "graft/runtime/tuned/simd/pooling.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/pooling.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/dot_products-inl.h"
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

constexpr int64_t kLongestRun = 16;

// The inputs of one output pixel. Distances count elements.
struct Box {
  int64_t first = 0;
  int64_t counts[3] = {};
  int64_t steps[3] = {};
  float divisor = 1;
};

// Each of these reduces runs of a window's vectors, and then the runs.
struct Maximum {
  HWY_INLINE Maximum()
      : largest(hn::Set(kF32, -std::numeric_limits<float>::infinity())) {}
  HWY_INLINE void Take(Floats x) {
    largest =
        hn::IfThenElse(hn::Or(hn::Gt(x, largest), hn::IsNaN(x)), x, largest);
  }
  HWY_INLINE void EndRun() {}
  HWY_INLINE Floats Result(float /*divisor*/) const { return largest; }

  Floats largest;
};

// In a large window, what the addition of one run rounds away starts the next.
template <bool kLarge>
struct Average {
  HWY_INLINE Average() : run(hn::Zero(kF32)), total(run) {}
  HWY_INLINE void Take(Floats x) { run = hn::Add(run, x); }
  HWY_INLINE void EndRun() {
    const Floats sum = hn::Add(total, run);
    run = kLarge ? hn::IfThenElseZero(hn::IsFinite(sum),
                                      hn::Sub(run, hn::Sub(sum, total)))
                 : hn::Zero(kF32);
    total = sum;
  }
  HWY_INLINE Floats Result(float divisor) const {
    return hn::Div(total, hn::Set(kF32, divisor));
  }

  Floats run;
  Floats total;
};

// For a maximum between 8-bit formats of one meaning, which needs no rounding.
struct LargestByte {
  using Bytes = hn::Vec<decltype(simd::kBytes)>;

  HWY_INLINE LargestByte() : largest(hn::Zero(simd::kBytes)) {}
  HWY_INLINE void Take(Bytes x) { largest = hn::Max(largest, x); }
  HWY_INLINE void EndRun() {}
  HWY_INLINE Bytes Result(float /*divisor*/) const { return largest; }

  Bytes largest;
};

// Pools `kVectors` vectors of `count` channels each.
template <typename Reduce, int kVectors, typename Read, typename Write>
HWY_INLINE void PoolChannels(const Box& box, int64_t channel, int64_t count,
                             const Read& read, const Write& write) {
  Reduce reduce[kVectors];
  for (int64_t z = 0; z < box.counts[0]; ++z) {
    for (int64_t y = 0; y < box.counts[1]; ++y) {
      int64_t at = box.first + z * box.steps[0] + y * box.steps[1] + channel;
      for (int64_t left = box.counts[2]; left > 0; left -= kLongestRun) {
        for (int64_t x = std::min(left, kLongestRun); x > 0; --x) {
          simd::Unrolled<kVectors>([&](int v) GRAFT_INLINE_LAMBDA {
            reduce[v].Take(read(at + v * count, count));
          });
          at += box.steps[2];
        }
        simd::Unrolled<kVectors>(
            [&](int v) GRAFT_INLINE_LAMBDA { reduce[v].EndRun(); });
      }
    }
  }
  simd::Unrolled<kVectors>([&](int v) GRAFT_INLINE_LAMBDA {
    write(reduce[v].Result(box.divisor), channel + v * count, count);
  });
}

// The box of a line of outputs, but for what differs along it.
Box LineOf(const PoolingKernel& kernel, int64_t line) {
  const Dims& strides = kernel.input.geometry.strides;
  Box box;
  box.steps[2] = kernel.windows.dilations[2] * strides[4];
  for (int axis = 1; axis >= 0; --axis) {
    const std::vector<Window>& windows = kernel.windows.windows[axis];
    const Window& window = windows[line % std::ssize(windows)];
    line /= std::ssize(windows);
    box.first += window.first * strides[2 + axis];
    box.counts[axis] = window.count;
    box.steps[axis] = kernel.windows.dilations[axis] * strides[2 + axis];
    box.divisor *= static_cast<float>(window.divisor);
  }
  box.first += line * strides[0];
  return box;
}

// The part of a pooling that one task does.
struct Block {
  const PoolingKernel& kernel;
  const void* from;
  void* to;
  kernels::Range pixels;
  kernels::Range channels;
};

// Both functions are given an index into the whole tensor, and at most kStep
// channels.
template <typename Reduce, int64_t kStep, typename Read, typename Write>
HWY_NOINLINE void PoolPixels(const Block& block, const Read& read,
                             const Write& write) {
  const PoolingKernel& kernel = block.kernel;
  const int64_t end = block.channels.end;
  const std::vector<Window>& across = kernel.windows.windows[2];
  const int64_t pixel_stride = kernel.input.geometry.strides[4];
  Box line;
  size_t x = across.size();
  for (int64_t pixel = block.pixels.begin; pixel < block.pixels.end;
       ++pixel, ++x) {
    if (x == across.size()) {
      x = pixel % across.size();
      line = LineOf(kernel, pixel / std::ssize(across));
    }
    Box box = line;
    box.first += across[x].first * pixel_stride;
    box.counts[2] = across[x].count;
    box.divisor *= static_cast<float>(across[x].divisor);
    const int64_t row = pixel * kernel.output.geometry.strides[0];
    const auto write_row =
        [&](auto values, int64_t channel, int64_t count)
            GRAFT_INLINE_LAMBDA { write(values, row + channel, count); };
    int64_t channel = block.channels.begin;
    for (; channel + 4 * kStep <= end; channel += 4 * kStep) {
      PoolChannels<Reduce, 4>(box, channel, kStep, read, write_row);
    }
    for (; channel < end; channel += kStep) {
      PoolChannels<Reduce, 1>(box, channel, std::min(kStep, end - channel),
                              read, write_row);
    }
  }
}

// `read` gives floats that are still to be multiplied by `step`.
template <typename Read>
HWY_INLINE void PoolFloats(const Block& block, float step, const Read& read) {
  const Format& output = block.kernel.output;
  const auto write = [to = block.to, element = output.element, step,
                      quantize = simd::Quantizer(
                          output.quantization, output.quantization.zero_point)](
                         Floats x, int64_t at,
                         int64_t count) GRAFT_INLINE_LAMBDA {
    x = hn::Mul(x, hn::Set(kF32, step));
    if (element == kernels::Element::kFloat) {
      simd::StoreFirst(x, kF32, static_cast<float*>(to) + at, count);
    } else if (element == kernels::Element::kBfloat16) {
      simd::StoreFirst(simd::ToBfloat16(x), simd::kBf16,
                       static_cast<hwy::bfloat16_t*>(to) + at, count);
    } else {
      simd::StoreFirst(simd::LowBytes(quantize(x)), simd::kU8,
                       static_cast<uint8_t*>(to) + at, count);
    }
  };
  const Box box = LineOf(block.kernel, 0);
  const int64_t runs =
      box.counts[0] * box.counts[1] *
      kernels::CeilDiv(block.kernel.windows.windows[2].front().count,
                       kLongestRun);
  if (block.kernel.windows.maximum) {
    PoolPixels<Maximum, kLanes>(block, read, write);
  } else if (runs > kLongestRun) {
    PoolPixels<Average<true>, kLanes>(block, read, write);
  } else {
    PoolPixels<Average<false>, kLanes>(block, read, write);
  }
}

template <typename T>
void PoolNumbers(const Block& block) {
  PoolFloats(
      block, 1,
      [from = static_cast<const T*>(block.from)](int64_t at, int64_t count)
          GRAFT_INLINE_LAMBDA { return simd::LoadAsFloats(from + at, count); });
}

void PoolBytes(const Block& block) {
  const Format& input = block.kernel.input;
  const Format& output = block.kernel.output;
  const auto* from = static_cast<const uint8_t*>(block.from);
  const kernels::Quantization& q = output.quantization;
  if (!block.kernel.windows.maximum || input.element != output.element ||
      input.quantization.scale != q.scale ||
      input.quantization.zero_point != q.zero_point || q.max - q.min != 255) {
    const simd::LevelReader levels(input.element, input.quantization);
    return PoolFloats(block, input.quantization.step(),
                      [=](int64_t at, int64_t count) GRAFT_INLINE_LAMBDA {
                        return hn::ConvertTo(kF32, levels(from + at, count));
                      });
  }
  const auto flip = hn::Set(simd::kBytes, kernels::TopBitOf(input.element));
  PoolPixels<LargestByte, hn::MaxLanes(simd::kBytes)>(
      block,
      [=](int64_t at, int64_t count) GRAFT_INLINE_LAMBDA {
        return hn::Xor(simd::LoadFirst(simd::kBytes, from + at, count), flip);
      },
      [=, to = static_cast<uint8_t*>(block.to)](
          auto bytes, int64_t at, int64_t count) GRAFT_INLINE_LAMBDA {
        simd::StoreFirst(hn::Xor(bytes, flip), simd::kBytes, to + at, count);
      });
}

void PoolBlock(const PoolingKernel& kernel, const void* from, void* to,
               kernels::Range pixels, kernels::Range channels) {
  const auto pool = kernels::IsInteger(kernel.input.element) ? PoolBytes
                    : kernel.input.is_float() ? PoolNumbers<float>
                                              : PoolNumbers<hwy::bfloat16_t>;
  pool({kernel, from, to, pixels, channels});
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(PoolBlock);

void PoolingKernel::Run(const void* from, void* to) const {
  constexpr int64_t kChannelsPerTask = 64;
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
