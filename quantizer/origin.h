// How a quantized model was made. The model itself records it, without any
// path, so that it can be made again with a change.

#ifndef GRAFT_QUANTIZER_ORIGIN_H_
#define GRAFT_QUANTIZER_ORIGIN_H_

#include <optional>

#include "graft/ir/graph.h"
#include "graft/quantizer/recipe.h"

namespace graft::quantizer {

struct Origin {
  Recipe recipe;  // Without its notes.
  bool default_patterns = true;
};

// Writes `origin` into the metadata of `layer`.
void RecordOrigin(Origin origin, Node& layer);

// Nothing for a graph that graft did not quantize, or that has lost its record.
std::optional<Origin> OriginOf(const Graph& graph);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_ORIGIN_H_
