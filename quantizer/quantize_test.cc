#include "graft/quantizer/quantize.h"

#include <ATen/Context.h>
#include <ATen/ops/randn.h>

#include <array>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"
#include "graft/runtime/agreement.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr absl::string_view kQuantize =
    "quantized_decomposed.quantize_per_tensor.default";

constexpr absl::string_view kChain = R"(
    %a = aten.linear(%x, %u) @"block.a"
    %r = aten.relu(%a) @"block.relu"
    %b = aten.linear(%r, %v) @"block.b"
    %c = aten.linear(%b, %w) @"head"
    return %c)";

// Quantizes graphs of an input %x and three random weights, all 16 wide.
class QuantizeTest : public testing::Test {
 protected:
  QuantizeTest() {
    at::manual_seed(0);
    input_ = at::randn({64, 16});
    for (at::Tensor& weight : weights_) weight = at::randn({16, 16}).div(4);
  }

  Model Build(absl::string_view body) const {
    Graph graph = ParseGraph(absl::StrCat(R"(graph(%x: f32[?,16]) {
                                 %u = get_attr "u"
                                 %v = get_attr "v"
                                 %w = get_attr "w")",
                                          body, "}"),
                             DispatcherSchemas())
                      .value();
    for (const int i : {0, 1, 2}) {
      graph.SetAttribute(graph.FindValue(std::string(1, "uvw"[i]))->node(),
                         {.payload = MakePayload(weights_[i])});
    }
    return Model(std::move(graph));
  }

  Dataset Data() const { return Dataset::FromMemory({{input_}}); }

  absl::StatusOr<QuantizedModel> Quantized(
      absl::string_view body, absl::string_view recipe = "") const {
    ABSL_ASSIGN_OR_RETURN(const Recipe parsed, ParseRecipe(recipe));
    ABSL_ASSIGN_OR_RETURN(QuantizedModel result,
                          Quantize(Build(body), Data(), parsed));
    ABSL_RETURN_IF_ERROR(Verify(result.model.graph()));
    return result;
  }

  double Sqnr(absl::string_view body, absl::string_view recipe = "") const {
    return MeasureOutputError(Build(body),
                              Quantized(body, recipe).value().model, Data())
        .value()
        .sqnr_db;
  }

  static size_t Count(const QuantizedModel& result, absl::string_view target) {
    return result.model.graph().NodesWithTarget(target).size();
  }

  at::Tensor input_;
  std::array<at::Tensor, 3> weights_;
};

TEST_F(QuantizeTest, APreparedModelComputesWhatTheOriginalDoes) {
  const Model model = Build(kChain);
  ASSERT_OK_AND_ASSIGN(const Model prepared, Prepare(model));
  ASSERT_OK_AND_ASSIGN(const Model again, Prepare(prepared));
  EXPECT_EQ(again.graph().NodesWithTarget("aten.alias.default").size(), 3);
  ASSERT_OK_AND_ASSIGN(const Agreement agreement,
                       CompareModels(model, again, {input_}));
  EXPECT_EQ(agreement.max_abs_error, 0);
}

TEST_F(QuantizeTest, AGateIsDynamicUnlessARuleSaysOtherwise) {
  const auto gated = [](absl::string_view squeeze, absl::string_view excite) {
    return absl::StrCat("%m = ", squeeze, R"(
        %a = aten.linear(%m, %u) @"gate.a"
        %r = aten.relu(%a)
        %b = aten.linear(%r, %v) @"gate.b"
        %s = )",
                        excite, R"(
        %g = aten.mul(%x, %s)
        %c = aten.linear(%g, %w) @"head"
        return %c)");
  };
  const auto dynamic_layers = [&](absl::string_view body,
                                  absl::string_view recipe = "") {
    const QuantizedModel result = Quantized(body, recipe).value();
    std::vector<std::string> names;
    for (const LayerChoice& layer : result.layers) {
      if (layer.precision == proto::Settings::DYNAMIC_INT8)
        names.push_back(layer.name);
    }
    return names;
  };
  constexpr absl::string_view kMean = "aten.mean.dim(%x, [0], True)";
  const std::string gate = gated(kMean, "aten.sigmoid(%b)");
  EXPECT_THAT(dynamic_layers(gate), ElementsAre("gate.a", "gate.b"));
  EXPECT_THAT(dynamic_layers(gate, R"(layers { select: "gate.b"
      settings { precision: STATIC_INT8 } })"),
              ElementsAre("gate.a"));
  EXPECT_THAT(dynamic_layers(gated("aten.neg(%x)", "aten.sigmoid(%b)")),
              IsEmpty());
  EXPECT_THAT(dynamic_layers(gated(kMean, "aten.sin(%b)")), IsEmpty());
}

