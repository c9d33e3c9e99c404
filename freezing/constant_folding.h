#ifndef GRAFT_FREEZING_CONSTANT_FOLDING_H_
#define GRAFT_FREEZING_CONSTANT_FOLDING_H_

#include "absl/status/status.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/freezing/rules.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"

namespace graft {

// The bytes that all the folds of constants in `graph` may add to its file.
double SpareBytes(const Graph& graph);

// Evaluates the calls that depend on constants alone, and inlines the branches
// that constants choose, adding both to `report`. It leaves a call whose result
// is written, or is handed to the caller, or would make the file much larger.
// What the file does gain is taken from `spare_bytes`.
absl::Status FoldConstants(Graph& graph, const Source* source,
                           const RuleContext& context, double& spare_bytes,
                           FoldReport& report);

}  // namespace graft

#endif  // GRAFT_FREEZING_CONSTANT_FOLDING_H_
