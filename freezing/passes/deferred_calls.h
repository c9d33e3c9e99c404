#ifndef GRAFT_FREEZING_PASSES_DEFERRED_CALLS_H_
#define GRAFT_FREEZING_PASSES_DEFERRED_CALLS_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/graph.h"

namespace graft {

// Calls that depend on constants alone, and that are too costly to fold one by
// one. `B @ A` is far larger than its factors, yet `W + B @ A` frees more than
// it takes, so they are judged in groups.
class DeferredCalls {
 public:
  // Each operand of `call` is a constant, or the result of an earlier one.
  void Add(Node* call);
  bool contains(const Node* call) const { return members_.contains(call); }

  // An earlier call that computes what `call` does, and whose results can be
  // read in its place; or null.
  Node* FindTwin(const Node& call) const;

  // Calls belong together if one reads the other, or if they share a constant
  // of more than `negligible_bytes`. Each group is in program order.
  std::vector<std::vector<Node*>> Groups(double negligible_bytes) const;

 private:
  std::vector<Node*> calls_;
  absl::flat_hash_set<const Node*> members_;
  absl::flat_hash_map<std::string, Node*> by_computation_;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_DEFERRED_CALLS_H_
