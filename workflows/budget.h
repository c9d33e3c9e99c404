// The part of QuantizeAndCheck() that meets a budget.

#ifndef GRAFT_WORKFLOWS_BUDGET_H_
#define GRAFT_WORKFLOWS_BUDGET_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/workflows/quantize.h"

namespace graft {

// What a job's data is used for.
struct DataRoles {
  std::optional<Dataset> calibration = {};
  std::optional<Dataset> validation = {};  // The result is measured on it.
  QuantizeReport::Data source = QuantizeReport::Data::kNone;  // Of that.
  // What a search chooses by, if not `validation`.
  std::optional<Dataset> searched = {};
};

bool HasBudget(const QuantizeJob& job);

// For a job with a budget. `calibrates` says whether its calibration data is
// needed to convert the model.
absl::StatusOr<DataRoles> SplitForBudget(const QuantizeJob& job,
                                         bool calibrates);

absl::StatusOr<QuantizeReport> MeetBudget(const Model& prepared,
                                          Converter& converter,
                                          const DataRoles& data,
                                          const QuantizeJob& job);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_BUDGET_H_
