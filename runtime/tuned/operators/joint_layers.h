// Layers that are faster as one step. Both passes come after all others.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_JOINT_LAYERS_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_JOINT_LAYERS_H_

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Joins the linear layers that read the same input: query, key and value, or
// gate and up.
void JoinProjections(Dataflow& dataflow);

// Joins a depthwise convolution with its neighbours, where the images between
// them are large enough for so many threads. They run a band of rows at a time.
void JoinBands(Dataflow& dataflow, int threads);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_JOINT_LAYERS_H_
