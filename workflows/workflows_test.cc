#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/workflows/compare.h"
#include "graft/workflows/optimize.h"
#include "graft/workflows/quantize.h"
#include "graft/workflows/rewrite.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

Model Network() {
  Model model = test::ModelFromText(R"(graph(%x: f32[4,8,3,3]) {
      %w: f32[8,8,1,1] = get_attr "w"
      %v: f32[5,3] = get_attr "v"
      %c: f32[4,8,3,3] = aten.conv2d(%x, %w)
      %m: f32[4,8,3,3] = aten.mul.Tensor(%c, 2)
      %r: f32[4,8,3,3] = aten.relu(%m)
      %y: f32[4,8,3,5] = aten.linear(%r, %v)
      return %y })")
                    .value();
  model.set_sample_inputs(test::RandomInputs(model, 1).Read(0).value());
  return model;
}

Rule ReluTo(absl::string_view call) {
  return RuleFromGraphs(
             "rule",
             Pattern::Parse("graph(%x) { %y = aten.relu(%x) return %y }",
                            DispatcherSchemas())
                 .value(),
             ParseGraph(absl::StrCat("graph(%x) { %y = ", call, " return %y }"),
                        DispatcherSchemas())
                 .value())
      .value();
}

bool Calls(const Model& model, absl::string_view target) {
  return !model.graph().NodesWithTarget(target).empty();
}

TEST(OptimizeAndCheck, ChecksOnTheModelsOwnInputsAndTellsItsProgress) {
  Model model = Network();
  std::vector<std::string> stages;
  ASSERT_OK_AND_ASSIGN(
      const OptimizeReport report,
      OptimizeAndCheck(
          model, {.progress = [&](absl::string_view stage, size_t, size_t) {
            stages.emplace_back(stage);
          }}));
  EXPECT_TRUE(report.agreement && report.ok());
  EXPECT_THAT(report.folds.fired, ElementsAre(Pair("fold_conv_mul_or_div", 1)));
  EXPECT_THAT(stages, ElementsAre("folding", "checking"));
  EXPECT_FALSE(Calls(model, "aten.mul.Tensor"));
}

TEST(OptimizeAndCheck, LeavesTheModelIfAPassIsWrong) {
  constexpr FrozenPass kWrong = {
      .name = "wrong",
      .rules = [](const PassContext&) -> absl::StatusOr<std::vector<Rule>> {
        return std::vector{ReluTo("aten.abs(%x)")};
      }};
  Model model = Network();
  ASSERT_OK_AND_ASSIGN(
      const OptimizeReport report,
      OptimizeAndCheck(model, {.freeze = {.folds = {.add = {kWrong}}}}));
  EXPECT_FALSE(report.ok());
  EXPECT_TRUE(Calls(model, "aten.relu.default") &&
              Calls(model, "aten.mul.Tensor"));
}

TEST(OptimizeAndCheck, ChecksBeforeThePassesThatNoCpuRuns) {
  Model model = Network();
  ASSERT_OK_AND_ASSIGN(
      const OptimizeReport report,
      OptimizeAndCheck(model,
                       {.freeze = {.folds = {.target = Target::kCuda}}}));
  EXPECT_TRUE(report.agreement && report.ok());
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("cannot be checked")));
  EXPECT_TRUE(Calls(model, "aten.cudnn_convolution_relu.default"));
}

TEST(RewriteAndCheck, KeepsOnlyWhatAgreesUnlessToldOtherwise) {
  Model model = Network();
  ASSERT_OK_AND_ASSIGN(RewriteOutcome outcome,
                       RewriteAndCheck({ReluTo("aten.abs(%x)")}, model));
  EXPECT_EQ(outcome.verdict, RewriteOutcome::Verdict::kDiffers);
  EXPECT_TRUE(Calls(model, "aten.relu.default"));
  ASSERT_OK_AND_ASSIGN(outcome, RewriteAndCheck({ReluTo("aten.abs(%x)")}, model,
                                                {.verify = false}));
  EXPECT_TRUE(outcome.ok() && Calls(model, "aten.abs.default"));

  model = Network();
  ASSERT_OK_AND_ASSIGN(
      outcome, RewriteAndCheck({ReluTo("aten.clamp_min(%x, 0)")}, model));
  EXPECT_TRUE(outcome.ok() && outcome.agreement &&
              Calls(model, "aten.clamp_min.default"));
}

TEST(QuantizeAndCheck, GivesWhatShardsGiveAndWhatCompareMeasures) {
  const Model model = Network();
  const Dataset data = test::RandomInputs(model, 8);
  ASSERT_OK_AND_ASSIGN(const QuantizeReport report,
                       QuantizeAndCheck(model, {.calibration = {{data}}}));
  ASSERT_TRUE(report.ok());
  EXPECT_EQ(report.measured_on, QuantizeReport::Data::kCalibration);
  EXPECT_GT(report.sqnr_db, 25);

  ASSERT_OK_AND_ASSIGN(const CalibrateReport shard,
                       CalibrateModel(model, {.calibration = {{data}}}));
  ASSERT_OK_AND_ASSIGN(
      const QuantizeReport again,
      QuantizeAndCheck(
          model, {.statistics = {{shard.statistics}}, .validation = data}));
  EXPECT_EQ(again.sqnr_db, report.sqnr_db);

  ASSERT_OK_AND_ASSIGN(
      const CompareReport compared,
      CompareLayers(model, report.quantized.model, {.inputs = data}));
  EXPECT_NEAR(compared.comparison.output.sqnr_db, *report.sqnr_db, 0.01);
  EXPECT_TRUE(compared.origin && compared.origin->needs_calibration);
}

TEST(QuantizeAndCheck, CallsAModelRuinedAndRepairsItToABudget) {
  ASSERT_OK_AND_ASSIGN(const auto planted,
                       test::PlantedOutlier::Create(/*seed=*/0));
  QuantizeJob job = {.calibration = {{test::RandomInputs(planted.model, 16)}}};
  job.recipe.value.set_version(1);  // Whose defaults do not cure an outlier.
  EXPECT_EQ(QuantizeAndCheck(planted.model, job).value().verdict,
            QuantizeReport::Verdict::kRuined);
  job.min_sqnr_db = 20;
  ASSERT_OK_AND_ASSIGN(const QuantizeReport repaired,
                       QuantizeAndCheck(planted.model, job));
  EXPECT_TRUE(repaired.ok());
  EXPECT_EQ(repaired.measured_on, QuantizeReport::Data::kHeldOut);
  EXPECT_THAT(repaired.search->kept, ::testing::Contains(planted.reader));
  job.min_sqnr_db = 200;
  EXPECT_EQ(QuantizeAndCheck(planted.model, job).value().verdict,
            QuantizeReport::Verdict::kBudgetMissed);
}

}  // namespace
}  // namespace graft
