// A scripted graph does not know its ranks, and the folds must not assume them.

#ifndef GRAFT_FREEZING_RANKS_H_
#define GRAFT_FREEZING_RANKS_H_

#include "graft/ir/graph.h"

namespace graft {

// States the ranks that follow from known ones, and from checks that raise
// unless a rank is right. Each `aten.dim` becomes a literal, or else asks the
// earliest value of the same rank, so that it no longer reads a layer's result.
// Returns true if it made a literal.
bool InferRanks(Graph& graph);

// True if some call may give an existing tensor another shape.
bool ReshapesInPlace(const Graph& graph);

}  // namespace graft

#endif  // GRAFT_FREEZING_RANKS_H_
