#include "graft/quantizer/search/search.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/substitute.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"
#include "graft/quantizer/quantize.h"
#include "graft/quantizer/search/holdout.h"

namespace graft {
namespace {

using test::PlantedOutlier;
using test::RandomInputs;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr size_t kCalls = 24;

// Static int8, with none of the defaults that would cure an outlier.
Recipe Plain() { return ParseRecipe("version: 1").value(); }

absl::StatusOr<SearchResult> Search(const Model& model, SearchOptions options) {
  options.recipe.MergeFrom(Plain());
  ABSL_ASSIGN_OR_RETURN(const Holdout data,
                        HoldOut(RandomInputs(model, kCalls)));
  ABSL_ASSIGN_OR_RETURN(const Model prepared, Prepare(model));
  ABSL_ASSIGN_OR_RETURN(Statistics seen, Calibrate(prepared, data.calibration));
  ABSL_ASSIGN_OR_RETURN(Converter converter,
                        Converter::Create(prepared, std::move(seen)));
  return SearchRecipe(prepared, converter, data.validation, options);
}

// On inputs that neither calibration nor the search has seen.
double FreshSqnr(const Model& model, const Model& int8) {
  return MeasureOutputError(model, int8, RandomInputs(model, 8, 1))
      .value()
      .sqnr_db;
}

double PlainSqnr(const Model& model, const Recipe& recipe) {
  return FreshSqnr(
      model,
      Quantize(model, RandomInputs(model, kCalls), recipe).value().model);
}

TEST(SearchRecipe, RepairsAPlantedOutlierWithAQuarterOfTheLayersAtMost) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_OK_AND_ASSIGN(const auto planted, PlantedOutlier::Create(seed));
    Recipe repair = Plain();
    KeepFloat(planted.producer, repair);
    KeepFloat(planted.reader, repair);
    const double budget = PlainSqnr(planted.model, repair) - 3;
    ASSERT_OK_AND_ASSIGN(const SearchResult result,
                         Search(planted.model, {.min_sqnr_db = budget}));
    SCOPED_TRACE(result.ToString());
    EXPECT_LT(result.initial_sqnr_db, budget);
    EXPECT_TRUE(result.met);
    EXPECT_GE(FreshSqnr(planted.model, result.quantized.model), budget);
    EXPECT_THAT(result.kept, Contains(planted.reader));
    EXPECT_LE(4 * std::ssize(result.quantized.kept_float()), planted.layers);
  }
}

// One model's SQNR differs by several decibels from one small sample to the
// next, because the few values that leave the calibrated ranges make most of
// the noise. So this takes the budget from the data that the search is judged
// on.
TEST(SearchRecipe, DoesAsWellAsTheKnownRepairOfAMildOutlier) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_OK_AND_ASSIGN(const auto planted,
                         PlantedOutlier::Create(seed, /*mild=*/true));
    ASSERT_OK_AND_ASSIGN(const Holdout data,
                         HoldOut(RandomInputs(planted.model, kCalls)));
    const auto held_out_sqnr = [&](const Model& int8) {
      return MeasureOutputError(planted.model, int8, data.validation)
          .value()
          .sqnr_db;
    };
    Recipe repair = Plain();
    KeepFloat(planted.producer, repair);
    KeepFloat(planted.reader, repair);
    const double budget =
        held_out_sqnr(
            Quantize(planted.model, data.calibration, repair).value().model) -
        3;
    ASSERT_OK_AND_ASSIGN(const SearchResult result,
                         Search(planted.model, {.min_sqnr_db = budget}));
    SCOPED_TRACE(result.ToString());
    EXPECT_GE(held_out_sqnr(result.quantized.model), budget);
    EXPECT_EQ(result.kept.empty(), result.initial_sqnr_db >= budget);
    // The two of the repair, and one for headroom.
    EXPECT_LE(result.quantized.kept_float().size(), 3);
  }
}

