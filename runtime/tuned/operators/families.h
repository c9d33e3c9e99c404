// The families of operators that have tuned kernels. The file of each
// recognizes its calls, picks their kernel and makes their steps; registry.cc
// lists them.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_FAMILIES_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_FAMILIES_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/lowering.h"
#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// Nothing for a call of another family. Else the operation, without its outputs
// and nodes, or a Decline().
using Recognized = std::optional<absl::StatusOr<Operation>>;

// LibTorch has accepted `call`, and made `result`, which is not empty.
Recognized RecognizeAttention(const Call& call, const at::Tensor& result);
Recognized RecognizeConcat(const Call& call, const at::Tensor& result);
Recognized RecognizeCopy(const Call& call, const at::Tensor& result);
Recognized RecognizeMatmul(const Call& call, const at::Tensor& result);
Recognized RecognizeNormalization(const Call& call, const at::Tensor& result);
Recognized RecognizePointwise(const Call& call, const at::Tensor& result);
Recognized RecognizePooling(const Call& call, const at::Tensor& result);
Recognized RecognizeQuantization(const Call& call, const at::Tensor& result);

// The steps of the kinds of operation that are no Kernel.
absl::Status AddSteps(const Concat& concat, Lowering& lowering);
absl::Status AddSteps(const Copy& copy, Lowering& lowering);
absl::Status AddSteps(const Fallback& fallback, Lowering& lowering);
absl::Status AddSteps(const Layer& layer, Lowering& lowering);
absl::Status AddSteps(const Pointwise& pointwise, Lowering& lowering);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_FAMILIES_H_
