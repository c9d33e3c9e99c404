#ifndef GRAFT_QUANT_PATTERNS_LAYER_ROLE_H_
#define GRAFT_QUANT_PATTERNS_LAYER_ROLE_H_

#include <optional>

#include "graft/ir/node.h"
#include "graft/ops/weighted_layer.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

// `node` as the layer that `patterns` makes of it, if that gives it a role with
// a weight. Unlike AsWeightedLayer(node), this follows a user's table.
std::optional<WeightedLayer> AsWeightedLayer(const Node& node,
                                             const PatternTable& patterns);

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_LAYER_ROLE_H_