TEST_F(QuantizeTest, ReportsLayersAndWhatTheyRead) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(kChain));
  EXPECT_THAT(result.quantized(), ElementsAre("block.a", "block.b", "head"));
  EXPECT_THAT(result.layers[0].fused, ElementsAre("block.a", "block.relu"));
  EXPECT_THAT(result.layers[0].reads, IsEmpty());
  EXPECT_THAT(result.layers[2].reads, ElementsAre("block.b"));
  EXPECT_EQ(result.layers[2].weight_elements, 256);
  EXPECT_EQ(Count(result, kQuantize), 3);
  EXPECT_GT(Sqnr(kChain), 30);
}

TEST_F(QuantizeTest, ASelectorNamesAModuleOrAnyLayerOfAGroup) {
  const auto kept = [&](absl::string_view selector) {
    Recipe recipe;
    KeepFloat(selector, recipe);
    return Quantize(Build(kChain), Data(), recipe).value().kept_float();
  };
  EXPECT_THAT(kept("block"), ElementsAre("block.a", "block.b"));
  EXPECT_THAT(kept("block.relu"), ElementsAre("block.a"));
}

TEST_F(QuantizeTest, ASavedRecipeGivesTheSameModelAgain) {
  constexpr absl::string_view kBody = R"(
      %a = aten.linear(%x, %u) @"block.a"
      %m = aten.mul.Tensor(%a, %a) @"block.mul"
      %b = aten.linear(%m, %v) @"block.b"
      %c = aten.linear(%b, %w) @"head"
      return %c)";
  ASSERT_OK_AND_ASSIGN(const QuantizedModel first, Quantized(kBody, R"(
      defaults { precision: DYNAMIC_INT8 }
      layers { select: "block" settings { precision: STATIC_INT8 } }
      layers { select: "block.a" settings { weights { per_tensor: true } } })"));
  EXPECT_THAT(first.quantized(),
              ElementsAre("block.a", "block.mul", "block.b", "head"));
  ASSERT_OK_AND_ASSIGN(const QuantizedModel second,
                       Quantize(Build(kBody), Data(), first.recipe));
  EXPECT_EQ(PrintGraph(second.model.graph()), PrintGraph(first.model.graph()));
  EXPECT_EQ(second.recipe.SerializeAsString(),
            first.recipe.SerializeAsString());
}

TEST_F(QuantizeTest, AFloatLayerAndAnOutputReadTheUnroundedTensor) {
  constexpr absl::string_view kBody = R"(
      %a = aten.linear(%x, %u) @"a"
      %b = aten.linear(%x, %v) @"b"
      %c = aten.linear(%b, %w) @"c"
      return %a, %b, %c)";
  ASSERT_OK_AND_ASSIGN(
      const QuantizedModel result,
      Quantized(kBody, "layers { select: 'b' settings { precision: FLOAT } }"));
  ASSERT_OK_AND_ASSIGN(const OutputError error,
                       MeasureOutputError(Build(kBody), result.model, Data()));
  EXPECT_LT(error.outputs[0].sqnr_db, 50);
  EXPECT_EQ(error.outputs[1].max_abs_error, 0);
}

TEST_F(QuantizeTest, InPlaceWritesStillReachTheirReaders) {
  for (const absl::string_view writes : {
           // Between two readers of one tensor.
           "%b = aten.linear(%a, %v)  %m = aten.mul_.Tensor(%a, 5)"
           "%c = aten.linear(%a, %w)",
           // By an add whose result and whose operand are both read.
           "%o = aten.linear(%x, %v)  %m = aten.add_.Tensor(%a, %o)"
           "%b = aten.linear(%m, %v)  %c = aten.linear(%a, %w)",
           // Through a view that is older than the write.
           "%view = aten.view(%a, [-1, 16])  %m = aten.mul_.Tensor(%a, 5)"
           "%b = aten.linear(%view, %v)  %c = aten.linear(%m, %w)",
           // To a residual that another layer has read in int8.
           "%b = aten.linear(%a, %v)  %o = aten.linear(%a, %w)"
           "%m = aten.add_.Tensor(%a, %o)  %c = aten.linear(%m, %w)",
       }) {
    EXPECT_GT(Sqnr(absl::StrCat("%a = aten.linear(%x, %u) ", writes,
                                " return %b, %c")),
              28)
        << writes;
  }
}

TEST_F(QuantizeTest, TiedWeightsAreStoredOnce) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(R"(
      %a = aten.linear(%x, %u)  %b = aten.linear(%a, %u)  return %b)"));
  absl::flat_hash_set<const void*> stored;
  for (const Node* node : result.model.graph().NodesWithTarget(
           "quantized_decomposed.dequantize_per_channel.default")) {
    stored.insert(AttributeValue(*node->arg(0).value())->toTensor().data_ptr());
  }
  EXPECT_EQ(result.quantized().size(), 2);
  EXPECT_EQ(stored.size(), 1);
}

