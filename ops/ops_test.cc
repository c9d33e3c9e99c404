#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"
#include "graft/ops/batch_norm.h"
#include "graft/ops/encoding.h"
#include "graft/ops/quantization.h"
#include "graft/ops/reshaping.h"
#include "graft/ops/weighted_layer.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using Granularity = Encoding::Granularity;
using Kind = WeightedLayer::Kind;

// A graph of one call, on the inputs %x, %w, %b and %v.
class OneCall {
 public:
  explicit OneCall(absl::string_view call)
      : graph_(ParseGraph(absl::StrCat("graph(%x: f32[2,4], %w, %b, %v) { ",
                                       call, " return %y }"))
                   .value()) {}

  const Node& node() const { return *graph_.FindValue("y")->node(); }

 private:
  Graph graph_;
};

TEST(AsWeightedLayer, FindsTheTensorsHoweverTheCallIsSpelled) {
  for (const auto& [text, kind] : {
           std::pair("%y = aten.conv2d(%x, %w, %b)", Kind::kConvolution),
           std::pair("%y = aten.convolution(%x, %w, %b, [1], [0], [1], False, "
                     "[0], 1)",
                     Kind::kConvolution),
           std::pair(
               "%y = aten.convolution(%x, %w, %b, [1], [0], [1], True, [0], 1)",
               Kind::kTransposedConvolution),
           std::pair("%y = aten.linear(%x, %w, %b)", Kind::kLinear),
           std::pair("%y = aten.addmm(%b, %x, %w)", Kind::kMatrixProduct),
       }) {
    SCOPED_TRACE(text);
    const OneCall call(text);
    const std::optional<WeightedLayer> layer = AsWeightedLayer(call.node());
    ASSERT_TRUE(layer);
    EXPECT_TRUE(layer->is(kind));
    EXPECT_EQ(layer->input().ToString() + layer->weight().ToString() +
                  layer->bias().ToString(),
              "%x%w%b");
    EXPECT_EQ(layer->channel_axis(/*weight_rank=*/4),
              layer->convolves() ? -3 : -1);
  }
}

TEST(AsWeightedLayer, AssumesNothingOfComputedArguments) {
  EXPECT_FALSE(AsWeightedLayer(
      OneCall("%y = aten.convolution(%x, %w, %b, [1], [0], [1], %v, [0], 1)")
          .node()));
  EXPECT_EQ(
      AsWeightedLayer(OneCall("%y = aten.conv2d(%x, %w, groups=%v)").node())
          ->groups,
      std::nullopt);
  EXPECT_TRUE(
      AsWeightedLayer(OneCall("%y = aten.addmm(%b, %x, %w, beta=%v)").node())
          ->scales_bias);
  EXPECT_FALSE(AsWeightedLayer(OneCall("%y = aten.relu(%x)").node()));
}

TEST(AsBatchNorm, KnowsTheFormsThatHaveNoTrainingArgument) {
  EXPECT_TRUE(AsBatchNorm(OneCall("%y = aten.batch_norm(%x, %w, %b, %v, %v, "
                                  "True, 0.1, 1e-5, False)")
                              .node())
                  ->may_use_batch_statistics());
  EXPECT_FALSE(
      AsBatchNorm(
          OneCall("%y, %m, %s = aten._native_batch_norm_legit_no_training(%x, "
                  "%w, %b, %v, %v, 0.1, 1e-5)")
              .node())
          ->may_use_batch_statistics());
}

TEST(Recurrent, NamesMatricesAsPyTorchDoes) {
  EXPECT_THAT(Recurrent().MatrixNames(2),
              ElementsAre("weight_ih", "weight_hh"));
  EXPECT_THAT((Recurrent{.layers = 1, .directions = 2}.MatrixNames(4)),
              ElementsAre("weight_ih_l0", "weight_hh_l0",
                          "weight_ih_l0_reverse", "weight_hh_l0_reverse"));
}

TEST(ChangedRank, FollowsAxesThatComeAndGo) {
  EXPECT_EQ(ChangedRank(OneCall("%y = aten.view(%x, [1, %v, 2])").node(),
                        std::nullopt),
            3);
  EXPECT_EQ(
      ChangedRank(OneCall("%y = aten.flatten.using_ints(%x, 1)").node(), 4), 2);
  EXPECT_EQ(ChangedRank(OneCall("%y = aten.flatten.using_ints(%x, 1)").node(),
                        std::nullopt),
            std::nullopt);
}

TEST(Encoding, IsReadBackAsItWasWritten) {
  constexpr IntegerGrid kInt8 = {DType::kInt8, -127, 127, true};
  for (const Encoding& encoding : {
           Encoding{},
           Encoding{.dynamic = true},
           Encoding{.grid = kInt8, .dynamic = true},
           Encoding{.grid = kInt8,
                    .granularity = Granularity::kRow,
                    .dynamic = true},
           Encoding{.granularity = Granularity::kChannel, .axis = 1},
           Encoding{.grid = {DType::kInt8, -8, 7},
                    .granularity = Granularity::kGroup,
                    .group_size = 32},
       }) {
    ASSERT_OK_AND_ASSIGN(
        Graph graph, ParseGraph("graph(%x: f32[2,64], %s, %z) { return %x }"));
    const std::vector<Value*> inputs = graph.inputs();
    Builder builder(graph.body().output());
    Coding coding = {.encoding = encoding,
                     .input = inputs[0],
                     .scale = inputs[1],
                     .zero_point = inputs[2]};
    if (encoding.dynamic) {
      ASSERT_OK_AND_ASSIGN(const Node* choice,
                           InsertRangeChoice(builder, encoding, inputs[0]));
      EXPECT_TRUE(AsRangeChoice(*choice)->encoding == encoding);
      coding.scale = choice->result(0);
      coding.zero_point = choice->result(1);
    }
    ASSERT_OK_AND_ASSIGN(const Node* quantize, InsertQuantize(builder, coding));
    coding.input = quantize->result();
    coding.decoded = DType::kFloat16;
    ASSERT_OK_AND_ASSIGN(const Node* dequantize,
                         InsertDequantize(builder, coding));
    SCOPED_TRACE(quantize->target());
    ASSERT_OK(Verify(graph));
    EXPECT_TRUE(AsQuantize(*quantize)->encoding == encoding);
    EXPECT_TRUE(AsDequantize(*dequantize)->encoding == encoding);
    EXPECT_EQ(AsDequantize(*dequantize)->decoded, DType::kFloat16);
    EXPECT_FALSE(AsQuantize(*dequantize));
  }
}

}  // namespace
}  // namespace graft
