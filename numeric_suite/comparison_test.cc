#include "graft/numeric_suite/comparison.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/linear.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/numeric_suite/costs.h"
#include "graft/numeric_suite/shadows.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/quantizer/quantize.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using test::AttributeOf;
using test::ModelFromText;
using test::RandomInputs;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kPerceptron[] = R"(graph(%x: f32[16,8]) {
  %w1: f32[8,8] = get_attr "fc1.weight"
  %w2: f32[4,8] = get_attr "fc2.weight"
  %a: f32[16,8] = aten.linear(%x, %w1) @"fc1"
  %b: f32[16,8] = aten.silu_(%a) @"act"
  %c: f32[16,4] = aten.linear(%b, %w2) @"fc2"
  return %c
})";

constexpr char kAttention[] = R"(graph(%x: f32[2,5,8]) {
  %wq: f32[8,8] = get_attr "q.weight"
  %wk: f32[8,8] = get_attr "k.weight"
  %wv: f32[8,8] = get_attr "v.weight"
  %q = aten.linear(%x, %wq) @"q"
  %k = aten.linear(%x, %wk) @"k"
  %v = aten.linear(%x, %wv) @"v"
  %y = aten.scaled_dot_product_attention(%q, %k, %v) @"attention"
  return %y
})";

// Static int8, with none of the defaults that would cure an outlier.
Recipe OneScaleForEachTensor() { return ParseRecipe("version: 1").value(); }

std::vector<std::string> Names(const Comparison& comparison) {
  std::vector<std::string> names;
  for (const LayerComparison& layer : comparison.layers) {
    names.push_back(layer.layer.name);
  }
  return names;
}

const LayerComparison& Find(const Comparison& comparison,
                            absl::string_view name) {
  const std::vector<std::string> names = Names(comparison);
  return comparison.layers.at(absl::c_find(names, name) - names.begin());
}

// Compares the model of `text` with that of the same text after `edits`.
absl::StatusOr<Comparison> CompareEdited(
    absl::string_view text, const std::map<std::string, std::string>& edits) {
  ABSL_ASSIGN_OR_RETURN(const Model model, ModelFromText(text));
  ABSL_ASSIGN_OR_RETURN(const Model other,
                        ModelFromText(absl::StrReplaceAll(text, edits)));
  return Compare(model, other, RandomInputs(model, 2));
}

TEST(Compare, ChargesARoundingToTheLayerThatReadsIt) {
  const std::string round = R"(
    %q = quantized_decomposed.quantize_per_tensor(%b, 0.01, 28, 0, 127, u8)
    %r = quantized_decomposed.dequantize_per_tensor(%q, 0.01, 28, 0, 127, u8)
    %c: f32[16,4] = aten.linear(%r)";
  ASSERT_OK_AND_ASSIGN(
      const Comparison found,
      CompareEdited(kPerceptron, {{"%c: f32[16,4] = aten.linear(%b", round}}));

  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kPerceptron));
  const at::Tensor w2 = AttributeOf(model, "fc2.weight");
  ErrorAccumulator expected;
  double clipped = 0;
  for (size_t call = 0; call < 2; ++call) {
    ASSERT_OK_AND_ASSIGN(const Values x, RandomInputs(model, 2).Read(call));
    const at::Tensor a =
        at::linear(x[0].toTensor(), AttributeOf(model, "fc1.weight"));
    const at::Tensor b = a.mul(a.sigmoid());
    const at::Tensor rounded = b.mul(100).round().clamp(-28, 99).mul(0.01);
    ASSERT_OK(expected.Add(at::linear(b, w2), at::linear(rounded, w2)));
    clipped += b.gt(0.995).sum().item<double>() / 256;
  }
  EXPECT_EQ(found.layers.front().local->sqnr_db, kIdenticalSqnrDb);
  const LayerComparison& fc2 = *found.WorstFirst().front();
  EXPECT_EQ(fc2.layer.name, "fc2");
  EXPECT_NEAR(fc2.local->sqnr_db, expected.metrics().sqnr_db, 1e-3);
  EXPECT_DOUBLE_EQ(fc2.cumulative->sqnr_db, found.output.sqnr_db);
  EXPECT_GT(clipped, 0);
  EXPECT_DOUBLE_EQ(fc2.most_clipped()->clipped_share, clipped);
  EXPECT_DOUBLE_EQ(fc2.most_clipped()->high, 0.99);
  EXPECT_EQ(absl::c_accumulate(fc2.other_values.counts, 0), 128);
  EXPECT_THAT(found.unmatched, IsEmpty());
}

