#ifndef GRAFT_QUANTIZER_GATES_H_
#define GRAFT_QUANTIZER_GATES_H_

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"

namespace graft::quantizer {

// Those of `nodes` that compute a squeeze-and-excite gate: the short way from
// an average to a sigmoid that something is multiplied by.
absl::flat_hash_set<const Node*> GateNodes(absl::Span<Node* const> nodes);

// True if `value` is a few calls away from an average, as the input of a
// classifier is.
bool FollowsAverage(const Value& value);

// True if `value` is the product of a tensor and such a gate.
bool IsGated(const Value& value);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_GATES_H_
