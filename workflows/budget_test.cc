// QuantizeAndCheck() with a budget.

#include <ATen/core/Tensor.h>

#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/substitute.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/quantize.h"

namespace graft {
namespace {

using test::RandomInputs;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum Metric::Kind;

// Scores that are the sum of six layers, of which each counts a third as much
// as the one before.
Model Branches() {
  std::string text = "graph(%x: f32[64,64]) {\n";
  for (int i = 0; i < 6; ++i) {
    absl::SubstituteAndAppend(&text, R"(
      %w$0: f32[64,64] = get_attr "fc$0.weight"
      %y$0: f32[64,64] = aten.linear(%x, %w$0) @"fc$0"
      %z$0: f32[64,64] = aten.sub(%y$0, %$1) @"logits$0"
    )",
                              i, i == 0 ? "x" : absl::StrCat("z", i - 1));
  }
  Model model = test::ModelFromText(text + "return %z5 }").value();
  for (int i = 0; i < 6; ++i) {
    test::AttributeOf(model, absl::StrCat("fc", i, ".weight"))
        .mul_(4 * std::pow(3, -i));
  }
  return model;
}

QuantizeJob GroupedJob(const Model& model, const Budget& budget) {
  QuantizeJob job = {.calibration = {{RandomInputs(model, 16)}},
                     .budget = budget};
  job.recipe.value.mutable_defaults()->set_precision(proto::Settings::GROUPED);
  return job;
}

std::vector<int> Bits(const QuantizeReport& report) {
  std::vector<int> bits;
  for (const LayerChoice& layer : report.quantized.layers) {
    bits.push_back(layer.weight_bits);
  }
  return bits;
}

TEST(Budget, MovesLayersBetweenInt4Int8AndFloat) {
  const Model model = Branches();
  const auto bits_for = [&](double sqnr_db) {
    const QuantizeReport report =
        QuantizeAndCheck(model, GroupedJob(model, {.limit = sqnr_db})).value();
    EXPECT_TRUE(report.ok());
    EXPECT_GE(report.error->metric->reached, sqnr_db);
    return Bits(report);
  };
  // int4 gives some 21 dB and int8 some 42, and each branch 9.5 dB less noise.
  EXPECT_THAT(bits_for(15), ElementsAre(4, 4, 4, 4, 4, 4));
  EXPECT_THAT(bits_for(26), ElementsAre(8, 4, 4, 4, 4, 4));
  EXPECT_THAT(bits_for(55), ElementsAre(32, 32, 8, 8, 4, 4));
}

TEST(Budget, HoldsOnFreshData) {
  const Model model = Branches();
  for (const Budget& budget : {Budget{{kKl}, 0.002}, Budget{{kCosine}, 0.9995},
                               Budget{{kTop1}, 0.95}}) {
    SCOPED_TRACE(budget.metric.name());
    ASSERT_OK_AND_ASSIGN(const QuantizeReport report,
                         QuantizeAndCheck(model, GroupedJob(model, budget)));
    ASSERT_TRUE(report.ok());
    EXPECT_EQ(Bits(report).front(), 8);
    EXPECT_EQ(Bits(report).back(), 4);
    ASSERT_OK_AND_ASSIGN(
        const OutputError fresh,
        MeasureMetric(model, report.quantized.model, RandomInputs(model, 16, 1),
                      budget.metric));
    EXPECT_GE(budget.Margin(report.error->metric->reached), 0);
    EXPECT_GE(budget.Margin(fresh.metric->reached), 0)
        << report.search->summary << ::testing::PrintToString(Bits(report));
  }
}

TEST(Budget, KeepsTheBitsThatWereAskedFor) {
  const Model model = Branches();
  QuantizeJob job = GroupedJob(model, {.limit = 15});
  job.recipe.value.mutable_defaults()->mutable_weights()->set_bits(8);
  EXPECT_THAT(Bits(QuantizeAndCheck(model, job).value()),
              ElementsAre(8, 8, 8, 8, 8, 8));
}

TEST(Budget, WidensFurtherIfTheCheckMisses) {
  const Model model = Branches();
  // Larger inputs give larger scores, and so a larger divergence.
  const Dataset usual = RandomInputs(model, 4, 1);
  QuantizeJob job = GroupedJob(model, {{kKl}, 0.002});
  job.validation = Dataset(usual.size(), [&](size_t i) {
    return Values{usual.Read(i)->at(0).toTensor().mul(8)};
  });
  ASSERT_OK_AND_ASSIGN(const QuantizeReport report,
                       QuantizeAndCheck(model, job));
  EXPECT_TRUE(report.ok());
  EXPECT_GT(report.search->checks, 1);
  EXPECT_THAT(report.search->summary, HasSubstr("leans to the good side"));
  EXPECT_DOUBLE_EQ(
      report.error->metric->reached,
      MeasureMetric(model, report.quantized.model, *job.validation, {kKl})
          ->metric->reached);
}

// Minus the mean distance from the outputs of `exact`.
absl::StatusOr<double> Closeness(const Model& exact, const Model& model,
                                 const Dataset& data, std::set<float>& seen) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter first, Interpreter::Create(exact));
  ABSL_ASSIGN_OR_RETURN(const Interpreter second, Interpreter::Create(model));
  double sum = 0;
  for (size_t i = 0; i < data.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Values x, data.Read(i));
    seen.insert(x[0].toTensor()[0][0].item<float>());
    const at::Tensor y = first.Run(x)->at(0).toTensor();
    sum -= second.Run(x)->at(0).toTensor().sub(y).abs().mean().item<double>();
  }
  return sum / static_cast<double>(data.size());
}

