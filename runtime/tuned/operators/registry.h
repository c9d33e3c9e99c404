#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_REGISTRY_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_REGISTRY_H_

#include <ATen/core/Tensor.h>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/lowering.h"
#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// The sizes of the results of `call`, if a rule knows them.
Forecast ForecastOf(const Call& call);

// The operation for `call`, without its outputs and nodes, if a tuned kernel
// covers every argument; else a Decline(). LibTorch has accepted the call, or
// one like it, and `result` stands for what it makes. Layers with constant
// weights are in layers.h.
absl::StatusOr<Operation> Recognize(const Call& call, const at::Tensor& result);

// Adds the steps of the operation at hand.
absl::Status AddSteps(Lowering& lowering);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_REGISTRY_H_
