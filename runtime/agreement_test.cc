#include "graft/runtime/agreement.h"

#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>

#include <utility>

#include "absl/log/check.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

// Computes linear(x, weight) * scale.
Model ScaledLinear(const at::Tensor& weight, const at::Tensor& scale) {
  absl::StatusOr<Graph> graph = ParseGraph(R"(graph(%x) {
    %weight = get_attr "weight"
    %scale = get_attr "scale"
    %y = aten.linear(%x, %weight)
    %z = aten.mul.Tensor(%y, %scale)
    return %z
  })",
                                           DispatcherSchemas());
  CHECK_OK(graph.status());
  graph->SetAttribute(graph->FindValue("weight")->node(),
                      {.payload = MakePayload(weight)});
  graph->SetAttribute(graph->FindValue("scale")->node(),
                      {.payload = MakePayload(scale)});
  return Model(*std::move(graph));
}

// The same with the scale folded into the weight.
Model Folded(const at::Tensor& weight, const at::Tensor& scale) {
  return ScaledLinear(weight.mul(scale.unsqueeze(1)), scale.new_ones({1}));
}

TEST(Agreement, AStatedToleranceHasNoFloor) {
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) {
    const at::Tensor one = at::tensor({1.0F}).to(dtype);
    const at::Tensor more = one.add(0x1p-7);
    EXPECT_FALSE(CompareValues({one}, {more}, 1e-3).ok());
    EXPECT_TRUE(CompareValues({one}, {more}, 1e-2).ok());
    EXPECT_FALSE(CompareElements({one}, {more}, {1e-3, 1e-3}).ok());
    const at::Tensor weight = one.view({1, 1});
    EXPECT_FALSE(CompareModels(ScaledLinear(weight, one),
                               ScaledLinear(weight, more), {weight}, 1e-3)
                     ->ok());
  }
}

TEST(Agreement, EachElementHasALimitOfItsOwn) {
  const at::Tensor expected = at::tensor({1e4F, 0.1F});
  const at::Tensor wrong = at::tensor({1e4F, 0.2F});
  EXPECT_THAT(CompareValues({expected}, {wrong}).mismatch,
              HasSubstr("element [1] should be 0.1"));
  EXPECT_FALSE(CompareElements({expected}, {wrong}, {1e-2, 1e-2}).ok());
  EXPECT_TRUE(CompareElements({expected}, {wrong}, {0.06, 0.5}).ok());
  EXPECT_TRUE(CompareElements({expected}, {expected.mul(1 + 1e-6)}).ok());
  EXPECT_FALSE(CompareElements({expected}, {expected.mul(1 + 1e-5)}).ok());
  EXPECT_FALSE(CompareValues({expected.mul(1e-12)}, {wrong.mul(2e-12)}).ok());
}

TEST(Agreement, FindsAWrongSmallChannel) {
  at::manual_seed(0);
  for (const auto& [dtype, small] : {std::pair(at::kFloat, 1e-12F),
                                     {at::kHalf, 1e-3F},
                                     {at::kBFloat16, 1e-6F}}) {
    const at::Tensor weight = at::randn({2, 16}).to(dtype);
    const auto model = [&](float scale) {
      return ScaledLinear(weight, at::tensor({100.0F, scale}).to(dtype));
    };
    for (const int rows : {1, 32}) {
      const Values inputs = {at::randn({rows, 16}).to(dtype)};
      EXPECT_THAT(
          CompareModels(model(small), model(1.5F * small), inputs)->mismatch,
          HasSubstr(", 1] should be"))
          << dtype << " with " << rows << " rows";
    }
  }
}

TEST(Agreement, FindsAChannelThatRoundedWeightsRuin) {
  at::manual_seed(0);
  const at::Tensor weight = at::tensor({3.0F, -4.0F, 1.0F, 1.0F, 1.0F, 1.0F})
                                .view({2, 3})
                                .to(at::kHalf);
  const at::Tensor scale = at::tensor({0.7F, 1.0F}).to(at::kHalf);
  EXPECT_THAT(CompareModels(ScaledLinear(weight, scale), Folded(weight, scale),
                            {at::randn({32, 3}).add(1000).to(at::kHalf)})
                  ->mismatch,
              HasSubstr(", 0] should be"));
}

TEST(Agreement, AllowsValuesThatAreSmallByChance) {
  for (int seed = 0; seed < 10; ++seed) {
    at::manual_seed(seed);
    for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
      const at::Tensor weight = at::randn({2000, 32}).to(dtype);
      const at::Tensor scale = at::randn({2000}).exp().to(dtype);
      for (const at::Tensor& x :
           {at::randn({1, 32}), at::randn({16, 32}),
            at::randn({1, 32}).expand({16, 32}).contiguous()}) {
        EXPECT_EQ(CompareModels(ScaledLinear(weight, scale),
                                Folded(weight, scale), {x.to(dtype)})
                      ->mismatch,
                  "")
            << dtype << x.sizes() << " with seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace graft
