#ifndef GRAFT_NUMERIC_SUITE_MEASURE_H_
#define GRAFT_NUMERIC_SUITE_MEASURE_H_

#include <cstddef>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/numeric_suite/output_error.h"

namespace graft {

// Gives each of `inputs` to a copy of `reference` on the interpreter, and to
// `other`, with the same random numbers. `progress` is told after each call.
absl::StatusOr<OutputError> MeasureAgainst(
    const Model& reference,
    absl::FunctionRef<absl::StatusOr<Values>(Values)> other,
    const Dataset& inputs, const std::optional<Metric>& metric,
    const std::function<void(size_t done, size_t total)>& progress = {});

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_MEASURE_H_
