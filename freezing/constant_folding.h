#ifndef GRAFT_FREEZING_CONSTANT_FOLDING_H_
#define GRAFT_FREEZING_CONSTANT_FOLDING_H_

#include "absl/status/status.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"

namespace graft {

// Evaluates the calls that depend on constants alone, and inlines the branches
// that constants choose, adding both to `report`. It leaves a call whose result
// would make the file larger, or is written, or is handed to the caller.
absl::Status FoldConstants(Graph& graph, const Source* source,
                           FoldReport& report);

// True inside an autocast region, where operators pick their own dtypes.
bool IsUnderAutocast(const Node& node);

}  // namespace graft

#endif  // GRAFT_FREEZING_CONSTANT_FOLDING_H_
