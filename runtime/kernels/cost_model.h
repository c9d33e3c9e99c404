// Which way to compute a layer is likely to be the fastest on this processor.

#ifndef GRAFT_RUNTIME_KERNELS_COST_MODEL_H_
#define GRAFT_RUNTIME_KERNELS_COST_MODEL_H_

#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/operands.h"

namespace graft::kernels {

// For inputs of the size of `input`, whose data is not read. kDirect or
// kDepthwise must support `filter` in `arithmetic`.
Algorithm ChooseAlgorithm(const Filter& filter, const Images& input,
                          Arithmetic arithmetic, bool allow_winograd);

// Whether bfloat16 would beat float32, each with its own best algorithm.
bool IsFasterInBfloat16(const Filter& filter, const Images& input,
                        bool allow_winograd);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_COST_MODEL_H_
