#include "graft/quant_patterns/fused_groups.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/types/span.h"
#include "graft/quant_patterns/markers.h"

namespace graft {
namespace {

using Steps = absl::Span<const FusionPattern::Step>;

bool Matches(const FusionPattern::Step& step, const Node& node) {
  return absl::c_any_of(step.choices,
                        [&](const Operator& op) { return op.Matches(node); });
}

// The call that makes argument `operand` of `reader`, if nothing else reads any
// of its results.
Node* PrivateProducer(const Node& reader, size_t operand) {
  const Value* value = reader.arg(operand).value();
  if (value == nullptr || value->sole_user() != &reader ||
      value->node()->parent() != reader.parent()) {
    return nullptr;
  }
  for (const Value* other : value->node()->results()) {
    if (other != value && !other->uses().empty()) return nullptr;
  }
  return value->node();
}

// Fills `chain`, from its start, if `steps` match the calls that end at `end`.
bool MatchChain(Steps steps, Node* end, const NodeSet& taken,
                std::vector<Node*>& chain) {
  if (end == nullptr || taken.contains(end) || !Matches(steps.back(), *end)) {
    return false;
  }
  const auto enters_through = [&](size_t operand) {
    return MatchChain(steps.first(steps.size() - 1),
                      PrivateProducer(*end, operand), taken, chain);
  };
  if (steps.size() > 1 &&
      !absl::c_any_of(steps.back().operands, enters_through)) {
    return false;
  }
  chain.push_back(end);
  return true;
}

FusedGroup LongestGroup(Node* end, const PatternTable& table,
                        const NodeSet& taken) {
  FusedGroup group = {.nodes = {end}, .base = end};
  for (const FusionPattern& pattern : table.patterns()) {
    std::vector<Node*> chain;
    if (pattern.steps.size() > group.nodes.size() &&
        MatchChain(pattern.steps, end, taken, chain)) {
      group.base = chain[pattern.base_index];
      group.nodes = std::move(chain);
    }
  }
  if (end->results().size() == 1) {
    Node* reader = end->result()->sole_user();
    if (reader != nullptr && IsObserver(*reader)) group.observer = reader;
  }
  return group;
}

}  // namespace

std::vector<FusedGroup> FindFusedGroups(const Graph& graph,
                                        const PatternTable& table) {
  std::vector<Node*> nodes = graph.AllNodes();
  absl::c_reverse(nodes);
  std::vector<FusedGroup> groups;
  NodeSet taken;
  for (Node* node : nodes) {
    if (taken.contains(node) || !OperatorOf(*node) || IsObserver(*node)) {
      continue;
    }
    groups.push_back(LongestGroup(node, table, taken));
    taken.insert(groups.back().nodes.begin(), groups.back().nodes.end());
  }
  absl::c_reverse(groups);
  return groups;
}

}  // namespace graft