TEST(Compare, WritesInPlaceCorruptNothing) {
  constexpr char kText[] = R"(graph(%x: f32[4,8]) {
    %w: f32[8,8] = get_attr "fc.weight"
    %calls: f32[8] = get_attr buffer "calls"
    %more = aten.add_(%calls, 1) @"count"
    %a = aten.linear(%x, %w) @"fc"
    %b = aten.cos(%a) @"cos"
    %view = aten.view(%a, [32]) @"view"
    %scaled = aten.mul_(%a, %more) @"scale"
    %c = aten.sin(%view) @"sin"
    %d = aten.exp_(%x) @"input"
    return %b, %c, %d
  })";
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kText));
  const at::Tensor before = AttributeOf(model, "calls").clone();
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       Compare(model, model, RandomInputs(model, 3)));
  EXPECT_THAT(Names(found),
              ElementsAre("count", "fc", "cos", "scale", "sin", "input"));
  for (const LayerComparison& layer : found.layers) {
    EXPECT_EQ(layer.local.value().sqnr_db, kIdenticalSqnrDb)
        << layer.layer.name;
    EXPECT_EQ(layer.cumulative->sqnr_db, kIdenticalSqnrDb) << layer.layer.name;
  }
  EXPECT_TRUE(AttributeOf(model, "calls").equal(before));
}

TEST(Compare, FollowsDataThatIsWrittenIntoABlankTensor) {
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       CompareEdited(R"(graph(%x: f32[4,8]) {
    %blank = aten.zeros([2, 4, 8])
    %row = aten.select.int(%blank, 0, 1)
    %filled = aten.copy_(%row, %x) @"fill"
    %y = aten.cos(%blank) @"cos"
    return %y
  })",
                                     {}));
  EXPECT_EQ(Find(found, "cos").cumulative->sqnr_db, kIdenticalSqnrDb);
  EXPECT_FALSE(Find(found, "cos").local.has_value());
}

