// How `graft quantize` tells a ruined model from a good one.

#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_CHECK_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_CHECK_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/model/dataset.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quantizer/convert.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/quantize/subject.h"

namespace graft::cli {

// The inputs that a result is measured on.
struct Validation {
  Dataset data;
  absl::string_view name;  // "the calibration data".
};

// `aligned_sqnr_db` is for a model that picks its outputs by their values.
void ReportError(const OutputError& error,
                 std::optional<double> aligned_sqnr_db,
                 const Validation& validation, Output output);

// Measures `result` and reports that. Fails as CheckMissed() if it is ruined
// or, where it cannot be measured, if its weights suggest so.
absl::Status CheckResult(const Subject& subject, const QuantizedModel& result,
                         const std::optional<Validation>& validation,
                         Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_CHECK_H_