TEST(SearchRecipe, FindsATensorThatTwoLayersRead) {
  ASSERT_OK_AND_ASSIGN(const Model model,
                       test::ModelFromText(R"(graph(%x: f32[64,16]) {
    %w1: f32[16,16] = get_attr "first.weight"
    %b1: f32[16] = get_attr "first.bias"
    %w2: f32[16,16] = get_attr "left.weight"
    %w3: f32[16,16] = get_attr "right.weight"
    %w4: f32[16,16] = get_attr "last.weight"
    %a: f32[64,16] = aten.linear(%x, %w1, %b1) @"first"
    %b: f32[64,16] = aten.linear(%a, %w2) @"left"
    %c: f32[64,16] = aten.linear(%a, %w3) @"right"
    %d: f32[64,16] = aten.maximum(%b, %c) @"join"
    %e: f32[64,16] = aten.linear(%d, %w4) @"last"
    return %e
  })"));
  test::AttributeOf(model, "first.bias")[0].fill_(300);
  test::AttributeOf(model, "left.weight").select(1, 0).zero_();
  test::AttributeOf(model, "right.weight").select(1, 0).zero_();
  Recipe one = Plain();
  KeepFloat("left", one);
  ASSERT_LT(PlainSqnr(model, one), 20);

  ASSERT_OK_AND_ASSIGN(const SearchResult result,
                       Search(model, {.min_sqnr_db = 28}));
  EXPECT_THAT(result.kept, ElementsAre("left", "right"));
  EXPECT_DOUBLE_EQ(result.work_share, 0.5);
  EXPECT_EQ(result.added_weight_bytes, 2 * 16 * 16 * 3);
  EXPECT_THAT(result.ToString(), HasSubstr("kept in float: left, right"));
}

TEST(SearchRecipe, GivesARecipeThatMakesTheModelAgain) {
  ASSERT_OK_AND_ASSIGN(const auto planted, PlantedOutlier::Create(3));
  SearchOptions options = {.min_sqnr_db = 34};
  KeepFloat("layer0", options.recipe);
  int reports = 0;
  options.progress = [&](absl::string_view, size_t, size_t) { ++reports; };
  ASSERT_OK_AND_ASSIGN(const SearchResult result,
                       Search(planted.model, options));
  EXPECT_THAT(result.quantized.kept_float(), Contains("layer0"));
  EXPECT_GE(reports, planted.layers - 1);

  ASSERT_OK_AND_ASSIGN(const Holdout data,
                       HoldOut(RandomInputs(planted.model, kCalls)));
  ASSERT_OK_AND_ASSIGN(
      const QuantizedModel again,
      Quantize(planted.model, data.calibration, result.quantized.recipe));
  EXPECT_EQ(FreshSqnr(result.quantized.model, again.model), kIdenticalSqnrDb);
}

TEST(SearchRecipe, HandlesBudgetsThatAreTrivialOrOutOfReach) {
  ASSERT_OK_AND_ASSIGN(const auto planted, PlantedOutlier::Create(1));
  ASSERT_OK_AND_ASSIGN(const SearchResult easy,
                       Search(planted.model, {.min_sqnr_db = -10}));
  EXPECT_TRUE(easy.met);
  EXPECT_THAT(easy.kept, IsEmpty());

  ASSERT_OK_AND_ASSIGN(const SearchResult hard,
                       Search(planted.model, {.min_sqnr_db = 100}));
  EXPECT_FALSE(hard.met);
  EXPECT_EQ(hard.quantized.quantized().size(), 1);
  EXPECT_THAT(hard.ToString(),
              HasSubstr("only the all-float model meets 100 dB"));
}

