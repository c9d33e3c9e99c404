// Rewrites that leave a dataflow with fewer passes over memory.

#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_FUSION_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_FUSION_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Makes a concatenation that starts with all the parts of an earlier one start
// with that one's result, so that both can live in one buffer, as in DenseNet.
void ExtendConcatenations(Dataflow& dataflow);

// Joins each elementwise operation to the one that makes its operand, where
// nothing else reads that and the kernel can do both.
void FuseElementwise(Dataflow& dataflow);

// Moves the multiplication that ends a squeeze-and-excite block into the 1x1
// convolution that follows it.
void FuseGates(Dataflow& dataflow);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_FUSION_H_
