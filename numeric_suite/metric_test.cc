// The figures of each output, the causes of errors, and grouped encodings.

#include "graft/numeric_suite/metric.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/quantizer/quantize.h"

namespace graft {
namespace {

using test::ModelFromText;
using test::RandomInputs;
using ::testing::IsEmpty;
using Cause = LayerComparison::Cause;
using Kind = OutputRole::Kind;

constexpr char kEncoder[] = R"(graph(%x: f32[4,8,40]) {
  %w1: f32[64,40] = get_attr "fc1.weight"
  %w2: f32[16,64] = get_attr "fc2.weight"
  %a: f32[4,8,64] = aten.linear(%x, %w1) @"fc1"
  %tokens: f32[4,8,64] = aten.layer_norm(%a, [64]) @"norm"
  %pooled: f32[4,64] = aten.mean.dim(%tokens, [1]) @"pool"
  %logits: f32[4,8,16] = aten.linear(%tokens, %w2) @"fc2"
  %shares: f32[4,8,16] = aten.softmax.int(%logits, -1) @"softmax"
  %picks: i64[4,8] = aten.argmax(%logits, -1) @"argmax"
  %other: f32[4,8,16] = aten.exp(%logits) @"exp"
  return $0
})";

Model Encoder(absl::string_view outputs) {
  return ModelFromText(absl::Substitute(kEncoder, outputs)).value();
}

Comparison CompareWith(const Model& model, absl::string_view recipe,
                       const Dataset& inputs,
                       const CompareOptions& options = {}) {
  const QuantizedModel quantized =
      Quantize(model, RandomInputs(model, 16, 1), ParseRecipe(recipe).value())
          .value();
  return Compare(model, quantized.model, inputs, options).value();
}

const LayerComparison& LayerCalled(const Comparison& comparison,
                                   absl::string_view name) {
  return *std::ranges::find(
      comparison.layers, name,
      [](const LayerComparison& layer) { return layer.layer.name; });
}

TEST(OutputFigures, SuitEachOutput) {
  const Model model = Encoder("%pooled, %logits, %shares, %picks, %other");
  const OutputError error =
      CompareWith(model, "version: 1", RandomInputs(model, 2)).output;
  std::vector<Kind> kinds;
  for (const OutputFigures& figures : error.figures) {
    kinds.push_back(figures.role.kind);
    EXPECT_EQ(figures.mean_cosine.has_value(),
              kinds.back() == Kind::kEmbedding);
    EXPECT_EQ(figures.kl_divergence.has_value(), figures.role.has_classes());
    EXPECT_EQ(figures.top1_agreement.has_value(),
              figures.role.has_classes() || kinds.back() == Kind::kIntegers);
  }
  ASSERT_EQ(kinds,
            (std::vector{Kind::kEmbedding, Kind::kScores, Kind::kProbabilities,
                         Kind::kIntegers, Kind::kNumbers}));
  EXPECT_NEAR(*error.figures[1].kl_divergence, *error.figures[2].kl_divergence,
              1e-7);
  EXPECT_EQ(error.figures[1].top1_agreement, error.figures[3].top1_agreement);
}

TEST(Metric, NeedsAnOutputThatSuitsIt) {
  const Model model = Encoder("%pooled");
  const Dataset data = RandomInputs(model, 1);
  EXPECT_FALSE(MeasureOutputError(model, model, data)->top1_agreement);
  EXPECT_THAT(MeasureMetric(model, model, data, {Metric::Kind::kTop1}),
              FailsWith("returns an embedding"));
  EXPECT_EQ(MeasureMetric(model, model, data, {Metric::Kind::kTop1, "0"})
                ->metric->reached,
            1);
}

TEST(Metric, HasTheValuesOfItsDefinition) {
  const Model model =
      ModelFromText("graph(%x: f32[3,2]) { return %x }").value();
  const at::Tensor reference =
      at::tensor({0.0, std::log(3.0), 1.0, 0.0, 2.0, 0.0}).view({3, 2});
  const at::Tensor other =
      at::tensor({std::log(3.0), 0.0, 1.0, 0.0, 2.0, 0.0}).view({3, 2});
  const auto measure = [&](Metric::Kind kind,
                           const std::vector<int64_t>& labels) {
    const Dataset data(
        1, [](size_t) { return Values(); },
        [&](size_t) { return c10::IValue(at::tensor(labels)); });
    OutputErrorAccumulator error(model, Metric{kind});
    const absl::Status added =
        error.AddWhatMatches({reference}, {other}, data, 0);
    return added.ok() ? absl::StatusOr<double>(error.error().metric->reached)
                      : added;
  };
  using enum Metric::Kind;
  EXPECT_DOUBLE_EQ(*measure(kTop1, {}), 2.0 / 3);
  EXPECT_DOUBLE_EQ(*measure(kCosine, {}), 2.0 / 3);
  // From (1/4, 3/4) to (3/4, 1/4) in one row of three.
  EXPECT_NEAR(*measure(kKl, {}), std::log(3.0) / 6, 1e-12);
  EXPECT_DOUBLE_EQ(*measure(kAccuracy, {1, 0, 0}), 1.0 / 3);
  EXPECT_DOUBLE_EQ(*measure(kAccuracy, {0, 0, -100}), -0.5);
  EXPECT_THAT(measure(kAccuracy, {1, 0}), FailsWith("2 labels for 3 rows"));
  EXPECT_THAT(measure(kAccuracy, {1, 0, 2}), FailsWith("2 classes"));
}