TEST_F(QuantizeTest, ByDefaultNoPairOfProductsLeavesSixteenBits) {
  for (const auto& [recipe, largest] :
       {std::pair("", 2 * 255 * 64),
        {"defaults { activations { reduce_range: true } }", 2 * 127 * 127}}) {
    ASSERT_OK_AND_ASSIGN(const QuantizedModel result,
                         Quantized(kChain, recipe));
    const Node* linear = result.model.graph().outputs()[0].value()->node();
    const Node* input = linear->arg(0).value()->node();
    const Value* weight = linear->arg(1).value()->node()->arg(0).value();
    EXPECT_EQ(2 * *input->arg("quant_max").AsInt() *
                  AttributeValue(*weight)->toTensor().abs().max().item<int>(),
              largest);
  }
}

TEST_F(QuantizeTest, BiasCorrectionRemovesTheErrorThatAMeanCauses) {
  input_.add_(20);
  constexpr absl::string_view kBody = "%a = aten.linear(%x, %u) return %a";
  EXPECT_GT(Sqnr(kBody),
            Sqnr(kBody, "defaults { bias_correction: false }") + 6);
}

TEST_F(QuantizeTest, SmoothingTamesAChannelOfOutliers) {
  input_.select(1, 3).mul_(100);
  weights_[0].select(1, 3).div_(100);
  EXPECT_GT(Sqnr(kChain, "defaults { smoothing: 0.5 }"), Sqnr(kChain) + 15);
}

TEST_F(QuantizeTest, AGivenRangeReplacesTheObservedOne) {
  ASSERT_OK_AND_ASSIGN(
      const QuantizedModel result,
      Quantized("%a = aten.linear(%x, %u) @\"a\" return %a", R"(layers {
        select: "a" settings { activations { range { min: -5 max: 250 } } } })"));
  const Node* quantize = result.model.graph().NodesWithTarget(kQuantize)[0];
  EXPECT_EQ(quantize->arg("scale").AsNumber(), 1);
  EXPECT_EQ(quantize->arg("zero_point").AsInt(), 5);
}

TEST_F(QuantizeTest, SaysWhyALayerStaysInFloat) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(R"(
      %a = aten.linear(%x, %u) @"a"
      %b = aten.linear(%a, %a) @"computed"
      %log = aten.log.default(%a)
      %c = aten.linear(%log, %w) @"after_log"
      return %b, %c)"));
  EXPECT_THAT(result.kept_float(), ElementsAre("computed", "after_log"));
  EXPECT_EQ(result.layers[1].reason, "its weight is not constant");
  EXPECT_EQ(result.layers[2].reason, "its input was not finite in calibration");
}

constexpr absl::string_view kOtherWeights = R"(
    %ids = aten.argmax(%x, 1)
    %e = aten.embedding(%u, %ids) @"words"
    %a = aten.linear(%e, %v) @"fc"
    %b = aten.einsum("bi,io->bo", [%a, %w]) @"mix"
    %s = aten.sigmoid(%b) @"squash"
    return %s)";

TEST_F(QuantizeTest, ListsEveryLargeWeightThatStaysInFloat) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(kOtherWeights));
  EXPECT_THAT(result.kept_float(), ElementsAre("words", "mix"));
  EXPECT_EQ(result.layers[1].name, "fc");
  EXPECT_THAT(result.layers[0].reason, HasSubstr("aten.embedding"));
  EXPECT_OK(Quantize(Build(kOtherWeights), Data(), result.recipe).status());
}

TEST_F(QuantizeTest, ARuleThatWouldChangeNothingIsAnError) {
  const auto with = [&](absl::string_view layer, absl::string_view settings) {
    return Quantized(kOtherWeights,
                     absl::StrCat("layers { select: '", layer, "' settings {",
                                  settings, "} }"))
        .status();
  };
  EXPECT_OK(with("words", "precision: FLOAT"));
  EXPECT_THAT(with("words", "precision: STATIC_INT8").message(),
              HasSubstr("the rule for \"words\" cannot be followed"));
  EXPECT_THAT(with("words", "weights { per_tensor: true }").message(),
              HasSubstr("\"words\""));
  for (const auto& [settings, idle] : {
           std::pair("activations { per_token: true }", "per_token"),
           {"activations { percentile: 99 }", "percentile"},
           {"smoothing: 0.5 activations { observer: PERCENTILE }", "observer"},
           {"smoothing: 0.5 activations { range { max: 1 } }", "range"},
           {"precision: DYNAMIC_INT8 activations { range { max: 1 } }",
            "range"},
           {"precision: FLOAT16 smoothing: 0.5", "smoothing"},
           {"precision: FLOAT16 weights { affine: true }", "weights"},
           {"precision: FLOAT16 bias_correction: true", "bias_correction"},
       }) {
    EXPECT_THAT(
        with("fc", settings).message(),
        HasSubstr(absl::StrCat(idle, " would change nothing in \"fc\"")));
  }
  // A later rule may take a layer away from an earlier one.
  EXPECT_OK(Quantized(kChain, R"(
      layers { select: "head" settings { smoothing: 0.5 } }
      layers { select: "head" settings { precision: FLOAT } })")
                .status());
}

