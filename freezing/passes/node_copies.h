#ifndef GRAFT_FREEZING_PASSES_NODE_COPIES_H_
#define GRAFT_FREEZING_PASSES_NODE_COPIES_H_

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"

namespace graft {

// Copies a run of nodes within their graph. Each copy reads the copies before
// it, where its original read their originals.
class NodeCopies {
 public:
  explicit NodeCopies(Graph& graph) : graph_(graph) {}

  absl::StatusOr<Node*> Insert(Node* before, const Node& node);

  // `argument`, with a copy in place of each value that has one.
  Argument Map(const Argument& argument) const;

 private:
  Graph& graph_;
  absl::flat_hash_map<const Value*, Value*> copies_;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_NODE_COPIES_H_
