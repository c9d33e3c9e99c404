// The nodes that a reader of a model does not think of as its layers.

#ifndef GRAFT_WORKFLOWS_DIFF_NODE_SETS_H_
#define GRAFT_WORKFLOWS_DIFF_NODE_SETS_H_

#include "absl/container/flat_hash_set.h"
#include "graft/ir/graph.h"

namespace graft {

// The attributes, and the calls without effects that depend on nothing else.
absl::flat_hash_set<const Node*> ConstantNodes(const Graph& graph);

// The quantizes and dequantizes, with the other calls that spell one in groups.
absl::flat_hash_set<const Node*> CodingNodes(const Graph& graph);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_DIFF_NODE_SETS_H_