Dataset Scaled(const Model& model, double factor) {
  return {2, [data = RandomInputs(model, 2), factor](size_t i) {
            return Values{data.Read(i)->at(0).toTensor().mul(factor)};
          }};
}

TEST(Cause, IsTheCalibrationForInputsOfAnotherScale) {
  const Model model = Encoder("%logits");
  for (const double factor : {1.0, 10.0, 0.03}) {
    const Comparison found =
        CompareWith(model, "version: 1", Scaled(model, factor));
    EXPECT_EQ(found.Miscalibrated(), factor == 1 ? nullptr : &found.layers[0]);
    EXPECT_EQ(found.LayersToKeepFloat().empty(), factor != 1);
  }
}

TEST(Cause, TellsWeightsFromStepsAndClipping) {
  const Model model = Encoder("%logits");
  const auto cause = [&](absl::string_view settings) {
    const Comparison found = CompareWith(
        model,
        absl::Substitute(
            R"(version: 2 layers { select: "fc2" settings { $0 } })", settings),
        RandomInputs(model, 2));
    EXPECT_EQ(found.Miscalibrated(), nullptr);
    return LayerCalled(found, "fc2").cause();
  };
  EXPECT_EQ(cause("precision: FLOAT"), Cause::kNone);
  EXPECT_EQ(cause("weights { bits: 4 }"), Cause::kWeights);
  EXPECT_EQ(cause("activations { range { min: -1 max: 1 } }"),
            Cause::kClipping);
  EXPECT_EQ(cause("activations { range { min: -99 max: 99 } }"),
            Cause::kActivations);
}

TEST(Compare, PairsGroupedLayersAndTheirScaledInputs) {
  // 40 columns leave the last group of fc1 short.
  const Model model = Encoder("%logits");
  for (const char* more : {"", "smoothing: 0.5"}) {
    for (const int bits : {4, 8}) {
      SCOPED_TRACE(absl::StrCat(bits, more));
      const Comparison found = CompareWith(
          model,
          absl::Substitute("version: 2 defaults { precision: GROUPED weights { "
                           "bits: $0 } $1 }",
                           bits, more),
          RandomInputs(model, 2));
      EXPECT_THAT(found.unmatched, IsEmpty());
      for (const char* name : {"fc1", "fc2"}) {
        const LayerComparison& layer = LayerCalled(found, name);
        EXPECT_EQ(layer.layer.precision, bits == 4
                                             ? Layer::Precision::kGroupedInt4
                                             : Layer::Precision::kGroupedInt8);
        // At eight bits the input's rounding doubles the noise.
        EXPECT_NEAR(layer.weight()->sqnr_db, bits == 4 ? 22 : 46, 3);
        EXPECT_NEAR(layer.local->sqnr_db,
                    layer.weight()->sqnr_db - (bits == 4 ? 0 : 3), 1.5);
      }
    }
  }
}

TEST(Compare, UndoesTheScalesOfAConvolutionsInputChannels) {
  ASSERT_OK_AND_ASSIGN(const Model model,
                       ModelFromText(R"(graph(%x: f32[2,4,6,6]) {
    %w1: f32[8,4,1,1] = get_attr "first.weight"
    %w2: f32[8,4,3,3] = get_attr "second.weight"
    %a: f32[2,8,6,6] = aten.conv2d(%x, %w1) @"first"
    %b: f32[2,8,4,4] = aten.conv2d(%a, %w2, groups=2) @"second"
    return %b
  })"));
  test::AttributeOf(model, "first.weight")[5].mul_(4);
  const Comparison found = CompareWith(
      model, "version: 2 defaults { activations { per_channel: true } }",
      RandomInputs(model, 2));
  EXPECT_THAT(found.unmatched, IsEmpty());
  for (const LayerComparison& layer : found.layers) {
    EXPECT_GT(layer.weight()->sqnr_db, 30) << layer.layer.name;
    EXPECT_GT(layer.local->sqnr_db, 30) << layer.layer.name;
  }
}

}  // namespace
}  // namespace graft