TEST(SearchRecipe, FindsTheNoisyLayersOfAModelTooLargeToTryEach) {
  constexpr int kLayers = 120;
  std::string text = "graph(%x: f32[8,8]) {";
  for (int i = 0; i < kLayers; ++i) {
    absl::SubstituteAndAppend(&text, R"(
        %w$0: f32[8,8] = get_attr "fc$0.weight"
        %y$0: f32[8,8] = aten.linear(%x, %w$0) @"fc$0"
        %z$0: f32[8,8] = aten.sub(%y$0, %$1))",
                              i, i == 0 ? "x" : absl::StrCat("z", i - 1));
  }
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      test::ModelFromText(absl::StrCat(text, " return %z", kLayers - 1, " }")));
  test::AttributeOf(model, "fc17.weight").mul_(1000);
  test::AttributeOf(model, "fc90.weight").mul_(1000);
  ASSERT_OK_AND_ASSIGN(
      const SearchResult result,
      Search(model, {.min_sqnr_db = 60, .multiplications = 0}));
  EXPECT_THAT(result.kept, ElementsAre("fc17", "fc90"));
  EXPECT_LT(result.trials, kLayers / 2);
}

std::vector<int64_t> Contents(const Dataset& data) {
  std::vector<int64_t> contents;
  for (size_t i = 0; i < data.size(); ++i) {
    const at::Tensor rows = data.Read(i).value()[0].toTensor();
    for (int64_t row = 0; row < rows.size(0); ++row) {
      contents.push_back(rows[row].item<int64_t>());
    }
  }
  return contents;
}

absl::StatusOr<Holdout> SplitOf(int64_t calls, int64_t rows) {
  std::vector<Values> data;
  for (const at::Tensor& call :
       at::arange(calls * rows).view({calls, rows, 1}).unbind()) {
    data.push_back({call});
  }
  return HoldOut(Dataset::FromMemory(std::move(data)));
}

TEST(HoldOut, SplitsCallsOrElseRows) {
  ASSERT_OK_AND_ASSIGN(const Holdout calls, SplitOf(8, 1));
  EXPECT_THAT(Contents(calls.calibration), ElementsAre(0, 1, 2, 4, 5, 6));
  EXPECT_THAT(Contents(calls.validation), ElementsAre(3, 7));
  ASSERT_OK_AND_ASSIGN(const Holdout rows, SplitOf(1, 5));
  EXPECT_THAT(Contents(rows.calibration), ElementsAre(0, 2, 4, 0, 2));
  EXPECT_THAT(Contents(rows.validation), ElementsAre(1, 3, 1, 3, 1));
  EXPECT_THAT(SplitOf(1, 1), FailsWith("two examples"));
}

TEST(HoldOutTwice, GivesThreeSetsWithTheirLabels) {
  const auto split = [](int64_t calls, int64_t rows) {
    const at::Tensor all = at::arange(calls * rows).view({calls, rows, 1});
    const absl::StatusOr<DoubleHoldout> parts = HoldOutTwice(Dataset(
        calls, [=](size_t i) { return Values{all[i]}; },
        [=](size_t i) { return c10::IValue(all[i].flatten()); }));
    std::vector<std::vector<int64_t>> contents;
    if (!parts.ok()) return contents;
    for (const Dataset& part :
         {parts->calibration, parts->validation, parts->check}) {
      contents.push_back(Contents(part));
      EXPECT_TRUE(part.ReadLabels(0)->toTensor().flatten().equal(
          part.Read(0)->at(0).toTensor().flatten()));
    }
    return contents;
  };
  using Sets = std::vector<std::vector<int64_t>>;
  EXPECT_EQ(split(8, 1), (Sets{{0, 2, 4, 6}, {1, 5}, {3, 7}}));
  EXPECT_EQ(split(3, 1), (Sets{{0}, {1}, {2}}));
  EXPECT_EQ(split(2, 2), (Sets{{0, 1}, {2, 2}, {3, 3}}));
  EXPECT_EQ(split(1, 4), (Sets{{0, 3, 0, 3}, {1, 1, 1, 1}, {2, 2, 2, 2}}));
  EXPECT_THAT(split(2, 1), IsEmpty());
}

}  // namespace
}  // namespace graft
