// Quantize, dequantize, the choice of a dynamic range, and rounding in blocks.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_QUANTIZATION_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_QUANTIZATION_H_

#include <cstdint>

#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/dataflow/usage.h"

namespace graft::tuned {

// Gives `operation` a tuned kernel if it is a fallback that chooses the range
// of a float32 tensor.
void TuneRangeChoice(const Dataflow& dataflow, const Usage& usage,
                     Operation& operation);

// A BlockRounding of ops/groups.h, and the size of its blocks; 0 for any other
// operation.
Operation RoundingInBlocks(Operand source, int64_t block_size);
int64_t BlockSizeOf(const Operation& operation);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_QUANTIZATION_H_
