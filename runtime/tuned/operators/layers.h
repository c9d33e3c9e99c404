// Recognizes convolutions and matrix products with constant weights, and
// lookups in a narrow table.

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

// True for such a node if a kernel may take it although it is no layer.
bool HasOtherKernel(const Node& node);

// What `value`, a constant, is made of, if it is a narrower tensor turned
// into float32. The floats themselves are never computed.
std::optional<EncodedWeight> NarrowWeight(const MethodFacts& facts,
                                          const Value& value);

struct LayerCall {
  Operation operation;
  // Of the result.
  Dims sizes;
  at::ScalarType dtype = at::kFloat;
  bool is_row_major = true;  // LibTorch is sure to make it so.
};

// `call` has a WeightOperand(), for which `narrow` stands unless it is null. It
// declines whatever LibTorch would reject, so the call need not be run to check
// it.
absl::StatusOr<LayerCall> RecognizeLayer(const Call& call,
                                         const EncodedWeight* narrow);

// The same for a lookup.
absl::StatusOr<LayerCall> RecognizeLookup(const Call& call,
                                          const EncodedWeight& table);

// A layer of `weight` and `bias`, which may be undefined.
Layer LayerOf(EncodedWeight weight, const at::Tensor& bias);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_LAYERS_H_
