#include "graft/runtime/kernels/convolution.h"

#include <ATen/Parallel.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/full.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/silu.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/runtime/kernels/kernel_test.h"
#include "graft/runtime/kernels/operands.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

using enum Algorithm;
using enum Activation::Kind;

constexpr Algorithm kAlgorithms[] = {kDirect, kDepthwise, kWinograd2,
                                     kWinograd4};
constexpr Slide kSame3{.size = 3, .pad_before = 1, .pad_after = 1};
constexpr Activation kActivations[] = {
    {},           {kClamp, 0}, {kClamp, 0, 6},
    {kGelu},      {kGeluTanh}, {kHardsigmoid},
    {kHardswish}, {kSigmoid},  {.kind = kLeakyRelu, .slope = 0.1F},
    {kSilu},      {kTanh}};

at::Tensor Activate(const Activation& activation, const at::Tensor& x) {
  switch (activation.kind) {
    case kClamp:
      return x.clamp(activation.min, activation.max);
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
    case kSigmoid:
      return x.sigmoid();
    case kSilu:
      return at::silu(x);
    case kTanh:
      break;
  }
  return x.tanh();
}

Element ElementOf(const at::Tensor& tensor) {
  if (tensor.is_floating_point()) return Element::kFloat;
  return tensor.is_signed() ? Element::kInt8 : Element::kUint8;
}

Images ImagesOf(const at::Tensor& nchw, const Quantization& quantization = {}) {
  return {nchw.data_ptr(), nchw.size(0),   nchw.size(2),   nchw.size(3),
          nchw.stride(0),  nchw.stride(2), nchw.stride(3), nchw.stride(1),
          ElementOf(nchw), quantization};
}

at::Tensor ChannelsLast(const at::Tensor& nchw) {
  return nchw.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
}

at::Tensor Levels(const at::Tensor& x, const Quantization& q) {
  if (!x.is_floating_point()) return x.to(at::kDouble).sub(q.zero_point);
  return x.mul(1 / q.scale)
      .round()
      .clamp(q.min - q.zero_point, q.max - q.zero_point)
      .to(at::kDouble);
}

