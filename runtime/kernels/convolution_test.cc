#include "graft/runtime/kernels/convolution.h"

#include <ATen/Parallel.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/ones.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/runtime/kernels/convolution_test.h"
#include "graft/runtime/kernels/cost_model.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/operands.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

class ConvolutionTest : public ConvolutionFixture {};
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

// Rows wider than a band of staged input, and images with several bands.
TEST_P(ConvolutionTest, LargeImagesAreStagedInBands) {
  for (int trial = 0; trial < 24; ++trial) {
    SCOPED_TRACE(trial);
    const Filter filter{Between(1, 6), Between(1, 20), 1, RandomSlide(kDirect),
                        RandomSlide(kDirect)};
    const bool wide = trial % 2 == 0;
    const Layer layer =
        LayerOf(filter, Between(1, 2),
                filter.vertical.extent() + Between(0, wide ? 2 : 150),
                wide ? Between(250, 2000) : Between(20, 70));
    const at::Tensor x = InRandomLayout(Normal(layer.input_sizes));
    const at::Tensor weight = Normal(layer.weight_sizes).div(8);
    ExpectEpilogue(*Convolution::Create(
                       filter, {.floats = weight.data_ptr<float>()}, kDirect),
                   ImagesOf(x), Convolve(filter, x, weight), 2e-6);
  }
}

TEST_P(ConvolutionTest, ALongSumLosesLittle) {
  constexpr int64_t kDepth = 1 << 18;
  const at::Tensor tenths = at::full(kDepth, 0.1F, at::kFloat);
  const at::Tensor ones = at::ones(kDepth);
  const auto linear = Convolution::Create(
      {kDepth, 1}, {.floats = ones.data_ptr<float>()}, kDirect);
  EXPECT_NEAR(
      RunToFloats(*linear, Images::OfRows({tenths.data_ptr(), kDepth}, 1),
                  {1, 1})
          .item<double>(),
      0.1 * kDepth, 1e-5 * 0.1 * kDepth);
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
  EXPECT_FALSE(Supports(kDirect, {8, 8, 3}));
  EXPECT_FALSE(Supports(kDepthwise, {8, 16, 8}));
  EXPECT_FALSE(Supports(kWinograd4, {8, 8, 1, kSame3, {3, 2}}));
  EXPECT_EQ(Convolution::Create({8, 8, 3}, {}, kDirect), nullptr);

  const std::vector<int8_t> weights(70000, 127);
  const float scale = 1;
  EXPECT_EQ(
      Convolution::Create(
          {70000, 1}, {.integers = weights.data(), .scales = &scale}, kDirect),
      nullptr);
}

TEST_P(ConvolutionTest, TakesWinogradWhereTilesRepayTheLargerWeights) {
  const auto choose = [](int64_t channels, Images input, bool allowed = true,
                         Arithmetic arithmetic = Arithmetic::kFloat) {
    input.width = input.height;
    return ChooseAlgorithm({channels, channels, 1, kSame3, kSame3}, input,
                           arithmetic, allowed);
  };
  EXPECT_EQ(choose(64, {.height = 56}), kWinograd4);
  // With wider vectors, loading the weights takes longer than multiplying.
  EXPECT_EQ(choose(512, {.height = 7}),
            GetParam().target == HWY_AVX3 ? kDirect : kWinograd2);
  EXPECT_EQ(choose(512, {.height = 2}), kDirect);
  EXPECT_EQ(choose(2, {.height = 56}), kDirect);
  EXPECT_EQ(choose(64, {.height = 56}, false), kDirect);
  EXPECT_EQ(choose(64, {.height = 56}, true, Arithmetic::kInt8), kWinograd4);
  EXPECT_EQ(choose(512, {.height = 7}, true, Arithmetic::kInt8), kDirect);
  // It would be faster, but its weights would outweigh the rest of a network's.
  EXPECT_EQ(choose(512, {.batch = 8, .height = 7}, true, Arithmetic::kInt8),
            kDirect);
}

}  // namespace
}  // namespace graft::kernels
