#include "graft/freezing/passes/node_copies.h"

#include "graft/ir/status.h"

namespace graft {

absl::StatusOr<Node*> NodeCopies::Insert(Node* before, const Node& node) {
  ABSL_ASSIGN_OR_RETURN(Node * copy,
                        graph_.InsertCopy(before, node, [this](Value* read) {
                          return Map(read);
                        }));
  for (const Value* result : node.results()) {
    copies_[result] = copy->result(result->index());
  }
  return copy;
}

Argument NodeCopies::Map(const Argument& argument) const {
  return argument.MapValues([this](Value* value) -> Argument {
    const auto found = copies_.find(value);
    return found == copies_.end() ? value : found->second;
  });
}

}  // namespace graft
