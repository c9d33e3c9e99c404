// Finds the settings of a recipe that would change nothing.

#ifndef GRAFT_QUANTIZER_IDLE_SETTINGS_H_
#define GRAFT_QUANTIZER_IDLE_SETTINGS_H_

#include "absl/status/status.h"
#include "graft/ir/graph.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/recipe.h"

namespace graft::quantizer {

// Fails if a rule asks for something that none of its layers can have. A layer
// that another rule keeps in float counts as it would without that rule.
absl::Status CheckRulesBear(const Recipe& recipe, const Candidates& found,
                            const Graph& graph);

// Likewise for the defaults, where no layer ends up with one of them.
absl::Status CheckDefaultsBear(const Recipe& recipe, const Candidates& found,
                               const Graph& graph);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_IDLE_SETTINGS_H_
