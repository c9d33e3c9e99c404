#include "graft/runtime/kernels/dot_products.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include "absl/strings/str_cat.h"
#include "graft/runtime/kernels/convolution_test.h"
#include "graft/runtime/kernels/cost_model.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

class DotProductsTest : public ConvolutionFixture {};
GRAFT_TEST_EACH_TARGET(DotProductsTest);

at::Tensor Rounded(const at::Tensor& x) {
  return x.to(at::kBFloat16).to(at::kFloat);
}

TEST_P(DotProductsTest, SlidingWindowsMatchLibTorchOnIntegers) {
  for (int trial = 0; trial < 80; ++trial) {
    SCOPED_TRACE(trial);
    const Layer layer = SlidingLayer();
    const Quantization q{1.0 / 64, static_cast<int32_t>(Between(0, 255))};
    const at::Tensor x =
        InRandomLayout(Integers(0, 255, layer.input_sizes, at::kByte));
    const at::Tensor weight =
        Integers(-128, 127, layer.weight_sizes, at::kChar);
    const at::Tensor scales = Normal(layer.filter.out_channels).abs().div(1000);
    const auto convolution =
        Convolution::Create(layer.filter,
                            {.integers = weight.data_ptr<int8_t>(),
                             .scales = scales.data_ptr<float>()},
                            kDepthwise);
    ExpectEpilogue(
        *convolution, ImagesOf(x, q),
        Convolve(layer.filter, Levels(x, q), weight).mul(q.scale).mul(scales),
        3e-7);
  }
}

// Against this processor's plainest kernel. The baseline has no fused
// multiply-add, so it is compared with itself.
TEST_P(DotProductsTest, EveryPathGivesTheSameBytes) {
  const Processor plain{
      GetParam().target == HWY_AVX3 ? HWY_AVX2 : GetParam().target, false};
  for (int trial = 0; trial < 60; ++trial) {
    const Algorithm algorithm = kAlgorithms[trial % 4];
    SCOPED_TRACE(absl::StrCat(AlgorithmName(algorithm), ", trial ", trial));
    const Layer layer =
        algorithm == kDepthwise ? SlidingLayer() : RandomLayer(algorithm);
    const Filter& filter = layer.filter;
    const at::Tensor x =
        ChannelsLast(Integers(0, 255, layer.input_sizes, at::kByte));
    const at::Tensor weight =
        Integers(-128, 127, layer.weight_sizes, at::kChar);
    const at::Tensor scales = Normal(filter.out_channels)
                                  .abs()
                                  .div(100 * std::sqrt(weight[0].numel()));
    const at::Tensor bias = Normal(filter.out_channels);
    const int64_t pixels = x.size(0) * filter.vertical.OutputSize(x.size(2)) *
                           filter.horizontal.OutputSize(x.size(3));
    const at::Tensor residual =
        Integers(0, 255, {pixels, filter.out_channels}, at::kByte);
    const Activation activation =
        kActivations[Between(0, std::size(kActivations) - 1)];
    const auto run = [&](const Processor& processor, Algorithm how) {
      processor.Imitate();
      const at::Tensor output = residual.clone();
      Convolution::Create(filter,
                          {.integers = weight.data_ptr<int8_t>(),
                           .scales = scales.data_ptr<float>(),
                           .bias = bias.data_ptr<float>()},
                          how)
          ->Run(ImagesOf(x, {0.013, 121}), {{output.data_ptr(),
                                             filter.out_channels,
                                             Element::kUint8,
                                             {0.021, 77}},
                                            {residual.data_ptr(),
                                             filter.out_channels,
                                             Element::kUint8,
                                             {0.009, 130}},
                                            activation});
      return output;
    };
    const at::Tensor expected =
        run(plain, algorithm == kDepthwise ? kDepthwise : kDirect);
    EXPECT_TRUE(run(GetParam(), algorithm).equal(expected));
  }
}

