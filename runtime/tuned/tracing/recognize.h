// Recognizes the calls, other than layers, that a tuned kernel covers in every
// argument. LibTorch has accepted each of them, and made `result`.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_RECOGNIZE_H_
#define GRAFT_RUNTIME_TUNED_TRACING_RECOGNIZE_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "absl/status/statusor.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// Returns the operation without its outputs and nodes, or declines.
absl::StatusOr<Operation> Recognize(const Call& call, const at::Tensor& result);

// The part of that for elementwise operators; nothing for any other.
std::optional<absl::StatusOr<Operation>> RecognizePointwise(
    const Call& call, const at::Tensor& result);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_RECOGNIZE_H_
