#include "graft/workflows/compare.h"

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/bfloat16.h"
#include "graft/numeric_suite/costs.h"
#include "graft/numeric_suite/logged/compare_logged.h"
#include "graft/quantizer/origin.h"
#include "graft/quantizer/recipe.h"
#include "graft/workflows/eval_mode.h"

namespace graft {
namespace {

absl::StatusOr<Dataset> InputsOf(const CompareJob& job,
                                 const Model& reference) {
  if (job.inputs) return *job.inputs;
  if (reference.sample_inputs()) {
    return Dataset::FromMemory({*reference.sample_inputs()});
  }
  return absl::InvalidArgumentError(
      "the float model has no sample inputs, and no others were given");
}

}  // namespace

absl::StatusOr<CompareReport> CompareLayers(const Model& reference,
                                            const Model& other,
                                            const CompareJob& job) {
  ABSL_ASSIGN_OR_RETURN(const Dataset inputs, InputsOf(job, reference));
  CompareReport report;
  const absl::StatusOr<Model> first =
      InEvalMode(reference, report.switched[0], report.warnings);
  ABSL_RETURN_IF_ERROR(InContext("the float model", first.status()));
  const absl::StatusOr<Model> second =
      InEvalMode(other, report.switched[1], report.warnings);
  ABSL_RETURN_IF_ERROR(InContext("the other model", second.status()));

  const CompareOptions options = {
      .progress = ProgressOf(job.progress, "comparing"),
      .patterns = job.patterns,
      .metric = job.metric};
  const bool in_bfloat16 = job.precision == EnginePrecision::kBfloat16;
  ABSL_ASSIGN_OR_RETURN(
      report.comparison,
      in_bfloat16
          ? CompareInBfloat16(*first, *second, inputs, job.timed, options)
          : Compare(*first, *second, inputs, options));
  if (job.timed && !in_bfloat16) {
    ABSL_ASSIGN_OR_RETURN(const Values call, inputs.Read(0));
    if (const absl::Status added = AddCosts(*second, call, report.comparison);
        !added.ok()) {
      report.warnings.push_back(
          absl::StrCat("the report has no latencies: ", added.message()));
    }
  }
  if (const std::optional<quantizer::Origin> origin =
          quantizer::OriginOf(second->graph())) {
    report.origin = {.default_patterns = origin->default_patterns,
                     .needs_calibration = NeedsStatistics(origin->recipe) ||
                                          NeedsData(origin->recipe)};
  }
  return report;
}

absl::StatusOr<CompareReport> CompareWithLogFiles(const Model& reference,
                                                  const std::string& logs,
                                                  const CompareJob& job) {
  ABSL_ASSIGN_OR_RETURN(const Dataset inputs, InputsOf(job, reference));
  ABSL_ASSIGN_OR_RETURN(const LoggedCalls logged,
                        OpenLoggedCalls(logs, inputs.size()));
  CompareReport report;
  ABSL_ASSIGN_OR_RETURN(
      const Model model,
      InEvalMode(reference, report.switched[0], report.warnings));
  ABSL_ASSIGN_OR_RETURN(
      report.comparison,
      CompareWithLogged(model, inputs, logged,
                        {.progress = ProgressOf(job.progress, "comparing"),
                         .metric = job.metric}));
  return report;
}

}  // namespace graft
