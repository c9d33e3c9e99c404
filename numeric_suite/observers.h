#ifndef GRAFT_NUMERIC_SUITE_OBSERVERS_H_
#define GRAFT_NUMERIC_SUITE_OBSERVERS_H_

#include "graft/ir/graph.h"

namespace graft {

// Takes the observers and fake-quantize modules out of a prepared graph,
// graft's or FX's, and returns their number. Their readers get the observed
// tensor.
int RemoveObservers(Graph& graph);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_OBSERVERS_H_
