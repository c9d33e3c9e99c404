#include "graft/quantizer/gates.h"

#include <cstddef>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"

namespace graft::quantizer {
namespace {

// Two layers, their activations, and a few views.
constexpr size_t kLongestGate = 8;

bool Calls(const Node& node, absl::string_view op) {
  return node.kind() == NodeKind::kCallFunction &&
         absl::StripSuffix(node.op(), "_") == op;
}

bool IsSigmoid(const Node* node) {
  return Calls(*node, "aten.sigmoid") || Calls(*node, "aten.hardsigmoid");
}

bool IsAverage(const Node& node) {
  return Calls(node, "aten.mean") ||
         absl::StrContains(node.op(), "adaptive_avg_pool");
}

// The nodes that lead to `value` from an average; none if none is near.
std::vector<const Node*> PathFromAverage(const Value* value) {
  std::vector<const Node*> path;
  while (value != nullptr && path.size() <= kLongestGate) {
    const Node& node = *value->node();
    if (IsAverage(node)) return path;
    path.push_back(&node);
    value = node.arg(Calls(node, "aten.addmm") ? size_t{1} : 0).value();
  }
  return {};
}

}  // namespace

absl::flat_hash_set<const Node*> GateNodes(absl::Span<Node* const> nodes) {
  absl::flat_hash_set<const Node*> gates;
  for (const Node* node : nodes) {
    if (!Calls(*node, "aten.mul")) continue;
    for (const Value* factor : node->operands()) {
      const std::vector<const Node*> path = PathFromAverage(factor);
      // What follows the sigmoid is no part of the gate.
      gates.insert(absl::c_find_if(path, IsSigmoid), path.end());
    }
  }
  return gates;
}

}  // namespace graft::quantizer
