#include "graft/workflows/qat/qat.h"

#include <utility>

#include "graft/ir/status.h"
#include "graft/workflows/quantize.h"

namespace graft {

bool QatConvertReport::ok() const {
  return !error || !error->any_floating || !error->mismatch.empty() ||
         error->sqnr_db >= kRuinedSqnrDb;
}

absl::StatusOr<QatConvertReport> ConvertTrainedAndCheck(
    const Model& trained, const QatConvertJob& job) {
  ABSL_ASSIGN_OR_RETURN(QatModel converted,
                        ConvertTrained(trained, *job.patterns));
  QatConvertReport report = {std::move(converted)};
  if (!job.validation && !trained.sample_inputs()) return report;
  ABSL_ASSIGN_OR_RETURN(const Model simulation, SimulationOf(trained));
  ABSL_ASSIGN_OR_RETURN(
      report.error,
      MeasureOutputError(simulation, report.converted.model,
                         job.validation
                             ? *job.validation
                             : Dataset::FromMemory({*trained.sample_inputs()}),
                         ProgressOf(job.progress, "checking")));
  return report;
}

}  // namespace graft
