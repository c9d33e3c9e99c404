// Quantize, dequantize, and the choice of a dynamic range.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_QUANTIZATION_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_QUANTIZATION_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/dataflow/usage.h"

namespace graft::tuned {

// Gives `operation` a tuned kernel if it is a fallback that chooses the range
// of a float32 tensor.
void TuneRangeChoice(const Dataflow& dataflow, const Usage& usage,
                     Operation& operation);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_QUANTIZATION_H_
