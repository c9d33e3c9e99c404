#include "graft/quantizer/gates.h"

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ops/weighted_layer.h"

namespace graft::quantizer {
namespace {

// Two layers, their activations, and a few views.
constexpr size_t kLongestGate = 8;

bool IsSigmoid(const Node* node) { return node->Has(Trait::kSigmoid); }

// The nodes that lead to `value` from an average; none if none is near.
std::vector<const Node*> PathFromAverage(const Value* value) {
  std::vector<const Node*> path;
  while (value != nullptr && path.size() <= kLongestGate) {
    const Node& node = *value->node();
    if (node.Has(Trait::kAverage)) return path;
    path.push_back(&node);
    const std::optional<WeightedLayer> layer = AsWeightedLayer(node);
    value = (layer ? layer->input() : node.arg(0)).value();
  }
  return {};
}

}  // namespace

bool FollowsAverage(const Value& value) {
  return value.node()->Has(Trait::kAverage) || !PathFromAverage(&value).empty();
}

absl::flat_hash_set<const Node*> GateNodes(absl::Span<Node* const> nodes) {
  absl::flat_hash_set<const Node*> gates;
  for (const Node* node : nodes) {
    if (FunctionalName(node->op()) != "aten.mul") continue;
    for (const Value* factor : node->operands()) {
      const std::vector<const Node*> path = PathFromAverage(factor);
      // What follows the sigmoid is no part of the gate.
      gates.insert(absl::c_find_if(path, IsSigmoid), path.end());
    }
  }
  return gates;
}

bool IsGated(const Value& value) { return !GateNodes({value.node()}).empty(); }

}  // namespace graft::quantizer
