#include "graft/ir/builder.h"

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"

namespace graft {

absl::StatusOr<Node*> Builder::Insert(NodeSpec spec) {
  if (spec.layers.empty() && spec.kind != NodeKind::kGetAttr &&
      spec.kind != NodeKind::kPlaceholder) {
    spec.layers = layers_;
  }
  ABSL_ASSIGN_OR_RETURN(Node * node, graph().Insert(before_, std::move(spec)));
  inserted_.push_back(node);
  return node;
}

absl::StatusOr<Value*> Builder::Call(absl::string_view target,
                                     std::vector<Argument> args,
                                     std::vector<NamedArgument> kwargs) {
  ABSL_ASSIGN_OR_RETURN(Node * node, Insert({.target = std::string(target),
                                             .args = std::move(args),
                                             .kwargs = std::move(kwargs)}));
  if (node->results().size() == 1) return node->result();
  return absl::InvalidArgumentError(absl::StrCat(
      target, " has ", node->results().size(), " results; use Insert()"));
}

Value* Builder::Constant(absl::string_view hint,
                         std::shared_ptr<const Payload> payload) {
  return Insert({.kind = NodeKind::kGetAttr,
                 .target = graph().FreshAttributeName(hint),
                 .attribute = {.role = Attribute::Role::kConstant,
                               .payload = std::move(payload)}})
      .value()
      ->result();
}

void Builder::Rollback() {
  for (; !inserted_.empty(); inserted_.pop_back()) {
    Node* node = inserted_.back();
    if (!node->erased()) node->parent()->graph().Erase(node);
  }
}

}  // namespace graft