TEST(Compare, FindsTheLayerThatARewriteChanged) {
  constexpr char kText[] = R"(graph(%x: f32[4,8]) {
    %w: f32[8,8] = get_attr "fc.weight"
    %a = aten.cos(%x) @"before"
    %b = aten.silu(%a) @"act"
    %c = aten.linear(%b, %w) @"fc"
    return %c
  })";
  const std::string silu = R"(%b = aten.silu(%a))";
  ASSERT_OK_AND_ASSIGN(const Comparison wrong,
                       CompareEdited(kText, {{silu, "%b = aten.gelu(%a)"}}));
  EXPECT_EQ(wrong.WorstFirst().front()->layer.name, "act");
  EXPECT_EQ(Find(wrong, "fc").local->sqnr_db, kIdenticalSqnrDb);
  EXPECT_LT(Find(wrong, "fc").cumulative->sqnr_db, 30);
  EXPECT_THAT(wrong.LayersToKeepFloat(), IsEmpty());

  ASSERT_OK_AND_ASSIGN(const Comparison right, CompareEdited(kText, {{silu, R"(
                         %s = aten.sigmoid(%a) @"act"
                         %b = aten.mul.Tensor(%a, %s))"}}));
  EXPECT_GT(Find(right, "act").local->sqnr_db, 120);
  EXPECT_THAT(right.unmatched, IsEmpty());
}

TEST(Compare, ListsWhatOnlyOneModelHas) {
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       CompareEdited(kPerceptron, {{R"(silu_(%a) @"act")",
                                                    R"(cos(%a) @"new")"}}));
  EXPECT_THAT(Names(found), ElementsAre("fc1", "fc2"));
  ASSERT_THAT(found.unmatched,
              ElementsAre(Field(&UnmatchedLayer::name, "act"),
                          Field(&UnmatchedLayer::name, "new")));
  EXPECT_EQ(found.unmatched[1].side, UnmatchedLayer::Side::kOther);
  EXPECT_EQ(Find(found, "fc2").local->sqnr_db, found.output.sqnr_db);
}

TEST(Compare, TellsSiblingsApartWithoutTheirNames) {
  ASSERT_OK_AND_ASSIGN(
      const Comparison found,
      CompareEdited(kAttention, {{R"(%q = aten.linear(%x, %wq) @"q")",
                                  R"(%v = aten.linear(%x, %wv) @"one")"},
                                 {R"(%v = aten.linear(%x, %wv) @"v")",
                                  R"(%q = aten.linear(%x, %wq) @"two")"},
                                 {R"(@"attention")", ""}}));
  EXPECT_THAT(Names(found), ElementsAre("v", "k", "q", "attention"));
  EXPECT_EQ(found.WorstFirst().front()->local->sqnr_db, kIdenticalSqnrDb);
}

TEST(Compare, UsesTheUnfoldedWeightIfTheOtherModelKeepsItsBatchNorm) {
  constexpr char kText[] = R"(graph(%x: f32[2,3,6,6]) {
    %w: f32[4,3,3,3] = get_attr "conv.weight"
    %mean: f32[4] = get_attr "bn.mean"
    %var: f32[4] = get_attr "bn.var"
    %a: f32[2,4,4,4] = aten.conv2d(%x, %w) @"conv"
    %b = aten.batch_norm(%a, None, None, %mean, %var, False, 0.1, 0.001, False) @"bn"
    return %b
  })";
  ASSERT_OK_AND_ASSIGN(
      const Comparison found,
      CompareEdited(kText, {{"%a: f32[2,4,4,4] = aten.conv2d(%x, %w)", R"(
        %q = quantized_decomposed.quantize_per_tensor(%w, 0.01, 0, -127, 127, i8)
        %r = quantized_decomposed.dequantize_per_tensor(%q, 0.01, 0, -127, 127, i8)
        %a: f32[2,4,4,4] = aten.conv2d(%x, %r))"}}));
  ASSERT_THAT(Names(found), ElementsAre("conv"));
  EXPECT_EQ(found.layers[0].layer.precision, Layer::Precision::kInt8Weights);
  EXPECT_NEAR(found.layers[0].weight()->max_abs_error, 0.005, 0.0005);
  EXPECT_GT(found.layers[0].cumulative->sqnr_db, 35);
}

TEST(Compare, FollowsBranches) {
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       CompareEdited(R"(graph(%x: f32[4,8]) {
    %size = aten.abs(%x) @"abs"
    %sum = aten.sum(%size) @"sum"
    %positive = aten.gt.Scalar(%sum, 0) @"gt"
    %y = higher_order.cond(%positive) @"cond" {
      %a = aten.cos(%x) @"taken"
      return %a
    } {
      %b = aten.sin(%x) @"skipped"
      return %b
    }
    return %y
  })",
                                     {{"aten.cos", "aten.cosh"}}));
  EXPECT_EQ(Find(found, "taken").local->sqnr_db, found.output.sqnr_db);
  EXPECT_FALSE(Find(found, "cond").local.has_value());
  EXPECT_THAT(found.unmatched, ElementsAre(Field(&UnmatchedLayer::reason,
                                                 HasSubstr("did not run"))));
}