TEST_P(DotProductsTest, Bfloat16RoundsTheFactorsAndNothingElse) {
  if (!AvailableDotProducts().bfloat16) {
    EXPECT_FALSE(Supports(kDirect, {64, 64}, Arithmetic::kBfloat16));
    EXPECT_FALSE(IsFasterInBfloat16({64, 64}, {}, true));
    return;
  }
  for (int trial = 0; trial < 240; ++trial) {
    const Algorithm algorithm = trial % 2 == 0 ? kDirect : kDepthwise;
    SCOPED_TRACE(absl::StrCat(AlgorithmName(algorithm), ", trial ", trial));
    const Layer layer =
        trial % 4 == 1 ? SlidingLayer() : RandomLayer(algorithm);
    const bool halves = algorithm == kDepthwise || OneIn(2);
    const at::Tensor x = InRandomLayout(
        Normal(layer.input_sizes).to(halves ? at::kBFloat16 : at::kFloat));
    const at::Tensor weight = Normal(layer.weight_sizes).div(8);
    const at::Tensor bias = Normal(layer.filter.out_channels);
    const at::Tensor gate = Normal({x.size(0), x.size(1), 1, 1});
    Images input = ImagesOf(x);
    if (!halves && OneIn(3)) input.factors = gate.data_ptr<float>();
    const auto convolution =
        Convolution::Create(layer.filter,
                            {.floats = weight.data_ptr<float>(),
                             .bias = bias.data_ptr<float>(),
                             .bfloat16 = true},
                            algorithm);
    ASSERT_NE(convolution, nullptr);
    const at::Tensor sums = Convolve(
        layer.filter, Rounded(input.factors != nullptr ? x.mul(gate) : x),
        Rounded(weight));
    ExpectEpilogue(*convolution, input, sums.add(bias), 2e-6);
  }
}

TEST_P(DotProductsTest, WinogradInBfloat16LosesAtMostTwiceAsMuch) {
  EXPECT_FALSE(
      Supports(kWinograd4, {64, 64, 1, kSame3, kSame3}, Arithmetic::kBfloat16));
  for (int trial = 0; trial < 40 && AvailableDotProducts().bfloat16; ++trial) {
    SCOPED_TRACE(trial);
    const Layer layer =
        LayerOf({8 * Between(1, 12), Between(8, 90), 1, RandomSlide(kWinograd2),
                 RandomSlide(kWinograd2)},
                Between(1, 2), Between(8, 20), Between(8, 20));
    const at::Tensor x = Normal(layer.input_sizes);
    const at::Tensor weight = Normal(layer.weight_sizes);
    const at::Tensor input =
        InRandomLayout(x.to(OneIn(2) ? at::kBFloat16 : at::kFloat));
    const at::Tensor exact = Convolve(layer.filter, x, weight);
    const auto error = [&](Algorithm algorithm) {
      const auto convolution = Convolution::Create(
          layer.filter, {.floats = weight.data_ptr<float>(), .bfloat16 = true},
          algorithm);
      return RunToFloats(*convolution, ImagesOf(input), exact.sizes())
          .sub(exact)
          .norm()
          .item<double>();
    };
    EXPECT_LE(error(kWinograd2), 2 * error(kDirect));
  }
}

// An odd channel or row shares its word with a factor that is not there.
TEST_P(DotProductsTest, Bfloat16KeepsInfinityWithinItsWindows) {
  for (int trial = 0; trial < 30 && AvailableDotProducts().bfloat16; ++trial) {
    const Algorithm algorithm = kAlgorithms[trial % 3];
    SCOPED_TRACE(absl::StrCat(AlgorithmName(algorithm), ", trial ", trial));
    const int64_t channels =
        2 * Between(1, 12) + (algorithm == kWinograd2 ? 0 : -1);
    const Layer layer =
        LayerOf({channels, channels, algorithm == kDepthwise ? channels : 1,
                 kSame3, kSame3},
                1, 9, 9);
    const at::Tensor x = Normal(layer.input_sizes).to(at::kBFloat16);
    x[0][OneIn(2) ? channels - 1 : 0][Between(0, 8)][Between(0, 8)] =
        std::numeric_limits<float>::infinity();
    const at::Tensor weight = Normal(layer.weight_sizes).abs().add(1);
    const at::Tensor expected = Convolve(layer.filter, x, weight);
    const at::Tensor input = InRandomLayout(x);
    const at::Tensor actual = RunToFloats(
        *Convolution::Create(
            layer.filter,
            {.floats = weight.data_ptr<float>(), .bfloat16 = true}, algorithm),
        ImagesOf(input), expected.sizes());
    EXPECT_TRUE(actual.isinf().equal(expected.isinf()));
    EXPECT_FALSE(actual.isnan().any().item<bool>());
  }
}

}  // namespace
}  // namespace graft::kernels
