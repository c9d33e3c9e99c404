#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_UPDATES_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_UPDATES_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// A decomposed program writes a row of a cache by making a changed copy of it,
// and copying that back. This writes the row alone.
void UpdateInPlace(Dataflow& dataflow);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_UPDATES_H_
