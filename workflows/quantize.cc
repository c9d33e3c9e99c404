#include "graft/workflows/quantize.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"
#include "graft/workflows/budget.h"
#include "graft/workflows/eval_mode.h"
#include "graft/workflows/quantize_defaults.h"

namespace graft {
namespace {

using Data = QuantizeReport::Data;

absl::Status About(const std::string& name, const absl::Status& status) {
  return name.empty() || absl::StartsWith(status.message(), name)
             ? status
             : InContext(name, status);
}

absl::StatusOr<Model> PrepareFor(const Model& model, const QuantizeJob& job,
                                 Switched& switched,
                                 std::vector<std::string>& warnings) {
  ABSL_ASSIGN_OR_RETURN(const Model in_eval_mode,
                        InEvalMode(model, switched, warnings));
  PrepareOptions options = {.patterns = job.patterns};
  if (job.calibration && job.calibration->value.size() > 0) {
    ABSL_ASSIGN_OR_RETURN(options.example_inputs,
                          job.calibration->value.Read(0));
  }
  return Prepare(in_eval_mode, options);
}

// `data` is all or part of job.calibration.
absl::StatusOr<Statistics> CalibrateOn(const Model& prepared,
                                       const Dataset& data,
                                       const QuantizeJob& job) {
  absl::StatusOr<Statistics> seen = Calibrate(
      prepared, data, {.progress = ProgressOf(job.progress, "calibrating")});
  ABSL_RETURN_IF_ERROR(About(job.calibration->name, seen.status()));
  return seen;
}

absl::StatusOr<DataRoles> ChooseData(const Model& prepared,
                                     const QuantizeJob& job) {
  const bool calibrates =
      job.calibration &&
      (NeedsStatistics(job.recipe.value) || MayRoundWithData(prepared, job));
  if (HasBudget(job)) return SplitForBudget(job, calibrates);
  std::optional<Dataset> calibration;
  if (calibrates) calibration = job.calibration->value;
  if (job.validation)
    return DataRoles{calibration, job.validation, Data::kValidation};
  if (job.calibration)
    return DataRoles{calibration, job.calibration->value, Data::kCalibration};
  if (!prepared.sample_inputs()) return DataRoles();
  return DataRoles{
      .validation = Dataset::FromMemory({*prepared.sample_inputs()}),
      .source = Data::kSampleInputs};
}

absl::StatusOr<Statistics> GatherStatistics(const Model& prepared,
                                            const DataRoles& data,
                                            const QuantizeJob& job) {
  Statistics total;
  if (!job.statistics.empty()) {
    ABSL_ASSIGN_OR_RETURN(total, BlankStatistics(prepared));
  }
  for (const auto& [stored, name] : job.statistics) {
    ABSL_ASSIGN_OR_RETURN(const Statistics shard,
                          CompleteStatistics(prepared, *job.patterns, stored));
    ABSL_RETURN_IF_ERROR(About(name, MergeStatistics(shard, total)));
  }
  if (data.calibration && NeedsStatistics(job.recipe.value)) {
    ABSL_ASSIGN_OR_RETURN(const Statistics seen,
                          CalibrateOn(prepared, *data.calibration, job));
    ABSL_RETURN_IF_ERROR(MergeStatistics(seen, total));
  }
  return total;
}

}  // namespace

absl::StatusOr<QuantizeReport> QuantizeAndCheck(const Model& model,
                                                const QuantizeJob& job) {
  const Recipe& recipe = job.recipe.value;
  ABSL_RETURN_IF_ERROR(About(job.recipe.name, CheckRecipe(recipe)));
  Switched switched;
  std::vector<std::string> warnings;
  ABSL_ASSIGN_OR_RETURN(const Model prepared,
                        PrepareFor(model, job, switched, warnings));
  ABSL_RETURN_IF_ERROR(
      About(job.recipe.name, CheckSelectors(prepared, recipe, *job.patterns)));
  ABSL_RETURN_IF_ERROR(
      About(job.recipe.name, CheckDefaults(prepared, recipe, *job.patterns)));

  ABSL_ASSIGN_OR_RETURN(const DataRoles data, ChooseData(prepared, job));
  ABSL_ASSIGN_OR_RETURN(Statistics statistics,
                        GatherStatistics(prepared, data, job));
  const uint64_t calls = std::max<uint64_t>(
      statistics.calls(), data.calibration ? data.calibration->size() : 0);
  ABSL_ASSIGN_OR_RETURN(
      Converter converter,
      Converter::Create(prepared, std::move(statistics), *job.patterns));
  if (data.calibration) {
    ABSL_RETURN_IF_ERROR(
        About(job.calibration->name,
              converter.SetData(*data.calibration, job.progress)));
  }
  ABSL_ASSIGN_OR_RETURN(
      QuantizeReport report,
      HasBudget(job) ? MeetBudget(prepared, converter, data, job)
                     : ConvertWithCare(prepared, converter, data.validation,
                                       data.source, job));
  report.calibration_calls = calls;
  report.measured_on = data.source;
  report.validation_calls = data.validation ? data.validation->size() : 0;
  report.switched = std::move(switched);
  report.warnings.insert(report.warnings.begin(), warnings.begin(),
                         warnings.end());
  return report;
}

absl::StatusOr<CalibrateReport> CalibrateModel(const Model& model,
                                               const QuantizeJob& job) {
  if (!job.calibration)
    return absl::InvalidArgumentError("there is no calibration data");
  CalibrateReport report;
  ABSL_ASSIGN_OR_RETURN(
      const Model prepared,
      PrepareFor(model, job, report.switched, report.warnings));
  ABSL_ASSIGN_OR_RETURN(report.statistics,
                        CalibrateOn(prepared, job.calibration->value, job));
  return report;
}

}  // namespace graft
