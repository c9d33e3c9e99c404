#include "graft/numeric_suite/measure.h"

#include <utility>

#include "absl/status/status.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/runtime/interpreter.h"

namespace graft {

absl::StatusOr<OutputError> MeasureAgainst(
    const Model& reference,
    absl::FunctionRef<absl::StatusOr<Values>(Values)> other,
    const Dataset& inputs, const std::optional<Metric>& metric,
    const std::function<void(size_t done, size_t total)>& progress) {
  if (inputs.size() == 0) {
    return absl::InvalidArgumentError("there are no inputs to compare on");
  }
  ABSL_ASSIGN_OR_RETURN(const Model copy, reference.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter oracle, Interpreter::Create(copy));
  OutputErrorAccumulator accumulator(reference, metric);
  for (size_t i = 0; i < inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Values call, inputs.Read(i));
    const RandomState random;
    ABSL_ASSIGN_OR_RETURN(const Values expected, oracle.Run(DeepCopy(call)));
    random.Restore();
    ABSL_ASSIGN_OR_RETURN(const Values actual, other(std::move(call)));
    ABSL_RETURN_IF_ERROR(
        accumulator.AddWhatMatches(expected, actual, inputs, i));
    if (progress) progress(i + 1, inputs.size());
  }
  return accumulator.error();
}

}  // namespace graft
