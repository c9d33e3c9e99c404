#include "graft/workflows/budget.h"

#include <cstddef>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/quantizer/search/holdout.h"
#include "graft/quantizer/search/search.h"
#include "graft/workflows/quantize_defaults.h"

namespace graft {
namespace {

using Data = QuantizeReport::Data;
using proto::Settings;

bool NeedsLabels(const QuantizeJob& job) {
  return job.budget && job.budget->metric.kind == Metric::Kind::kAccuracy;
}

absl::Status CheckHasLabels(const Dataset& data) {
  for (size_t i = 0; i < data.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const c10::IValue labels, data.ReadLabels(i));
    if (!labels.isNone()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(data.NameOf(i), ": ", kNeedsLabels));
  }
  return absl::OkStatus();
}

// The search is judged on the data that it chooses by.
absl::StatusOr<DataRoles> SplitForSqnr(const QuantizeJob& job,
                                       const std::optional<Dataset>& needed) {
  if (job.validation)
    return DataRoles{needed, job.validation, Data::kValidation};
  if (!needed) return DataRoles{{}, job.calibration->value, Data::kCalibration};
  ABSL_ASSIGN_OR_RETURN(const Holdout split, HoldOut(*needed));
  return DataRoles{split.calibration, split.validation, Data::kHeldOut};
}

absl::StatusOr<DataRoles> SplitForMetric(const QuantizeJob& job,
                                         const std::optional<Dataset>& needed) {
  if (!job.validation && needed) {
    ABSL_ASSIGN_OR_RETURN(const DoubleHoldout split, HoldOutTwice(*needed));
    return DataRoles{split.calibration, split.check, Data::kHeldOut,
                     split.validation};
  }
  if (!job.validation) {
    ABSL_ASSIGN_OR_RETURN(const Holdout halves, Halve(job.calibration->value));
    return DataRoles{{}, halves.validation, Data::kHeldOut, halves.calibration};
  }
  if (!job.calibration ||
      (NeedsLabels(job) && !CheckHasLabels(job.calibration->value).ok())) {
    ABSL_ASSIGN_OR_RETURN(const Holdout halves, Halve(*job.validation));
    return DataRoles{needed, halves.validation, Data::kValidation,
                     halves.calibration};
  }
  if (!needed) {
    return DataRoles{
        {}, job.validation, Data::kValidation, job.calibration->value};
  }
  ABSL_ASSIGN_OR_RETURN(const Holdout split, HoldOut(*needed));
  return DataRoles{split.calibration, job.validation, Data::kValidation,
                   split.validation};
}

// A rule that does more than keep layers in float has chosen their types.
bool LeavesTypesOpen(const Recipe& recipe) {
  return HasCurrentDefaults(recipe) &&
         absl::c_all_of(recipe.layers(), [](const Recipe::Rule& rule) {
           return rule.settings().precision() == Settings::FLOAT;
         });
}

// Says so if a single row decides whether the budget is met.
void WarnOfFewRows(const Budget& budget, const MetricResult& result,
                   std::vector<std::string>& warnings) {
  using enum Metric::Kind;
  if (result.kind != kTop1 && result.kind != kAccuracy) return;
  const double allowed = result.kind == kTop1 ? 1 - budget.limit : budget.limit;
  const auto rows = static_cast<double>(result.rows);
  if (allowed == 0 || allowed * rows >= 1) return;
  warnings.push_back(absl::StrFormat(
      "the budget is finer than %d rows of data can show, since each is %.2g%% "
      "of them; other data may well miss it",
      result.rows, 100 / rows));
}

}  // namespace

bool HasBudget(const QuantizeJob& job) { return job.min_sqnr_db || job.budget; }

absl::StatusOr<DataRoles> SplitForBudget(const QuantizeJob& job,
                                         bool calibrates) {
  if (job.min_sqnr_db && job.budget) {
    return absl::InvalidArgumentError("give one of min_sqnr_db and budget");
  }
  if (!job.calibration && !job.validation) {
    return absl::InvalidArgumentError(
        "a budget needs calibration or validation data");
  }
  std::optional<Dataset> needed;
  if (calibrates && job.calibration) needed = job.calibration->value;
  if (!job.budget) return SplitForSqnr(job, needed);
  ABSL_RETURN_IF_ERROR(job.budget->metric.CheckBudget(job.budget->limit));
  ABSL_ASSIGN_OR_RETURN(DataRoles roles, SplitForMetric(job, needed));
  // Calibration may take minutes.
  if (NeedsLabels(job)) {
    ABSL_RETURN_IF_ERROR(CheckHasLabels(*roles.searched));
    ABSL_RETURN_IF_ERROR(CheckHasLabels(*roles.validation));
  }
  return roles;
}

absl::StatusOr<QuantizeReport> MeetBudget(const Model& prepared,
                                          Converter& converter,
                                          const DataRoles& data,
                                          const QuantizeJob& job) {
  const Recipe& asked = job.recipe.value;
  const bool open = job.budget && LeavesTypesOpen(asked);
  ABSL_ASSIGN_OR_RETURN(
      SearchResult found,
      SearchRecipe(
          prepared, converter,
          data.searched ? *data.searched : *data.validation,
          {.min_sqnr_db = job.min_sqnr_db.value_or(0),
           .recipe = DraftRecipe(prepared, job, /*accurate=*/true),
           .progress = job.progress,
           .budget = job.budget,
           .check = data.searched ? data.validation : std::nullopt,
           .may_narrow = open && !asked.defaults().weights().has_bits(),
           .may_group = open && !asked.defaults().has_precision(),
           .learns =
               asked.defaults().weights().rounding() == Settings::LEARNED}));
  QuantizeReport::Search search = {
      .initial_sqnr_db = found.initial_sqnr_db,
      .kept = found.kept,
      .work_share = found.work_share,
      .added_weight_bytes = found.added_weight_bytes,
      .trials = found.trials,
      .summary = found.ToString(),
      .widened = found.widened,
      .checks = found.checks};
  QuantizeReport report = {
      .quantized = std::move(found.quantized),
      .verdict = found.met ? QuantizeReport::Verdict::kOk
                           : QuantizeReport::Verdict::kBudgetMissed,
      .error = found.error,
      .sqnr_db = found.sqnr_db,
      .aligned = found.aligned,
      .search = std::move(search)};
  if (job.budget) {
    WarnOfFewRows(*job.budget, *found.error.metric, report.warnings);
  }
  return report;
}

}  // namespace graft
