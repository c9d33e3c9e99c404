// Which tensors pass from layer to layer as int8.
//
// Rounding pays where it feeds an integer product or keeps a tensor from being
// stored in float. So a layer without a weight is int8 only between int8
// layers, and a residual is int8 only if nothing needs it in float.

#ifndef GRAFT_QUANTIZER_INT8_FLOW_H_
#define GRAFT_QUANTIZER_INT8_FLOW_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graft/quantizer/candidates.h"

namespace graft::quantizer {

// What a recipe asks of a layer.
enum class Intent : uint8_t {
  kNotStatic,
  kStatic,
  kStaticApart,  // It scales its input or has its own range for it.
};

struct Int8Flow {
  // For each layer, the reads that are static int8; none if the layer is not.
  std::vector<std::vector<Read>> reads;
  // For each site, the one whose statistics give its range. The two sides of a
  // rearrangement share one, so that the tensor is rounded only once.
  std::vector<size_t> range_sites;
};

// `intents` runs parallel to found.layers. `has_range` says whether a site has
// statistics; it is not asked about the input of a layer with a weight.
Int8Flow TraceInt8(const Candidates& found, absl::Span<const Intent> intents,
                   absl::FunctionRef<bool(size_t site)> has_range);

// The flow that quantizes the most. Every other one is part of it.
Int8Flow WidestInt8Flow(const Candidates& found);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_INT8_FLOW_H_
