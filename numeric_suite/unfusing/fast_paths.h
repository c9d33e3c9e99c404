// The branches by which a scripted transformer layer chooses its path.

#ifndef GRAFT_NUMERIC_SUITE_UNFUSING_FAST_PATHS_H_
#define GRAFT_NUMERIC_SUITE_UNFUSING_FAST_PATHS_H_

#include "absl/status/status.h"
#include "graft/ir/graph.h"

namespace graft::unfusing {

// Gives each branch that tries a fused call the condition `False`, and keeps
// the encoder from nesting its tensors, which only that call can read.
absl::Status CloseFastPaths(Graph& graph);

// True for `a is b` on two tensors, by which attention picks its projections.
bool ComparesTensors(const Node& node);

// True for the unpacking of a weight that was split by rows, as attention's is.
bool UnpacksSplitWeight(const Node& node);
// Replaces those by slices, which fold to constants as a list does not.
absl::Status SliceSplitWeights(Graph& graph);

// Replaces the conditions that the graph decides, and that constant folding
// does not. The branches that they rule out would keep float weights alive.
// False if there is none.
bool SettleConditions(Graph& graph);

}  // namespace graft::unfusing

#endif  // GRAFT_NUMERIC_SUITE_UNFUSING_FAST_PATHS_H_
