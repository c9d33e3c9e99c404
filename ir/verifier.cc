#include "graft/ir/verifier.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/signature.h"
#include "graft/ir/status.h"

namespace graft {

absl::Status VerifyNode(const Node& node) {
  if (node.kind() == NodeKind::kPlaceholder && node.prev() != nullptr &&
      node.prev()->kind() != NodeKind::kPlaceholder) {
    return absl::InvalidArgumentError(
        "a placeholder must come first in its block");
  }
  for (const Value* operand : node.operands()) {
    if (IsVisibleAt(*operand, node)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("%", operand->name(), " is not defined here"));
  }
  if (node.schema() == nullptr) return absl::OkStatus();
  for (size_t i = 0; i < node.schema()->parameters.size(); ++i) {
    const Schema::Slot& parameter = node.schema()->parameters[i];
    if (Fits(parameter.type, node.arg(i))) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("'", parameter.name, "' of ", node.target(), " must be ",
                     parameter.type, ", but is ", node.arg(i).ToString()));
  }
  return absl::OkStatus();
}

absl::Status Verify(const Graph& graph) {
  for (const Node* node : graph.AllNodes()) {
    const absl::Status status = VerifyNode(*node);
    if (!status.ok()) return Abridged(InContext(node->label(), status));
  }
  return absl::OkStatus();
}

}  // namespace graft
