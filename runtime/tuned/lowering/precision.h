#ifndef GRAFT_RUNTIME_TUNED_LOWERING_PRECISION_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_PRECISION_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Gives bfloat16 products to the float layers that they make faster, and stores
// in bfloat16 the arrays that only such products read. That rounds nothing that
// would not be rounded anyway: a residual, say, stays in float32.
// Unless it is wanted `everywhere`, that is for the linear layers whose factors
// the model has in bfloat16.
void UseBfloat16(Dataflow& dataflow, bool everywhere, bool allow_winograd);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_PRECISION_H_
