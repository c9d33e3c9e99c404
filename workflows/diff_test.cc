#include "graft/workflows/diff/diff.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/testing.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/rewriter/rule_file.h"
#include "graft/workflows/optimize.h"
#include "graft/workflows/quantize.h"
#include "graft/workflows/quantize_settings.h"
#include "graft/workflows/rewrite.h"

namespace graft {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr char kNetwork[] = R"(graph(%x: f32[4,8,3,40]) {
    %w: f32[8,8,1,1] = get_attr "w"
    %v: f32[40,64] = get_attr "v"
    %c: f32[4,8,3,40] = aten.conv2d(%x, %w) @"conv"
    %m: f32[4,8,3,40] = aten.mul.Tensor(%c, 2) @"scale"
    %r: f32[4,8,3,40] = aten.relu(%m) @"act"
    %d: f32[4,8,3,40] = aten.dropout(%r, 0.5, False) @"drop"
    %t: f32[64,40] = aten.t(%v) @"turn"
    %y: f32[4,8,3,64] = aten.linear(%d, %t) @"fc"
    return %y })";

Model Network(absl::string_view from = "graph", absl::string_view to = "graph",
              uint32_t seed = 0) {
  Model model =
      test::ModelFromText(absl::StrReplaceAll(kNetwork, {{from, to}}), seed)
          .value();
  model.set_sample_inputs(test::RandomInputs(model, 1).Read(0).value());
  return model;
}

Model Optimized() {
  Model model = Network();
  EXPECT_OK(OptimizeAndCheck(model));
  return model;
}

Model Quantized(const QuantizeSettings& settings, uint32_t seed = 0) {
  const Model model = Optimized();
  QuantizeJob job = {.calibration = {{test::RandomInputs(model, 4, seed)}}};
  job.recipe.value = RecipeFor(settings).value();
  return QuantizeAndCheck(model, job).value().quantized.model;
}

std::vector<std::string> Changes(const Model& before, const Model& after) {
  const ModelDiff diff = DiffModels(before, after).value();
  std::vector<std::string> lines;
  for (const LayerChange& change : diff.changes) {
    lines.push_back(absl::StrCat(absl::StrJoin(change.layers, "+"), " ",
                                 KindName(change.kind), ": ", change.detail));
  }
  return lines;
}

TEST(DiffModels, FindsNothingBetweenEqualModels) {
  EXPECT_THAT(Changes(Network(), Network()), IsEmpty());
  EXPECT_THAT(Changes(Quantized({}), Quantized({})), IsEmpty());
}

TEST(DiffModels, WarnsIfNoNameIsShared) {
  EXPECT_THAT(DiffModels(Network(), Optimized()).value().warnings, IsEmpty());
  EXPECT_THAT(
      DiffModels(Network(), Network("@\"", "@\"model.")).value().warnings,
      ElementsAre(StartsWith("the models have no layer name in common")));
}

TEST(DiffModels, ListsWhatOptimizeDid) {
  EXPECT_THAT(
      Changes(Network(), Optimized()),
      ElementsAre("scale folded: mul, into conv", "drop removed: dropout",
                  "turn folded: t, into a constant"));
  EXPECT_THAT(Changes(Optimized(), Network()), Contains("drop added: dropout"));
}

TEST(DiffModels, ListsAReplacementOnce) {
  Model model = Network();
  ASSERT_OK_AND_ASSIGN(const std::vector<Rule> rules,
                       ParseRules(R"(graft rules 2
      rule swap {
      match (%x) { %m = aten.mul.Tensor(%x, 2) %y = aten.relu(%m) return %y }
      replace (%x) { %a = aten.abs(%x) %y = aten.add.Tensor(%a, %x) return %y } })",
                                  DispatcherSchemas()));
  ASSERT_TRUE(RewriteAndCheck(rules, model).value().ok());
  EXPECT_THAT(Changes(Network(), model),
              ElementsAre("scale+act replaced: mul, relu → abs, add"));
}

TEST(DiffModels, NamesEachEncoding) {
  EXPECT_THAT(Changes(Network(), Quantized({})),
              AllOf(Contains("scale folded: mul, into conv"),
                    Contains("conv quantized: conv2d: int8 weights by channel, "
                             "uint8 inputs")));
  EXPECT_THAT(Changes(Optimized(), Quantized({.weights = "int4"})),
              ElementsAre("fc quantized: linear: int4 weights in groups of 32, "
                          "int8 inputs in groups of 32"));
  EXPECT_THAT(Changes(Optimized(), Quantized({.float16 = true})),
              Contains("fc quantized: linear: f16 weights"));
}

TEST(DiffModels, ListsNoQuantizeAsALayer) {
  EXPECT_THAT(
      Changes(Quantized({.weights = "int8"}), Quantized({.weights = "int4"})),
      ElementsAre(StartsWith("fc quantized: linear: int8 weights")));
}

TEST(DiffModels, SeesArgumentsWeightsAndWiring) {
  EXPECT_THAT(Changes(Network(), Network("%c, 2", "%c, 3")),
              ElementsAre("scale changed: mul, other: 2 → 3"));
  EXPECT_THAT(Changes(Network(), Network("graph", "graph", /*seed=*/1)),
              ElementsAre("conv changed: conv2d, weight: other values",
                          "turn changed: t, self: other values"));
  EXPECT_THAT(Changes(Network(), Network("relu(%m)", "relu(%x)")),
              ElementsAre(R"(act changed: relu, self: "scale" → "input 0")"));
  EXPECT_THAT(Changes(Network(), Network("return %y", "return %y, %r")),
              ElementsAre(StartsWith("(outputs) changed")));
  EXPECT_THAT(Changes(Network(), Network("%x: f32[4,", "%x: f32[1,")),
              ElementsAre(StartsWith("(input 0) changed")));
  EXPECT_THAT(Changes(Quantized({}), Quantized({}, /*seed=*/1)),
              Contains(::testing::HasSubstr("scale: ")));
}

}  // namespace
}  // namespace graft