TEST(Compare, RejectsUnrelatedModelsAndData) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kPerceptron));
  ASSERT_OK_AND_ASSIGN(const Model retrained, ModelFromText(kPerceptron, 1));
  ASSERT_OK_AND_ASSIGN(const Model attention, ModelFromText(kAttention));
  const Dataset data = RandomInputs(model, 1);
  EXPECT_THAT(Compare(model, retrained, data), FailsWith("unrelated"));
  EXPECT_THAT(Compare(model, attention, data), FailsWith("different inputs"));
  EXPECT_THAT(Compare(model, model, RandomInputs(attention, 1)),
              FailsWith("[16,8]"));
  EXPECT_THAT(Compare(model, model, RandomInputs(model, 0)),
              FailsWith("no inputs"));
}

TEST(Compare, ReadsEveryKindOfRecipe) {
  using enum Layer::Precision;
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kAttention));
  const Dataset data = RandomInputs(model, 8);
  for (const auto& [settings, precision] :
       std::map<std::string, Layer::Precision>{
           {"", kInt8},
           {"smoothing: 0.8", kInt8},
           {"precision: DYNAMIC_INT8", kDynamicInt8},
           {"precision: DYNAMIC_INT8 activations { per_token: true }",
            kDynamicInt8},
           {"precision: FLOAT16", kFloat16}}) {
    SCOPED_TRACE(settings);
    ASSERT_OK_AND_ASSIGN(
        Recipe recipe,
        ParseRecipe(absl::StrCat("version: 1 defaults {", settings, "}")));
    KeepFloat("k", recipe);
    ASSERT_OK_AND_ASSIGN(const QuantizedModel int8,
                         Quantize(model, data, recipe));
    ASSERT_OK_AND_ASSIGN(const Comparison found,
                         Compare(model, int8.model, data));
    ASSERT_OK_AND_ASSIGN(const OutputError output,
                         MeasureOutputError(model, int8.model, data));
    EXPECT_EQ(found.output.sqnr_db, output.sqnr_db);
    EXPECT_THAT(found.unmatched, IsEmpty());
    const LayerComparison& q = Find(found, "q");
    EXPECT_EQ(q.layer.precision, precision);
    EXPECT_GT(q.weight().value().sqnr_db, 35);
    EXPECT_EQ(q.local.value().sqnr_db, q.cumulative->sqnr_db);
    EXPECT_EQ(Find(found, "k").layer.precision, kFloat);
    EXPECT_EQ(Find(found, "k").local->sqnr_db, kIdenticalSqnrDb);
  }
}

TEST(Compare, GivesTheClippedShareAfterSmoothingOrAFloatPooling) {
  constexpr char kPooled[] = R"(graph(%x: f32[2,3,8,8]) {
    %w: f32[4,3,1,1] = get_attr "q.weight"
    %a: f32[2,3,4,4] = aten.max_pool2d(%x, [2, 2]) @"pool"
    %b: f32[2,4,4,4] = aten.conv2d(%a, %w) @"q"
    return %b
  })";
  for (const char* text : {kAttention, kPooled}) {
    ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(text));
    ASSERT_OK_AND_ASSIGN(
        const QuantizedModel int8,
        Quantize(model, RandomInputs(model, 2), OneScaleForEachTensor()));
    const at::Tensor larger =
        RandomInputs(model, 1).Read(0)->at(0).toTensor().mul(1e6);
    ASSERT_OK_AND_ASSIGN(
        const Comparison found,
        Compare(model, int8.model, Dataset::FromMemory({{larger}})));
    ASSERT_THAT(Find(found, "q").rounded, ::testing::SizeIs(1));
    EXPECT_EQ(Find(found, "q").rounded[0].clipped_share, 1);
  }
}

