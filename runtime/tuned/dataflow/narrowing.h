#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_NARROWING_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_NARROWING_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Where an operation makes each row from the same row of its inputs, and only
// some of its rows are read, computes just those. A classifier that reads one
// token thus skips most of a transformer's last block. It comes before
// FuseElementwise(), after which a layer's rows may be grouped otherwise than
// its source's.
void SkipUnreadRows(Dataflow& dataflow);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_NARROWING_H_
