// Random layers, and LibTorch's answers for them.

#ifndef GRAFT_RUNTIME_KERNELS_CONVOLUTION_TEST_H_
#define GRAFT_RUNTIME_KERNELS_CONVOLUTION_TEST_H_

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/full.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/mish.h>
#include <ATen/ops/silu.h>

#include <cstdint>
#include <vector>

#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/kernel_test.h"
#include "graft/runtime/kernels/operands.h"
#include "gtest/gtest.h"

namespace graft::kernels {

using enum Algorithm;
using enum Activation::Kind;

inline constexpr Algorithm kAlgorithms[] = {kDirect, kDepthwise, kWinograd2,
                                            kWinograd4};
inline constexpr Slide kSame3{.size = 3, .pad_before = 1, .pad_after = 1};
inline constexpr Activation kActivations[] = {
    {},
    {kClamp, 0},
    {kClamp, 0, 6},
    {kGelu},
    {kGeluTanh},
    {kHardsigmoid},
    {kHardswish},
    {kSigmoid},
    {.kind = kLeakyRelu, .slope = 0.1F},
    {kSilu},
    {kTanh},
    {kMish},
    {.kind = kElu, .slope = 0.5F}};

inline at::Tensor Activate(const Activation& activation, const at::Tensor& x) {
  switch (activation.kind) {
    case kClamp:
      return x.clamp(activation.min, activation.max);
    case kElu:
      return at::elu(x, activation.slope);
    case kGelu:
      return at::gelu(x);
    case kGeluTanh:
      return at::gelu(x, "tanh");
    case kHardsigmoid:
      return at::hardsigmoid(x);
    case kHardswish:
      return at::hardswish(x);
    case kLeakyRelu:
      return at::leaky_relu(x, activation.slope);
    case kMish:
      return at::mish(x);
    case kSigmoid:
      return x.sigmoid();
    case kSilu:
      return at::silu(x);
    case kTanh:
      break;
  }
  return x.tanh();
}

inline Element ElementOf(const at::Tensor& tensor) {
  if (tensor.scalar_type() == at::kBFloat16) return Element::kBfloat16;
  if (tensor.is_floating_point()) return Element::kFloat;
  return tensor.is_signed() ? Element::kInt8 : Element::kUint8;
}

inline Images ImagesOf(const at::Tensor& nchw,
                       const Quantization& quantization = {}) {
  return {nchw.data_ptr(), nchw.size(0),   nchw.size(2),   nchw.size(3),
          nchw.stride(0),  nchw.stride(2), nchw.stride(3), nchw.stride(1),
          ElementOf(nchw), quantization};
}

inline at::Tensor ChannelsLast(const at::Tensor& nchw) {
  return nchw.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
}

inline at::Tensor Levels(const at::Tensor& x, const Quantization& q) {
  if (!x.is_floating_point()) return x.to(at::kDouble).sub(q.zero_point);
  return x.mul(q.inverse())
      .round()
      .clamp(q.min - q.zero_point, q.max - q.zero_point)
      .to(at::kDouble);
}

// LibTorch's answer in float64, as [pixels, channels].
inline at::Tensor Convolve(const Filter& filter, const at::Tensor& x,
                           const at::Tensor& weight) {
  const Slide& v = filter.vertical;
  const Slide& h = filter.horizontal;
  const at::Tensor padded = at::constant_pad_nd(
      x.to(at::kDouble),
      {h.pad_before, h.pad_after, v.pad_before, v.pad_after});
  return at::conv2d(padded, weight.to(at::kDouble), {}, {v.stride, h.stride},
                    at::IntArrayRef{0, 0}, {v.dilation, h.dilation},
                    filter.groups)
      .permute({0, 2, 3, 1})
      .reshape({-1, filter.out_channels});
}

inline at::Tensor RunToFloats(const Convolution& convolution,
                              const Images& input, at::IntArrayRef sizes,
                              const Activation& activation = {}) {
  at::Tensor output = at::full(sizes, 7.0F, at::kFloat);
  convolution.Run(input, {.output = {output.data_ptr(), sizes[1]},
                          .activation = activation});
  return output;
}

class ConvolutionFixture : public KernelTest {
 protected:
  struct Layer {
    Filter filter;
    std::vector<int64_t> input_sizes;
    std::vector<int64_t> weight_sizes;
  };

  static Layer LayerOf(const Filter& filter, int64_t batch, int64_t height,
                       int64_t width) {
    return {filter,
            {batch, filter.in_channels, height, width},
            {filter.out_channels, filter.in_channels / filter.groups,
             filter.vertical.size, filter.horizontal.size}};
  }

  Slide RandomSlide(Algorithm algorithm) {
    if (algorithm == kWinograd2 || algorithm == kWinograd4) {
      return {3, 1, 1, Between(0, 2), Between(0, 2)};
    }
    const int64_t pad = OneIn(2) ? 0 : 3;
    return {Between(1, 5), Between(1, 3), Between(1, 2), Between(0, pad),
            Between(0, pad)};
  }

