#ifndef GRAFT_QUANT_PATTERNS_FUSED_GROUPS_H_
#define GRAFT_QUANT_PATTERNS_FUSED_GROUPS_H_

#include <vector>

#include "graft/ir/graph.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

// Calls that run as one: conv, batch norm, residual add and ReLU, say.
struct FusedGroup {
  Node* first() const { return nodes.front(); }
  Node* last() const { return nodes.back(); }

  // In one block and in order. Each but the last is read by the next alone.
  std::vector<Node*> nodes;
  // The one that the group is known by: the conv.
  Node* base = nullptr;
  // The observer or fake-quantize node that alone reads last(), if one does.
  Node* observer = nullptr;
};

// Splits the calls of an FX-style or ATen graph, nested blocks included, into
// groups. Working back from the outputs, each group is the longest pattern that
// ends at a call not yet taken; a call that ends no pattern is a group of one.
// Observers are in no group's `nodes`. The groups are in the order of their
// last nodes.
std::vector<FusedGroup> FindFusedGroups(
    const Graph& graph, const PatternTable& table = PatternTable::Default());

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_FUSED_GROUPS_H_