TEST(Compare, ComparesWhatPruningLeavesComparable) {
  constexpr char kText[] = R"(graph(%x: f32[8,16]) {
    %w1: f32[$0,16] = get_attr "fc1.weight"
    %w2: f32[$0,$0] = get_attr "fc2.weight"
    %w3: f32[16,$0] = get_attr "fc3.weight"
    %a = aten.linear(%x, %w1) @"$1.1"
    %b = aten.linear(%a, %w2) @"$1.2"
    %c = aten.linear(%b, %w3) @"$1.3"
    return %c
  })";
  ASSERT_OK_AND_ASSIGN(const Model model,
                       ModelFromText(absl::Substitute(kText, 32, "fc")));
  for (const char* name : {"fc", "renamed"}) {
    ASSERT_OK_AND_ASSIGN(const Model pruned,
                         ModelFromText(absl::Substitute(kText, 30, name), 1));
    EXPECT_THAT(Compare(model, pruned, RandomInputs(model, 1)),
                FailsWith("unrelated"));
    for (const char* weight : {"fc1.weight", "fc2.weight", "fc3.weight"}) {
      const at::Tensor part = AttributeOf(pruned, weight);
      part.copy_(AttributeOf(model, weight)
                     .slice(0, -part.size(0))
                     .slice(1, -part.size(1)));
    }
    ASSERT_OK_AND_ASSIGN(const Comparison found,
                         Compare(model, pruned, RandomInputs(model, 1)));
    ASSERT_THAT(Names(found), ElementsAre("fc.3")) << name;
    EXPECT_EQ(found.layers[0].cumulative->sqnr_db, found.output.sqnr_db);
    EXPECT_THAT(found.unmatched,
                ::testing::Contains(Field(&UnmatchedLayer::reason,
                                          HasSubstr("[8,32] and [8,30]"))));
  }
}

TEST(Compare, PairsAFoldedLayerWithTheEndOfWhatWasFolded) {
  constexpr char kText[] = R"(graph(%x: f32[2,3,6,6]) {
    %w: f32[4,3,3,3] = get_attr "conv.weight"
    %scale: f32[4,1,1] = get_attr "scale"
    %shift: f32[4,1,1] = get_attr "shift"
    %a: f32[2,4,4,4] = aten.conv2d(%x, %w) @"conv"
    %b: f32[2,4,4,4] = aten.mul.Tensor(%a, %scale) @"mul"
    %c: f32[2,4,4,4] = aten.add.Tensor(%b, %shift) @"add"
    return %c
  })";
  ASSERT_OK_AND_ASSIGN(
      const Comparison found,
      CompareEdited(kText, {{"%a: f32[2,4,4,4] = aten.conv2d(%x", R"(
        %r = aten.fake_quantize_per_tensor_affine(%x, 0.03, 0, -127, 127)
        %a: f32[2,4,4,4] = aten.conv2d(%r)"},
                            {R"(@"mul")", R"(@"times")"},
                            {R"(@"add")", R"(@"plus")"}}));
  ASSERT_THAT(Names(found), ElementsAre("conv"));
  EXPECT_DOUBLE_EQ(found.layers[0].cumulative->sqnr_db, found.output.sqnr_db);
  EXPECT_GT(found.layers[0].weight()->sqnr_db, 100);
}

TEST(Compare, AgreesWithPyTorchOnAModelFromTorchao) {
  const std::string folder = "numeric_suite/testdata/";
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(folder + "float.pt2"));
  ASSERT_OK_AND_ASSIGN(const Model int8, LoadModel(folder + "torchao.pt2"));
  ASSERT_OK_AND_ASSIGN(const auto expected,
                       ReadTensorFile(folder + "torchao_sqnr.safetensors"));
  ASSERT_OK_AND_ASSIGN(
      const Comparison found,
      Compare(model, int8, Dataset::FromMemory({*model.sample_inputs()})));
  EXPECT_THAT(found.unmatched, IsEmpty());
  ASSERT_EQ(expected.size(), 3);
  for (const auto& [name, value] : expected) {
    const LayerComparison& layer = Find(found, name);
    const at::Tensor& sqnr = value.toTensor();
    EXPECT_NEAR(layer.weight().value().sqnr_db, sqnr[0].item<double>(), 0.01);
    EXPECT_NEAR(layer.cumulative->sqnr_db, sqnr[1].item<double>(), 0.1) << name;
    EXPECT_GT(layer.local.value().sqnr_db, 30) << name;
    EXPECT_EQ(layer.layer.precision, Layer::Precision::kInt8);
  }
}