  // Mostly small, with one size or another large enough to need several blocks.
  Layer RandomLayer(Algorithm algorithm) {
    const bool pointwise = algorithm == kDirect && OneIn(3);
    const bool deep = OneIn(4);
    const auto channels = [&](int64_t most) {
      return OneIn(3) ? 16 * Between(1, most / 16) : Between(1, most);
    };
    Filter filter{channels(deep ? (pointwise ? 900 : 200) : 40),
                  channels(deep ? 200 : 40)};
    if (algorithm == kDepthwise) {
      filter.groups = filter.out_channels = filter.in_channels;
    }
    if (!pointwise) {
      filter.vertical = RandomSlide(algorithm);
      filter.horizontal = RandomSlide(algorithm);
    }
    const int64_t room = deep ? 8 : 20;
    return LayerOf(filter, Between(1, 3),
                   filter.vertical.extent() + Between(0, room),
                   filter.horizontal.extent() + Between(0, room));
  }

  // A depthwise layer of a kind that has a sliding kernel.
  Layer SlidingLayer() {
    const int64_t channels = OneIn(3) ? 16 * Between(1, 9) : Between(2, 150);
    const int64_t size = OneIn(2) ? 3 : 5;
    const auto slide = [&] {
      return Slide{size, Between(1, 2), 1, Between(0, 3), Between(0, 3)};
    };
    return LayerOf({channels, channels, channels, slide(), slide()},
                   Between(1, 2), size + Between(0, 9),
                   size + Between(0, OneIn(8) ? 120 : 12));
  }

  // Contiguous, channels-last, or some channels of a wider tensor.
  at::Tensor InRandomLayout(const at::Tensor& x) {
    if (OneIn(4)) return x;
    if (OneIn(2)) return ChannelsLast(x);
    return ChannelsLast(at::constant_pad_nd(x, {0, 0, 0, 0, 1, 2}, 99))
        .narrow(1, 1, x.size(1));
  }

  // Floats or either 8-bit type, covering about [-2, 2].
  at::Tensor RandomValues(at::IntArrayRef sizes, bool floats, Quantization& q) {
    const int32_t least = OneIn(2) ? 0 : -128;
    q = {1.0F / 64, static_cast<int32_t>(least + Between(0, 255)), least,
         least + 255};
    if (floats) return Normal(sizes);
    return Integers(q.min, q.max, sizes, least == 0 ? at::kByte : at::kChar);
  }

  // Checks a random epilogue, given the sums that are expected before it.
  void ExpectEpilogue(const Convolution& convolution, const Images& input,
                      at::Tensor expected, double tolerance) {
    const int64_t columns = expected.size(1);
    const int64_t stride = columns + Between(0, 3);
    Epilogue epilogue;
    if (OneIn(2)) {
      epilogue.activation =
          kActivations[Between(0, std::size(kActivations) - 1)];
    }
    Quantization q;
    at::Tensor wide = RandomValues({expected.size(0), stride}, !OneIn(3), q);
    const bool halves =
        AvailableDotProducts().bfloat16 && wide.is_floating_point() && OneIn(3);
    if (halves) wide = wide.to(at::kBFloat16);
    const at::Tensor before = wide.clone();
    const at::Tensor output = wide.narrow(1, 0, columns);
    epilogue.output = {output.data_ptr(), stride, ElementOf(output), q};

    Quantization added_q = q;
    const at::Tensor added =
        OneIn(3) && !halves ? output
                            : RandomValues(expected.sizes(), OneIn(2), added_q);
    if (OneIn(2)) {
      epilogue.residual = {added.data_ptr(), added.stride(0), ElementOf(added),
                           added_q};
      expected = expected.add(added.is_floating_point()
                                  ? added
                                  : Levels(added, added_q).mul(added_q.scale));
    }
    const double slack = tolerance * expected.abs().max().item<double>() + 1e-6;
    expected = Activate(epilogue.activation, expected);

    convolution.Run(input, epilogue);
    if (halves) {
      // Half of a unit in the last of 8 places.
      EXPECT_LE(expected.sub(output)
                    .abs()
                    .sub(expected.abs().div(256))
                    .max()
                    .item<double>(),
                slack);
    } else if (output.is_floating_point()) {
      EXPECT_LE(output.sub(expected).abs().max().item<double>(), slack);
    } else {
      const at::Tensor exact =
          expected.div(q.scale).add(q.zero_point).clamp(q.min, q.max);
      EXPECT_LE(exact.sub(output).abs().max().item<double>(),
                0.5 + slack / q.scale);
    }
    EXPECT_TRUE(wide.slice(1, columns).equal(before.slice(1, columns)));
  }
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_CONVOLUTION_TEST_H_
