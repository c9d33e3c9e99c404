// Quantized layers compute in float32. In a float16 or bfloat16 model, each
// widens what it reads and narrows its result, so that the rest of the model
// keeps its types.

#ifndef GRAFT_QUANTIZER_HALF_LAYERS_H_
#define GRAFT_QUANTIZER_HALF_LAYERS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/quantizer/candidates.h"

namespace graft::quantizer {

// Does that for the 16-bit ones among `layers`, which index found.layers, and
// makes their sites those of the float32 tensors. A result passes from one such
// layer to the next in float32. The caller replaces the weights.
absl::Status WidenHalfLayers(absl::Span<const size_t> layers, Candidates& found,
                             Graph& graph);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_HALF_LAYERS_H_
