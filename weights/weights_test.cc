#include <ATen/ops/batch_norm.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/tensor.h>

#include <optional>

#include "graft/ir/effects.h"
#include "graft/ir/testing.h"
#include "graft/model/constants.h"
#include "graft/weights/channel_map.h"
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
       }) {
    ASSERT_OK_AND_ASSIGN(const EncodedWeight written,
                         Encode(UnevenWeight(), encoding));
    Graph graph;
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
