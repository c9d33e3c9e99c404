#ifndef GRAFT_IR_VERIFIER_H_
#define GRAFT_IR_VERIFIER_H_

#include "absl/status/status.h"
#include "graft/ir/graph.h"

namespace graft {

// Checks that placeholders come first in each block, that each value is defined
// before it is read and in a block that its reader can see, and that arguments
// are of a kind that their schema takes. The error names the node.
absl::Status Verify(const Graph& graph);
// The same for one node, without its nested blocks or its name.
absl::Status VerifyNode(const Node& node);

// Checks the stated type of each call's results against what the call gives for
// made-up operands of their own stated types. That takes about as long as
// running the graph. It needs a registry that can run operators, such as
// DispatcherSchemas(), and passes over the calls that cannot be tried.
absl::Status VerifyTypes(const Graph& graph);

}  // namespace graft

#endif  // GRAFT_IR_VERIFIER_H_
