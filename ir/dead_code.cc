#include "graft/ir/dead_code.h"

#include <algorithm>
#include <vector>

#include "graft/ir/effects.h"

namespace graft {
namespace {

bool IsWriteSeen(const Node& writer, const Value& value,
                 const Effects& effects) {
  // In a nested block, the next turn of a loop may read it.
  if (effects.Escapes(value) || writer.parent()->owner() != nullptr)
    return true;
  return std::ranges::any_of(effects.Aliases(value), [&](const Value* alias) {
    return std::ranges::any_of(alias->uses(), [&](const Use& use) {
      return writer.IsBefore(*use.user);
    });
  });
}

bool IsDead(const Node& node, const Effects& effects) {
  if (node.kind() == NodeKind::kPlaceholder ||
      node.kind() == NodeKind::kOutput ||
      !std::ranges::all_of(node.results(), [](const Value* result) {
        return result->uses().empty();
      })) {
    return false;
  }
  if (!node.blocks().empty()) return effects.IsPure(node);
  const NodeEffects own = EffectsOf(node);
  return !own.random && !own.observable && !own.barrier &&
         std::ranges::none_of(own.writes, [&](const Value* value) {
           return IsWriteSeen(node, *value, effects);
         });
}

}  // namespace

int EliminateDeadCode(Graph& graph) {
  const size_t before = graph.num_nodes();
  const Effects effects = Effects::Tracking(graph);
  // Backwards, so that a node's readers are gone by the time that it is judged.
  for (std::vector<Node*> nodes = graph.AllNodes(); !nodes.empty();
       nodes.pop_back()) {
    if (IsDead(*nodes.back(), effects)) graph.Erase(nodes.back());
  }
  return static_cast<int>(before - graph.num_nodes());
}

}  // namespace graft