TEST(Budget, TakesACallbackAndEndsOnDataOfItsOwn) {
  const Model model = Branches();
  std::vector<std::set<float>> seen;
  const Metric metric =
      Metric::Custom([&](const Model& candidate, const Dataset& data) {
        return Closeness(model, candidate, data, seen.emplace_back());
      });
  ASSERT_OK_AND_ASSIGN(
      const QuantizeReport report,
      QuantizeAndCheck(model, GroupedJob(model, {metric, 0.06})));
  ASSERT_TRUE(report.ok());
  EXPECT_EQ(Bits(report).front(), 8);
  EXPECT_EQ(Bits(report).back(), 4);
  EXPECT_LE(report.error->metric->reached, 0.06);
  EXPECT_EQ(report.calibration_calls, 8);
  // The last two scores are of the float model and of the result.
  ASSERT_EQ(report.search->checks, 1);
  EXPECT_EQ(seen.back().size(), 4);
  EXPECT_EQ(absl::c_count(seen, seen.back()), 2);
  for (const float example : seen.back()) {
    EXPECT_FALSE(seen.front().contains(example));
  }
}

TEST(Budget, SaysWhatIsWrong) {
  const Model model = Branches();
  const auto run = [&](const Budget& budget) {
    return QuantizeAndCheck(model, GroupedJob(model, budget));
  };
  const auto scoring = [](const absl::StatusOr<double>& score) {
    return Metric::Custom([=](const Model&, const Dataset&) { return score; });
  };
  EXPECT_THAT(run({{kTop1}, 99}), FailsWith("from 0 to 1"));
  EXPECT_THAT(run({{kAccuracy}, 0.01}), FailsWith("needs a tensor \"labels\""));
  EXPECT_THAT(run({{kKl, "boxes"}, 0.01}), FailsWith("no output \"boxes\""));
  EXPECT_THAT(run({scoring(NAN), 1}), FailsWith("gave the score nan"));
  EXPECT_THAT(run({scoring(absl::InternalError("no luck")), 1}),
              FailsWith("callback: no luck"));

  ASSERT_OK_AND_ASSIGN(const QuantizeReport missed, run({{kKl}, 0}));
  EXPECT_EQ(missed.verdict, QuantizeReport::Verdict::kBudgetMissed);
  EXPECT_THAT(missed.warnings, IsEmpty());
  EXPECT_THAT(run({{kTop1}, 0.999})->warnings,
              ElementsAre(HasSubstr("finer than 256 rows")));
}

}  // namespace
}  // namespace graft