// LibTorch's answer in float64, as [pixels, channels].
at::Tensor Convolve(const Filter& filter, const at::Tensor& x,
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

at::Tensor RunToFloats(const Convolution& convolution, const Images& input,
                       at::IntArrayRef sizes,
                       const Activation& activation = {}) {
  at::Tensor output = at::full(sizes, 7.0F, at::kFloat);
  convolution.Run(input, {.output = {output.data_ptr(), sizes[1]},
                          .activation = activation});
  return output;
}

class ConvolutionTest : public KernelTest {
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
    const at::Tensor wide =
        RandomValues({expected.size(0), stride}, !OneIn(3), q);
    const at::Tensor before = wide.clone();
    const at::Tensor output = wide.narrow(1, 0, columns);
    epilogue.output = {output.data_ptr(), stride, ElementOf(output), q};

    Quantization added_q = q;
    const at::Tensor added =
        OneIn(3) ? output : RandomValues(expected.sizes(), OneIn(2), added_q);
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
    if (output.is_floating_point()) {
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

GRAFT_TEST_EACH_TARGET(ConvolutionTest);

TEST_P(ConvolutionTest, FloatsMatchLibTorchOnOddShapes) {
  for (int trial = 0; trial < 240; ++trial) {
    const Algorithm algorithm = kAlgorithms[trial % 4];
    SCOPED_TRACE(absl::StrCat(AlgorithmName(algorithm), ", trial ", trial));
    const Layer layer = RandomLayer(algorithm);
    const at::Tensor x = InRandomLayout(Normal(layer.input_sizes));
    const at::Tensor weight = Normal(layer.weight_sizes).div(8);
    const at::Tensor bias = Normal(layer.filter.out_channels);
    const at::Tensor gate = Normal({x.size(0), x.size(1), 1, 1});
    const bool biased = !OneIn(4);
    Images input = ImagesOf(x);
    if (OneIn(4)) input.factors = gate.data_ptr<float>();

    const auto convolution =
        Convolution::Create(layer.filter,
                            {.floats = weight.data_ptr<float>(),
                             .bias = biased ? bias.data_ptr<float>() : nullptr},
                            algorithm);
    ASSERT_NE(convolution, nullptr);
    const at::Tensor sums = Convolve(
        layer.filter, input.factors != nullptr ? x.mul(gate) : x, weight);
    ExpectEpilogue(*convolution, input, biased ? sums.add(bias) : sums,
                   algorithm == kWinograd4 ? 1e-5 : 2e-6);
  }
}

TEST_P(ConvolutionTest, InfinityAndNanReachOnlyTheirWindows) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (int trial = 0; trial < 48; ++trial) {
    const Algorithm algorithm = trial % 2 == 0 ? kWinograd2 : kWinograd4;
    SCOPED_TRACE(absl::StrCat(AlgorithmName(algorithm), ", trial ", trial));
    const Layer layer = RandomLayer(algorithm);
    const at::Tensor x = Normal(layer.input_sizes);
    const at::Tensor weight =
        Normal(layer.weight_sizes)
            .mul(Integers(0, 3, layer.weight_sizes, at::kFloat));
    const at::Tensor spoiled = (trial < 44 ? x : weight).view(-1);
    for (const float special : {kInfinity, -kInfinity, NAN}) {
      spoiled[Between(0, spoiled.numel() - 1)] = special;
    }
    const auto convolution = Convolution::Create(
        layer.filter, {.floats = weight.data_ptr<float>()}, algorithm);
    const at::Tensor expected =
        Convolve(layer.filter, x, weight).to(at::kFloat);
    const at::Tensor input = InRandomLayout(x);
    const double largest =
        expected.nan_to_num(0, 0, 0).abs().max().item<double>();
    EXPECT_TRUE(RunToFloats(*convolution, ImagesOf(input), expected.sizes())
                    .allclose(expected, 0, 1e-5 * largest, /*equal_nan=*/true));
  }
}

TEST_P(ConvolutionTest, IntegersMatchLibTorchOnOddShapes) {
  for (int trial = 0; trial < 240; ++trial) {
    // Small weights have a direct kernel of their own.
    const bool small = trial % 6 >= 4;
    const Algorithm algorithm = small ? kDirect : kAlgorithms[trial % 6];
    SCOPED_TRACE(absl::StrCat(AlgorithmName(algorithm), ", trial ", trial));
    const Layer layer = RandomLayer(algorithm);
    Quantization q;
    const at::Tensor x =
        InRandomLayout(RandomValues(layer.input_sizes, OneIn(3), q));
    const at::Tensor weight = Integers(small ? -64 : -128, small ? 64 : 127,
                                       layer.weight_sizes, at::kChar);
    const at::Tensor scales = Normal(layer.filter.out_channels).abs().div(1000);
    const at::Tensor bias = Normal(layer.filter.out_channels);

    const auto convolution =
        Convolution::Create(layer.filter,
                            {.integers = weight.data_ptr<int8_t>(),
                             .scales = scales.data_ptr<float>(),
                             .bias = bias.data_ptr<float>()},
                            algorithm);
    ASSERT_NE(convolution, nullptr);
    EXPECT_EQ(convolution->algorithm(), algorithm);
    const at::Tensor sums = Convolve(layer.filter, Levels(x, q), weight);
    ExpectEpilogue(*convolution, ImagesOf(x, q),
                   sums.mul(q.scale).mul(scales).add(bias), 3e-7);
  }
}

// The extremes that saturate vpmaddubsw, and stretch Winograd's 16 bits most.
TEST_P(ConvolutionTest, IntegerSumsAreExactAtTheExtremes) {
  for (const int64_t channels : {2, 112, 116, 1900}) {
    const Layer layer = LayerOf({channels, 3, 1, kSame3, kSame3}, 1, 18, 18);
    const at::Tensor scales = at::ones(3);
    const at::Tensor weight = at::full(layer.weight_sizes, -128, at::kChar);
    weight[1].fill_(127);
    weight[2].mul_(Integers(0, 1, {3, 3}, at::kChar));
    const at::Tensor x = ChannelsLast(Integers(0, 1, {1, 1, 18, 18}, at::kByte)
                                          .mul(255)
                                          .expand(layer.input_sizes));
    x.narrow(2, 0, 6).fill_(255);
    const at::Tensor expected =
        Convolve(layer.filter, x, weight).to(at::kFloat);

    const auto convolution =
        Convolution::Create(layer.filter,
                            {.integers = weight.data_ptr<int8_t>(),
                             .scales = scales.data_ptr<float>()},
                            kWinograd4);
    EXPECT_EQ(convolution->algorithm(), channels <= 112   ? kWinograd4
                                        : channels == 116 ? kWinograd2
                                                          : kDirect);
    EXPECT_TRUE(RunToFloats(*convolution, ImagesOf(x), expected.sizes())
                    .equal(expected))
        << channels << " channels";
  }
}

TEST_P(ConvolutionTest, IntegerSumsAreExactOnEitherSideOfSaturation) {
  const Layer layer = LayerOf({64, 2, 1, kSame3, kSame3}, 1, 5, 5);
  const at::Tensor scales = at::ones(2);
  const at::Tensor x =
      ChannelsLast(at::full(layer.input_sizes, 255, at::kByte));
  for (const int extreme : {-65, -64, 64, 65}) {
    for (const int32_t zero_point : {0, 254}) {
      const Quantization q{.zero_point = zero_point};
      const at::Tensor weight =
          at::full(layer.weight_sizes, extreme, at::kChar);
      weight[0].fill_(1);
      const at::Tensor expected =
          Convolve(layer.filter, Levels(x, q), weight).to(at::kFloat);
      const auto convolution =
          Convolution::Create(layer.filter,
                              {.integers = weight.data_ptr<int8_t>(),
                               .scales = scales.data_ptr<float>()},
                              kDirect);
      EXPECT_TRUE(RunToFloats(*convolution, ImagesOf(x, q), expected.sizes())
                      .equal(expected))
          << extreme << ", " << zero_point;
    }
  }
}

TEST_P(ConvolutionTest, ActivationsAreAccurateAndKeepNan) {
  constexpr int64_t kColumns = 16;
  const at::Tensor one = at::ones(kColumns);
  const auto copy = Convolution::Create(
      {1, kColumns}, {.floats = one.data_ptr<float>()}, kDirect);
  const at::Tensor x = at::linspace(-12, 12, 4001).unsqueeze(1);
  x[0] = std::numeric_limits<float>::quiet_NaN();
  x[1] = 1e30;
  x[2] = -1e30;
  x[3] = -95;
  for (const Activation& activation : kActivations) {
    SCOPED_TRACE(static_cast<int>(activation.kind));
    const at::Tensor actual =
        RunToFloats(*copy, Images::OfRows({x.data_ptr(), 1}, x.size(0)),
                    {x.size(0), kColumns}, activation);
    const at::Tensor expected = Activate(activation, x.to(at::kDouble));
    EXPECT_TRUE(actual[0].isnan().all().item<bool>());
    const at::Tensor error =
        actual.sub(expected).abs().div(expected.abs().clamp_min(1));
    EXPECT_LE(error.slice(0, 1).max().item<double>(), 1e-6);
  }
}

TEST_P(ConvolutionTest, GivesTheSameBytesOnAnyThreads) {
  const int usual = at::get_num_threads();
  for (const Algorithm algorithm : kAlgorithms) {
    const int64_t groups = algorithm == kDepthwise ? 96 : 1;
    const Layer layer = LayerOf({96, 96, groups, kSame3, kSame3}, 2, 23, 19);
    const at::Tensor x = ChannelsLast(Normal(layer.input_sizes));
    const at::Tensor weight = Normal(layer.weight_sizes);
    const auto convolution = Convolution::Create(
        layer.filter, {.floats = weight.data_ptr<float>()}, algorithm);
    const auto run = [&](int threads) {
      at::set_num_threads(threads);
      return RunToFloats(*convolution, ImagesOf(x), {2 * 23 * 19, 96});
    };
    const at::Tensor alone = run(1);
    EXPECT_LE(RelativeError(alone, Convolve(layer.filter, x, weight)), 1e-5);
    std::vector<std::jthread> callers;
    for (const int threads : {2, 3, 5}) {
      callers.emplace_back(
          [&, threads] { EXPECT_TRUE(run(threads).equal(alone)); });
    }
  }
  at::set_num_threads(usual);
}

TEST(ConvolutionChoiceTest, RefusesWhatItCannotCompute) {
  EXPECT_FALSE(Supports(kDirect, {8, 8, 2}));
  EXPECT_FALSE(Supports(kDepthwise, {8, 16, 8}));
  EXPECT_FALSE(Supports(kWinograd4, {8, 8, 1, kSame3, {3, 2}}));
  EXPECT_EQ(Convolution::Create({8, 8, 2}, {}, kDirect), nullptr);

  const std::vector<int8_t> weights(70000, 127);
  const float scale = 1;
  EXPECT_EQ(
      Convolution::Create(
          {70000, 1}, {.integers = weights.data(), .scales = &scale}, kDirect),
      nullptr);
}

TEST(ConvolutionChoiceTest, TakesWinogradWhereTilesRepayTheLargerWeights) {
  const auto choose = [](int64_t channels, int64_t size, bool allowed = true,
                         bool int8 = false) {
    return ChooseAlgorithm({channels, channels, 1, kSame3, kSame3},
                           {.height = size, .width = size}, int8, allowed);
  };
  EXPECT_EQ(choose(64, 56), kWinograd4);
  EXPECT_EQ(choose(512, 7), kWinograd2);
  EXPECT_EQ(choose(512, 2), kDirect);
  EXPECT_EQ(choose(2, 56), kDirect);
  EXPECT_EQ(choose(64, 56, false), kDirect);
  EXPECT_EQ(choose(256, 14, true, true), kWinograd4);
  EXPECT_EQ(choose(512, 7, true, true), kDirect);
}

}  // namespace
}  // namespace graft::kernels
