// Which rules of a recipe bear on which layers.

#ifndef GRAFT_QUANTIZER_SELECTION_H_
#define GRAFT_QUANTIZER_SELECTION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/recipe.h"

namespace graft::quantizer {

// What a recipe says of one layer.
struct Selection {
  Precision precision() const { return settings.precision(); }
  void KeepFloat(std::string why);
  // Adds what graft chose to both the settings and the overrides.
  void Choose(const proto::Settings& choice);

  proto::Settings overrides;  // How it differs from the defaults.
  // Over the defaults, with a precision that the layer can have.
  proto::Settings settings;
  std::string reason;  // Why it is in float.
};

bool Selects(const Recipe::Rule& rule, const Candidate& layer);

// True if `settings` neither give a precision nor mean static int8.
bool LeavesPrecisionOpen(const proto::Settings& settings);

// One for each of found.layers. Fails if a rule names nothing in `graph`.
absl::StatusOr<std::vector<Selection>> Select(const Recipe& recipe,
                                              const Candidates& found,
                                              const Graph& graph);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_SELECTION_H_