TEST_F(QuantizeTest, ALayerUnderDisabledAutocastIsQuantized) {
  constexpr absl::string_view kBody = R"(
      %a = higher_order.wrap_with_autocast("cpu", bf16, False, True) {
        %b = aten.linear(%x, %u) @"fc"
        return %b
      }
      return %a)";
  for (const char* recipe : {"", "defaults { precision: DYNAMIC_INT8 }"}) {
    ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(kBody, recipe));
    EXPECT_THAT(result.quantized(), ElementsAre("fc"));
    EXPECT_GT(Sqnr(kBody, recipe), 30);
  }
}

TEST_F(QuantizeTest, CalibrationSeesALazyNegation) {
  input_ = input_.abs()._neg_view();
  ASSERT_OK_AND_ASSIGN(const Model prepared, Prepare(Build(kChain)));
  const Dataset lazy(1, [&](size_t) { return Values{input_}; });
  ASSERT_OK_AND_ASSIGN(const Statistics seen, Calibrate(prepared, lazy));
  EXPECT_EQ(seen.tensors(0).min(), input_.min().item<float>());
  EXPECT_LT(seen.tensors(0).max(), 0);
}

TEST_F(QuantizeTest, RandomNumbersAreNoError) {
  EXPECT_GT(Sqnr(R"(%a = aten.linear(%x, %u)  %n = aten.randn_like(%a)
                    %b = aten.add.Tensor(%a, %n)  return %b)"),
            30);
}

TEST_F(QuantizeTest, QuantizingNothingIsAnError) {
  EXPECT_THAT(
      Quantized("%a = aten.add.Tensor(%x, %x) return %a").status().message(),
      HasSubstr("the model has no convolution, linear"));
  EXPECT_THAT(
      Quantized(kChain, "defaults { precision: FLOAT }").status().message(),
      HasSubstr("every layer stays in float"));
}

TEST_F(QuantizeTest, UnusableDataIsAnError) {
  EXPECT_THAT(
      Quantize(Build(kChain), Dataset::FromMemory({})).status().message(),
      HasSubstr("calibration data is empty"));
  input_[3][3].fill_(std::numeric_limits<float>::infinity());
  EXPECT_THAT(Quantized(kChain).status().message(),
              HasSubstr("input 1 of 1: it holds an infinity"));
  input_[3][3].fill_(std::numeric_limits<float>::quiet_NaN());
  EXPECT_THAT(Quantized(kChain).status().message(), HasSubstr("a NaN"));
  input_ = input_.slice(0, 0, 0);
  EXPECT_THAT(Quantized(kChain).status().message(), HasSubstr("is empty"));
}

TEST_F(QuantizeTest, AWeightThatDoesNotFitIsAnError) {
  weights_[2][0][0].fill_(1e6);
  EXPECT_THAT(
      Quantized(kChain, "defaults { precision: FLOAT16 }").status().message(),
      HasSubstr("head: its weight does not fit float16"));
  weights_[2][0][0].fill_(std::numeric_limits<float>::quiet_NaN());
  EXPECT_THAT(Quantized(kChain).status().message(),
              HasSubstr("head: its weight is not finite"));
}

TEST_F(QuantizeTest, ConversionNeedsTheStatisticsOfItsOwnModel) {
  ASSERT_OK_AND_ASSIGN(const Model prepared, Prepare(Build(kChain)));
  ASSERT_OK_AND_ASSIGN(const Statistics seen, Calibrate(prepared, Data()));
  EXPECT_OK(Convert(prepared, seen).status());
  EXPECT_THAT(Convert(prepared, {}).status().message(),
              HasSubstr("static int8 needs statistics"));
  weights_[1] = weights_[1].mul(1.01);
  ASSERT_OK_AND_ASSIGN(const Model retrained, Prepare(Build(kChain)));
  EXPECT_THAT(Convert(retrained, seen).status().message(),
              HasSubstr("other weights"));
}

}  // namespace
}  // namespace graft
