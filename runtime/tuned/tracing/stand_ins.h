// Results for a trace that cost neither the time nor the memory of real ones.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_STAND_INS_H_
#define GRAFT_RUNTIME_TUNED_TRACING_STAND_INS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <vector>

#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// Row-major zeros. Large ones take no memory until they are written.
at::Tensor LazyZeros(at::IntArrayRef sizes, at::ScalarType dtype);

// If `call` maps each element of one row-major tensor, its first operand, to
// one of its result: `operands` with a single zero in that tensor's place.
// LibTorch finds the same dtype and the same errors with those.
std::optional<std::vector<c10::IValue>> OperandsOfOneElement(
    const Call& call, const std::vector<c10::IValue>& operands);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_STAND_INS_H_
