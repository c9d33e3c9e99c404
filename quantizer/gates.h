#ifndef GRAFT_QUANTIZER_GATES_H_
#define GRAFT_QUANTIZER_GATES_H_

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"

namespace graft::quantizer {

// Those of `nodes` that compute a squeeze-and-excite gate: the short way from
// an average to a sigmoid that something is multiplied by.
absl::flat_hash_set<const Node*> GateNodes(absl::Span<Node* const> nodes);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_GATES_H_
