#ifndef GRAFT_QUANTIZER_QAT_SHARED_RANGES_H_
#define GRAFT_QUANTIZER_QAT_SHARED_RANGES_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/ops/quantization.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::qat {

// Quantizes the input of `coding`, and returns the floats that this stands for.
absl::StatusOr<Value*> InsertRoundTrip(Builder& builder, Coding coding);

// Rounding commutes with a view or a max pooling. Where one side of such a call
// is rounded, this rounds the other alike, so that the tensor passes from layer
// to layer as int8. No value changes.
absl::Status ShareRanges(Graph& graph, const PatternTable& patterns);

}  // namespace graft::qat

#endif  // GRAFT_QUANTIZER_QAT_SHARED_RANGES_H_
