#include "graft/workflows/quantize_defaults.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/quantizer/calibration_call.h"
#include "graft/quantizer/search/search.h"
#include "graft/workflows/quantize_check.h"

namespace graft {
namespace {

using Data = QuantizeReport::Data;
using proto::Settings;

// Above this, better rounding is not worth its time. The model then follows
// from the statistics alone.
constexpr double kAccurateSqnrDb = 35;
// A model does worse on other data than on that which it was fitted to. So one
// that is within the first margin of ruin has layers widened until it has the
// second. With effort, both are the third.
constexpr double kLeastMarginDb = 6;
constexpr double kMarginDb = 10;
constexpr double kMarginWithEffortDb = 14;
// A model that is merely poor is not worth more of its work in float.
constexpr double kMostWidenedWork = 0.5;

// Choices are made on so many calls at most.
constexpr size_t kJudgedCalls = 16;
constexpr size_t kSearchedCalls = 8;

Settings::Rounding RoundingOf(const Recipe& recipe) {
  return recipe.defaults().weights().rounding();
}

Recipe WithRounding(Recipe recipe, Settings::Rounding rounding) {
  recipe.mutable_defaults()->mutable_weights()->set_rounding(rounding);
  return recipe;
}

bool MayChooseRounding(const Model& prepared, const QuantizeJob& job) {
  const Recipe& recipe = job.recipe.value;
  return job.calibration && !recipe.defaults().weights().has_rounding() &&
         (HasCurrentDefaults(recipe) ||
          recipe.defaults().precision() == Settings::GROUPED) &&
         CheckDefaults(prepared, WithRounding(recipe, Settings::COMPENSATED),
                       *job.patterns)
             .ok();
}

// A recipe that gives layers their precisions, as a saved one does, is obeyed.
bool MayWiden(const Recipe& recipe) {
  return HasCurrentDefaults(recipe) &&
         absl::c_none_of(recipe.layers(), [](const Recipe::Rule& rule) {
           const Settings& settings = rule.settings();
           return (settings.has_precision() &&
                   settings.precision() != Settings::FLOAT) ||
                  settings.weights().rounding() == Settings::LEARNED;
         });
}

class CarefulConversion {
 public:
  CarefulConversion(const Model& prepared, Converter& converter,
                    const QuantizeJob& job)
      : prepared_(prepared), converter_(converter), job_(job) {}

  absl::StatusOr<QuantizeReport> Run(const std::optional<Dataset>& validation,
                                     Data source) {
    // Sample inputs are often random numbers, far from any calibrated range.
    const bool typical = source != Data::kSampleInputs;
    const std::optional<Dataset> known =
        job_.calibration ? job_.calibration->value : validation;
    if (known) judged_ = Sample(*known, kJudgedCalls);
    Recipe recipe = DraftRecipe(prepared_, job_, /*accurate=*/false);
    ABSL_ASSIGN_OR_RETURN(QuantizeReport report, Try(recipe, judged_));
    if (IsBelow(report, kAccurateSqnrDb) &&
        RoundingOf(recipe) == Settings::NEAREST &&
        MayChooseRounding(prepared_, job_)) {
      recipe = WithRounding(std::move(recipe), Settings::COMPENSATED);
      ABSL_ASSIGN_OR_RETURN(report, Try(recipe, judged_));
    }

    std::vector<std::string> widened;
    std::optional<Recipe> last;
    if (MayWiden(recipe) && (typical || !NeedsStatistics(recipe))) {
      ABSL_ASSIGN_OR_RETURN(last,
                            WidenIfPoor(recipe, report, typical, widened));
    }
    if (Learns()) {
      last = WithRounding(last.value_or(std::move(recipe)), Settings::LEARNED);
    }

    if (last) {
      ABSL_ASSIGN_OR_RETURN(report, Try(*last, validation));
    } else if (known && (known->size() > kJudgedCalls ||
                         (job_.calibration && source != Data::kCalibration))) {
      report = {.quantized = std::move(report.quantized)};
      ABSL_RETURN_IF_ERROR(CheckQuantized(prepared_, validation, job_, report));
    }
    report.widened = std::move(widened);
    return report;
  }

 private:
  static bool IsBelow(const QuantizeReport& report, double sqnr_db) {
    return report.sqnr_db && *report.sqnr_db < sqnr_db;
  }

