#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_BATCH_TILES_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_BATCH_TILES_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Where a batch of images overflows the caches of `threads`, takes a few of
// them at a time through a whole run of operations. Each then finds its input
// still cached, and the run needs memory for only those few.
void TileBatches(Dataflow& dataflow, int threads);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_BATCH_TILES_H_
