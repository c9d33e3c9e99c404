// What QuantizeAndCheck() chooses by measuring, where the recipe leaves it
// open: how weights are rounded, and which layers need a wider type.

#ifndef GRAFT_WORKFLOWS_QUANTIZE_DEFAULTS_H_
#define GRAFT_WORKFLOWS_QUANTIZE_DEFAULTS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/workflows/quantize.h"

namespace graft {

// True if the job's weights may be rounded with its calibration inputs.
bool MayRoundWithData(const Model& prepared, const QuantizeJob& job);

// The job's recipe with a rounding that is quick to try many times: the best
// such, if that is `accurate`.
Recipe DraftRecipe(const Model& prepared, const QuantizeJob& job,
                   bool accurate);

// Converts a job that has no budget, with more care if the result is poor on
// the calibration data, and checks it on `validation`, which is from `source`.
absl::StatusOr<QuantizeReport> ConvertWithCare(
    const Model& prepared, Converter& converter,
    const std::optional<Dataset>& validation, QuantizeReport::Data source,
    const QuantizeJob& job);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_QUANTIZE_DEFAULTS_H_
