#include "graft/numeric_suite/observers.h"

#include "graft/ir/graph.h"
#include "graft/quant_patterns/markers.h"

namespace graft {

int RemoveObservers(Graph& graph) {
  int removed = 0;
  for (Node* node : graph.AllNodes()) {
    if (!IsObserver(*node) || node->args().empty()) continue;
    const Argument observed = node->arg(0);
    for (Value* result : node->results()) graph.ReplaceUses(result, observed);
    graph.Erase(node);
    ++removed;
  }
  return removed;
}

}  // namespace graft
