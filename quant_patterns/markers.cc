#include "graft/quant_patterns/markers.h"

#include "graft/quant_patterns/operator.h"

namespace graft {

bool IsObserver(const Node& node) {
  if (node.kind() == NodeKind::kCallModule) {
    return Operator::Module(kObserverClass).Matches(node) ||
           Operator::Module(kFakeQuantizeClass).Matches(node);
  }
  return node.kind() == NodeKind::kCallFunction && node.op() == "aten.alias" &&
         node.metadata().contains(kObserverKey);
}

}  // namespace graft
