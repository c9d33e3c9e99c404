#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_INTEGERS_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_INTEGERS_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Makes the readers of a dequantized tensor read its integers, whether its
// range is static, dynamic, per token or per block. Layers always do; other
// operations only if `everywhere`.
void ReadIntegersDirectly(Dataflow& dataflow, bool everywhere);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_INTEGERS_H_
