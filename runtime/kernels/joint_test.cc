#include "graft/runtime/kernels/joint.h"

#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "graft/runtime/kernels/convolution_test.h"
#include "graft/runtime/kernels/grouped_weights.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

class JointTest : public ConvolutionFixture {
 protected:
  ~JointTest() override { at::set_num_threads(threads_); }

  void StartTrial() {
    at::set_num_threads(static_cast<int>(Between(1, 3)));
    layers_.clear();
    bound_.clear();
    outputs_.clear();
  }

  Arithmetic RandomArithmetic() {
    const auto any = static_cast<Arithmetic>(Between(0, 2));
    return Supports(kDirect, {1, 1}, any) ? any : Arithmetic::kFloat;
  }

  std::unique_ptr<Convolution> Pack(const Filter& filter,
                                    Arithmetic arithmetic) {
    const std::vector<int64_t> sizes = LayerOf(filter, 1, 1, 1).weight_sizes;
    const at::Tensor floats = Normal(sizes).div(4);
    const at::Tensor integers = Integers(-128, 127, sizes, at::kChar);
    const at::Tensor scales = Normal(filter.out_channels).abs().div(300);
    return Convolution::Create(
        filter,
        arithmetic == Arithmetic::kInt8
            ? Weights{.integers = integers.data_ptr<int8_t>(),
                      .scales = scales.data_ptr<float>()}
            : Weights{.floats = floats.data_ptr<float>(),
                      .bfloat16 = arithmetic == Arithmetic::kBfloat16},
        filter.groups > 1 ? kDepthwise : kDirect);
  }

  std::unique_ptr<Convolution> PackInGroups(const Filter& filter) {
    const int64_t group = OneIn(4) ? 16 : 32;
    const int64_t groups = CeilDiv(filter.in_channels, group);
    const at::Tensor integers =
        Integers(-8, 7, {filter.out_channels, groups * group}, at::kChar);
    const at::Tensor scales = Normal({filter.out_channels, groups});
    return PackGroupedWeights({filter.in_channels, filter.out_channels, group,
                               !OneIn(4), false, OneIn(6) ? 0 : 32},
                              [&](Range) -> GroupedWeights::Rows {
                                return {integers.data_ptr<int8_t>(),
                                        scales.data_ptr<float>()};
                              });
  }

  // Runs a layer alone, and returns its output.
  at::Tensor Add(std::unique_ptr<Convolution> layer, const Filter& filter,
                 const at::Tensor& x, at::ScalarType dtype) {
    const at::Tensor y = at::zeros(
        {x.size(0), filter.vertical.OutputSize(x.size(2)),
         filter.horizontal.OutputSize(x.size(3)), filter.out_channels},
        dtype);
    BoundLayer& bound = bound_.emplace_back(
        layer.get(), ImagesOf(x, kLevels),
        Epilogue{.output = {y.data_ptr(), y.size(3), ElementOf(y), kLevels},
                 .activation = kActivations[OneIn(2) ? 2 : Between(0, 9)]});
    if (OneIn(3)) {
      kept_.push_back(Normal(y.sizes()));
      bound.epilogue.residual = {kept_.back().data_ptr(), y.size(3)};
    }
    layer->Run(bound.input, bound.epilogue);
    layers_.push_back(std::move(layer));
    return outputs_.emplace_back(y).permute({0, 3, 1, 2});
  }

  static constexpr Quantization kLevels{.scale = 1.0 / 32, .zero_point = 100};
  std::vector<BoundLayer> bound_;
  std::vector<at::Tensor> outputs_;

 private:
  const int threads_ = at::get_num_threads();
  std::vector<std::unique_ptr<Convolution>> layers_;
  std::vector<at::Tensor> kept_;
};
GRAFT_TEST_EACH_TARGET(JointTest);

TEST_P(JointTest, BandsGiveTheBytesOfWholeLayers) {
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    StartTrial();
    const Arithmetic arithmetic = RandomArithmetic();
    const at::ScalarType stored = arithmetic == Arithmetic::kInt8 ? at::kByte
                                  : arithmetic == Arithmetic::kFloat
                                      ? at::kFloat
                                      : at::kBFloat16;
    const at::Tensor image = InRandomLayout(Normal(
        {Between(1, 3), Between(2, 20), Between(36, 70), Between(36, 90)}));
    at::Tensor x = image;
    const int64_t depthwise = Between(0, 1);
    for (int64_t i = 0, count = Between(2, 3); i < count; ++i) {
      Filter filter{x.size(1), Between(2, 120)};
      if (i == depthwise) {
        const Filter sliding = SlidingLayer().filter;
        filter = {x.size(1), x.size(1), x.size(1), sliding.vertical,
                  OneIn(4) ? RandomSlide(kDepthwise) : sliding.horizontal};
      } else if (i == 0 && OneIn(2)) {
        filter.vertical = RandomSlide(kDirect);
        filter.horizontal = RandomSlide(kDirect);
      }
      x = Add(Pack(filter, arithmetic), filter, x,
              OneIn(4) ? at::kFloat : stored);
    }
    const at::Tensor expected = outputs_.back().clone();
    for (const at::Tensor& output : outputs_) output.fill_(7);
    RunInBands(bound_);
    EXPECT_TRUE(outputs_.back().equal(expected));
    EXPECT_TRUE(outputs_.front().eq(7).all().item<bool>());
  }
}

TEST_P(JointTest, LayersSideBySideGiveTheBytesOfEachAlone) {
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    StartTrial();
    const at::Tensor x = ChannelsLast(
        Normal({1, Between(1, 200), 1, OneIn(3) ? 1 : Between(2, 300)}));
    const bool grouped = OneIn(2);
    const Arithmetic usual = RandomArithmetic();
    std::vector<at::Tensor> expected;
    for (int64_t i = Between(2, 4); i > 0; --i) {
      const Filter filter{x.size(1), Between(1, 400)};
      Add(grouped != OneIn(10)
              ? PackInGroups(filter)
              : Pack(filter, OneIn(8) ? RandomArithmetic() : usual),
          filter, x, at::kFloat);
      expected.push_back(outputs_.back().clone());
      outputs_.back().fill_(7);
    }
    RunSideBySide(bound_);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(outputs_[i].equal(expected[i])) << i;
    }
  }
}

}  // namespace
}  // namespace graft::kernels
