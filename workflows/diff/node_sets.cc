#include "graft/workflows/diff/node_sets.h"

#include <algorithm>

#include "graft/ir/effects.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"

namespace graft {
namespace {

// Adds the calls that spell `last`, back to `input`.
void AddSpelling(const Node& last, const Value* input,
                 absl::flat_hash_set<const Node*>& calls) {
  if (last.kind() != NodeKind::kCallFunction) return;
  calls.insert(&last);
  for (const Value* operand : last.operands()) {
    if (operand != input) AddSpelling(*operand->node(), input, calls);
  }
}

}  // namespace

absl::flat_hash_set<const Node*> ConstantNodes(const Graph& graph) {
  const Effects effects(graph);
  absl::flat_hash_set<const Node*> constants;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kGetAttr ||
        (node->kind() == NodeKind::kCallFunction && node->blocks().empty() &&
         effects.IsPure(*node) &&
         std::ranges::all_of(node->operands(), [&](const Value* operand) {
           return constants.contains(operand->node());
         }))) {
      constants.insert(node);
    }
  }
  return constants;
}

absl::flat_hash_set<const Node*> CodingNodes(const Graph& graph) {
  absl::flat_hash_set<const Node*> calls;
  for (const Node* node : graph.AllNodes()) {
    if (IsQuantizationCall(*node)) calls.insert(node);
    if (AsGroupedMatrix(*node)) AddSpelling(*node, nullptr, calls);
    if (const auto rounding = AsBlockRounding(*node))
      AddSpelling(*node, rounding->input, calls);
  }
  return calls;
}

}  // namespace graft
