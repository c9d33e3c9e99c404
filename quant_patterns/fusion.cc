#include "graft/quant_patterns/fusion.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace graft {

std::string ReversedFusion::ToString() const {
  return absl::StrJoin(links, " <- ", [](std::string* text, const Link& link) {
    absl::StrAppend(text, link.op.ToString());
    if (link.operand != 0) absl::StrAppend(text, "[", link.operand, "]");
  });
}

bool EndsFusion(const Node& end, const ReversedFusion& fusion,
                const NodeSet& seen) {
  const Node* node = &end;
  for (const ReversedFusion::Link& link : fusion.links) {
    if (seen.contains(node) || !link.op.Matches(*node)) return false;
    const Value* operand = node->arg(link.operand).value();
    if (operand == nullptr) return false;
    node = operand->node();
  }
  return true;
}

}  // namespace graft