TEST(Compare, FindsAPlantedOutlier) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    ASSERT_OK_AND_ASSIGN(
        const auto planted,
        test::PlantedOutlier::Create(seed % 20, /*mild=*/seed >= 20));
    ASSERT_OK_AND_ASSIGN(const QuantizedModel int8,
                         Quantize(planted.model, RandomInputs(planted.model, 8),
                                  OneScaleForEachTensor()));
    ASSERT_OK_AND_ASSIGN(
        const Comparison found,
        Compare(planted.model, int8.model, RandomInputs(planted.model, 2, 1)));
    EXPECT_THAT(found.WorstFirst().front()->layer.name,
                ::testing::AnyOf(planted.producer, planted.reader))
        << "seed " << seed;
    EXPECT_EQ(Names(found), int8.quantized()) << "seed " << seed;
  }
}

TEST(Compare, HoldsNoInputBeyondItsCall) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kPerceptron));
  std::vector<at::Tensor> given;
  const Dataset watched(50, [&](size_t call) -> absl::StatusOr<Values> {
    ABSL_ASSIGN_OR_RETURN(Values inputs, RandomInputs(model, 50).Read(call));
    given.push_back(inputs[0].toTensor());
    // The first serves as the example for folding.
    EXPECT_LE(absl::c_count_if(given,
                               [](const at::Tensor& tensor) {
                                 return tensor.use_count() > 1;
                               }),
              2);
    return inputs;
  });
  ASSERT_OK_AND_ASSIGN(const Comparison found, Compare(model, model, watched));
  EXPECT_EQ(found.layers.back().cumulative->elements, 50 * 16 * 4);
}

TEST(AddCosts, GivesEachLayerItsKernel) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kAttention));
  const Dataset data = RandomInputs(model, 2);
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, Quantize(model, data));
  ASSERT_OK_AND_ASSIGN(Comparison found, Compare(model, int8.model, data));
  ASSERT_OK(AddCosts(int8.model, *data.Read(0), found));
  for (const LayerComparison& layer : found.layers) {
    EXPECT_TRUE(layer.milliseconds.has_value()) << layer.layer.name;
    EXPECT_NE(layer.kernel, "") << layer.layer.name;
    if (!layer.weights.empty())
      EXPECT_GT(layer.milliseconds, 0) << layer.layer.name;
  }
}

TEST(ShadowModel, TellsTheCallersLoggerAndChangesNoOutput) {
  struct Logger : ShadowLogger {
    absl::Status Log(const Layer& layer, const at::Tensor& reference,
                     const at::Tensor& other) override {
      names.push_back(layer.name);
      EXPECT_GT(MeasureError(reference, other)->sqnr_db, 25);
      EXPECT_FALSE(reference.equal(other));
      return answer;
    }
    std::vector<std::string> names;
    absl::Status answer;
  } logger;
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromText(kAttention));
  const Dataset data = RandomInputs(model, 2);
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, Quantize(model, data));
  ASSERT_OK_AND_ASSIGN(ShadowModel shadowed,
                       ShadowModel::Create(model, int8.model, {"aten.linear"}));
  ASSERT_OK_AND_ASSIGN(const Values outputs,
                       shadowed.Run(*data.Read(0), logger));
  EXPECT_THAT(logger.names, ElementsAre("q", "k", "v"));
  ASSERT_OK_AND_ASSIGN(const Values plain,
                       Interpreter::Create(int8.model)->Run(*data.Read(0)));
  EXPECT_TRUE(outputs[0].toTensor().equal(plain[0].toTensor()));

  logger.answer = absl::CancelledError("enough");
  EXPECT_THAT(shadowed.Run(*data.Read(0), logger), FailsWith("enough"));
  EXPECT_THAT(ShadowModel::Create(model, int8.model, {"Liner"}),
              FailsWith("Liner"));
}

}  // namespace
}  // namespace graft
