#include "graft/quant_patterns/layer_role.h"

namespace graft {

std::optional<WeightedLayer> AsWeightedLayer(const Node& node,
                                             const PatternTable& patterns) {
  const std::optional<Role> role = patterns.RoleOf(node);
  if (!role || !role->weight) return std::nullopt;
  return WeightedLayer::Of(
      node, {static_cast<WeightedLayer::Kind>(role->kind), role->input,
             *role->weight, role->bias, role->state_weight});
}

}  // namespace graft
