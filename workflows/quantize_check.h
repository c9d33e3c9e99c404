// How a ruined model is told from a good one.

#ifndef GRAFT_WORKFLOWS_QUANTIZE_CHECK_H_
#define GRAFT_WORKFLOWS_QUANTIZE_CHECK_H_

#include <optional>

#include "absl/status/status.h"
#include "graft/workflows/quantize.h"

namespace graft {

bool HasFourBits(const QuantizedModel& quantized);

// Measures report.quantized against `prepared` on `data`, if there is any, and
// gives the verdict.
absl::Status CheckQuantized(const Model& prepared,
                            const std::optional<Dataset>& data,
                            const QuantizeJob& job, QuantizeReport& report);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_QUANTIZE_CHECK_H_
