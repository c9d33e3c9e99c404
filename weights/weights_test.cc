#include <ATen/Context.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <optional>

#include "graft/ir/effects.h"
#include "graft/ir/testing.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/ops/groups.h"
#include "graft/weights/channel_map.h"
#include "graft/weights/compensation.h"
#include "graft/weights/encoded_weight.h"

namespace graft {
namespace {

using Granularity = Encoding::Granularity;

// Its rows differ in size by powers of ten.
at::Tensor UnevenWeight() {
  return at::linspace(-1, 2, 24).view({3, 8}).mul(
      at::tensor({0.01F, 1.0F, 100.0F}).view({3, 1}));
}

TEST(Encode, IsWithinHalfAStepOfEachChannel) {
  const at::Tensor weight = UnevenWeight().t();
  ASSERT_OK_AND_ASSIGN(
      const EncodedWeight encoded,
      Encode(weight, {.granularity = Granularity::kChannel, .axis = 1}));
  const at::Tensor steps =
      encoded.ToFloat().sub(weight).div(encoded.scales).abs();
  EXPECT_LE(steps.max().item<float>(), 0.501);
  EXPECT_LT(encoded.scales[0][0].item<float>(), 1e-4);
  EXPECT_EQ(encoded.Permuted({1, 0}).encoding.axis, 0);
}

TEST(Encode, RefusesWhatWouldNotBeFinite) {
  EXPECT_FALSE(
      Encode(UnevenWeight().mul(1000), Encoding::Floats(DType::kFloat16)).ok());
  EXPECT_FALSE(Encode(UnevenWeight().div(0), {}).ok());
}

TEST(EncodedWeight, IsReadBackFromAGraph) {
  for (const Encoding& encoding : {
           Encoding::Floats(DType::kFloat16),
           Encoding::Floats(DType::kBFloat16),
           Encoding{},
           Encoding{.granularity = Granularity::kChannel},
           Encoding{.grid = {DType::kInt8, -64, 64, true},
                    .granularity = Granularity::kChannel,
                    .axis = 1},
           GroupedEncoding(8, 4),
           GroupedEncoding(8, 5),
           GroupedEncoding(4, 4),
           GroupedEncoding(4, 5),
           GroupedEncoding(4, 6),
       }) {
    ASSERT_OK_AND_ASSIGN(const EncodedWeight written,
                         Encode(UnevenWeight(), encoding));
    Graph graph(DispatcherSchemas());
    Builder builder(graph.body().output());
    ASSERT_OK_AND_ASSIGN(const Node* call,
                         InsertEncodedWeight(builder, "w", written));
    const Effects effects(graph);
    const std::optional<EncodedWeight> read =
        ReadEncodedWeight(*call, [&](const Argument& argument) {
          return ConstantTensor(argument, effects);
        });
    ASSERT_TRUE(read) << call->target();
    EXPECT_TRUE(read->encoding == encoding);
    EXPECT_TRUE(read->ToFloat().equal(written.ToFloat()));
  }
}

TEST(Encode, GivesEachGroupItsOwnStep) {
  const at::Tensor weight = UnevenWeight().view({1, 24}).repeat({2, 1});
  for (const int bits : {4, 8}) {
    for (const int64_t size : {2, 5, 8, 16, 32}) {
      SCOPED_TRACE(testing::Message() << bits << " bits in groups of " << size);
      ASSERT_OK_AND_ASSIGN(const EncodedWeight encoded,
                           Encode(weight, GroupedEncoding(bits, size)));
      EXPECT_EQ(encoded.values.numel(),
                2 * CountGroups(24, size) * CountGroups(size, 8 / bits));
      EXPECT_EQ(encoded.scales.scalar_type(), at::kHalf);
      const at::Tensor errors =
          InGroups(encoded.ToFloat().sub(weight).abs(), size).amax(2);
      const at::Tensor largest = InGroups(weight.abs(), size).amax(2);
      // Four bits have one step less on one side.
      EXPECT_LE(errors.div(largest).max().item<float>(),
                bits == 4 ? 1.01 / 8 : 0.6 / 127);
    }
  }
}

TEST(Compensation, LowersTheErrorOfAProductWithCorrelatedInputs) {
  at::manual_seed(0);
  // More columns than one block has, and a batch of two.
  const at::Tensor mixing = at::randn({2, 20, 100});
  const auto inputs = [&] {
    return at::randn({2, 2000, 20}).bmm(mixing).add(at::randn({2, 2000, 100}));
  };
  const at::Tensor seen = inputs();
  const at::Tensor unseen = inputs();
  const at::Tensor weight = at::randn({2, 12, 100});
  InputMoments moments = {
      .rows = 2000, .means = seen.mean(1), .squares = seen.square().mean(1)};
  RowGrids grids = {.grid = {DType::kInt8, -7, 7, true},
                    .group_size = 100,
                    .scales = weight.abs().amax(2, true).div(7),
                    .zero_points = at::zeros({2, 12})};
  const auto error = [&] {
    const at::Tensor levels = Compensation(moments).Round(weight, grids);
    EXPECT_LE(levels.abs().max().item<float>(), 7);
    EXPECT_TRUE(levels.equal(levels.round()));
    const at::Tensor difference = levels.mul(grids.scales).sub(weight);
    return unseen.bmm(difference.mT()).square().mean().item<double>();
  };
  const double nearest = error();
  grids.scales = Compensation(moments).SearchScales(weight, grids);
  const double clipped = error();
  moments.products = seen.mT().bmm(seen).div(2000);
  EXPECT_LT(clipped, 0.95 * nearest);
  EXPECT_LT(error(), 0.5 * clipped);
}

TEST(BatchNormMap, ComposesToWhatTwoBatchNormsCompute) {
  const at::Tensor x = UnevenWeight().t().to(at::kDouble);
  const at::Tensor mean = at::tensor({1.0, -2.0, 3.0});
  const at::Tensor variance = at::tensor({0.5, 2.0, 9.0});
  const auto normalize = [&](const at::Tensor& input, const at::Tensor& weight,
                             const at::Tensor& bias) {
    return at::batch_norm(input, weight, bias, mean, variance, false, 0, 0.01,
                          false);
  };
  const ChannelMap map =
      Compose(BatchNormMap(mean, variance, 0.01, variance, mean),
              BatchNormMap(mean, variance, 0.01, {}, {}));
  EXPECT_TRUE(x.mul(map.scale).add(map.shift).allclose(
      normalize(normalize(x, variance, mean), {}, {})));
}

}  // namespace
}  // namespace graft
