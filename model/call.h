#ifndef GRAFT_MODEL_CALL_H_
#define GRAFT_MODEL_CALL_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft {

// One call of `graph`, a method of `model`, for graft's engines. `run` takes
// what CheckInputs() gives from the stack, and leaves the outputs there. Where
// it got a copy of an input and may have written it, the caller's tensor is
// brought up to date. Never throws.
absl::StatusOr<Values> CheckedCall(const Model& model, const Graph& graph,
                                   Values inputs,
                                   absl::FunctionRef<absl::Status(Stack&)> run);

}  // namespace graft

#endif  // GRAFT_MODEL_CALL_H_
