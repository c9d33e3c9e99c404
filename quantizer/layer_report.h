// Says what a conversion chose, as a list and as a recipe.

#ifndef GRAFT_QUANTIZER_LAYER_REPORT_H_
#define GRAFT_QUANTIZER_LAYER_REPORT_H_

#include <vector>

#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/selection.h"

namespace graft::quantizer {

struct LayerReport {
  std::vector<LayerChoice> layers;
  Recipe recipe;
};

// `selections` is what `recipe` came to in the end for each of found.layers.
// `model` is not yet converted.
LayerReport ReportLayers(const Model& model, const Candidates& found,
                         const Recipe& recipe,
                         absl::Span<const Selection> selections);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_LAYER_REPORT_H_
