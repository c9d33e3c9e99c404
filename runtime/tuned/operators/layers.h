// Recognizes convolutions and matrix products with constant weights.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_LAYERS_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_LAYERS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/ir/node.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/tracing/call.h"
#include "graft/runtime/tuned/tracing/method_facts.h"

namespace graft::tuned {

// The operand that would be the weight of `node`, if that is a kind of layer.
const Value* WeightOperand(const Node& node);

// What `value`, a constant, is made of, if it is an 8- or 16-bit tensor turned
// into float32. The floats themselves are never computed.
std::optional<EncodedWeight> NarrowWeight(const MethodFacts& facts,
                                          const Value& value);

struct LayerCall {
  Operation operation;
  // The sizes of the result, if LibTorch is sure to make it contiguous.
  std::optional<Dims> contiguous_sizes;
};

// `call` has a WeightOperand(), for which `narrow` may stand. It declines
// whatever LibTorch would reject, so the call need not be run to check it.
absl::StatusOr<LayerCall> RecognizeLayer(
    const Call& call, const std::optional<EncodedWeight>& narrow);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_LAYERS_H_