  bool Learns() const {
    return RoundingOf(job_.recipe.value) == Settings::LEARNED;
  }

  Dataset Sample(const Dataset& data, size_t calls) const {
    return data.Subset(quantizer::SampleCalls(prepared_, data, calls));
  }

  absl::StatusOr<QuantizeReport> Try(const Recipe& recipe,
                                     const std::optional<Dataset>& data) {
    ABSL_ASSIGN_OR_RETURN(QuantizedModel quantized, converter_.Convert(recipe));
    QuantizeReport report = {.quantized = std::move(quantized)};
    ABSL_RETURN_IF_ERROR(CheckQuantized(prepared_, data, job_, report));
    return report;
  }

  absl::StatusOr<SearchResult> Search(const Recipe& recipe, double goal_db) {
    return SearchRecipe(prepared_, converter_, Sample(*judged_, kSearchedCalls),
                        {.min_sqnr_db = goal_db,
                         .recipe = recipe,
                         .progress = job_.progress,
                         .may_group = true});
  }

  // A recipe with the `widened` layers, unless none is needed or worth having.
  absl::StatusOr<std::optional<Recipe>> WidenIfPoor(
      const Recipe& recipe, const QuantizeReport& poor, bool typical,
      std::vector<std::string>& widened) {
    const double ruin_db = poor.least_sqnr_db;
    // Whoever asks for four bits gives up the margin.
    const bool wants_margin = typical && !HasFourBits(poor.quantized);
    double least_db = ruin_db;
    std::vector<double> goals = {ruin_db + kLeastMarginDb};
    if (wants_margin) {
      least_db += Learns() ? kMarginWithEffortDb : kLeastMarginDb;
      goals.insert(goals.begin(), std::max(least_db, ruin_db + kMarginDb));
    }
    if (!IsBelow(poor, least_db)) return std::nullopt;
    for (const double goal_db : goals) {
      if (!IsBelow(poor, goal_db)) break;
      ABSL_ASSIGN_OR_RETURN(SearchResult found, Search(recipe, goal_db));
      const bool cheap = found.met && found.work_share <= kMostWidenedWork;
      const bool rescues =
          goal_db == goals.back() && !poor.ok() && found.sqnr_db >= ruin_db;
      if (cheap || rescues) return Adopt(std::move(found), poor, widened);
    }
    return std::nullopt;
  }

  static Recipe Adopt(SearchResult found, const QuantizeReport& poor,
                      std::vector<std::string>& widened) {
    widened = std::move(found.kept);
    widened.insert(widened.end(), found.widened.begin(), found.widened.end());
    for (Recipe::Rule& rule : *found.quantized.recipe.mutable_layers()) {
      if (!absl::c_linear_search(widened, rule.select())) continue;
      rule.set_note(
          absl::StrFormat("to raise the output from %.1f dB", *poor.sqnr_db));
    }
    return std::move(found.quantized.recipe);
  }

  const Model& prepared_;
  Converter& converter_;
  const QuantizeJob& job_;
  std::optional<Dataset> judged_;
};

}  // namespace

bool MayRoundWithData(const Model& prepared, const QuantizeJob& job) {
  return NeedsData(job.recipe.value) || MayChooseRounding(prepared, job);
}

Recipe DraftRecipe(const Model& prepared, const QuantizeJob& job,
                   bool accurate) {
  const Recipe& recipe = job.recipe.value;
  if (RoundingOf(recipe) == Settings::LEARNED) {
    return WithRounding(recipe, Settings::COMPENSATED);
  }
  if (!MayChooseRounding(prepared, job)) return recipe;
  accurate = accurate || recipe.defaults().precision() == Settings::GROUPED ||
             recipe.defaults().weights().bits() == 4;
  // The result's recipe says which, so that it is not chosen anew.
  return WithRounding(recipe,
                      accurate ? Settings::COMPENSATED : Settings::NEAREST);
}

absl::StatusOr<QuantizeReport> ConvertWithCare(
    const Model& prepared, Converter& converter,
    const std::optional<Dataset>& validation, Data source,
    const QuantizeJob& job) {
  return CarefulConversion(prepared, converter, job).Run(validation, source);
}

}  // namespace graft
