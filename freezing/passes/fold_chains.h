#ifndef GRAFT_FREEZING_PASSES_FOLD_CHAINS_H_
#define GRAFT_FREEZING_PASSES_FOLD_CHAINS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/freezing/pass.h"
#include "graft/ir/graph.h"

namespace graft {

// Prepares the ground for the rules of `passes`, which fold one call at a time.
// Folds each run of several calls after a layer at once, so that its weights
// are rounded once and the time is linear. A call that only asks for the shape
// of a value in the run asks a later one instead. Constants must come first in
// their blocks.
absl::Status FoldChains(absl::Span<const FrozenPass> passes,
                        const PassContext& context, Graph& graph,
                        FoldReport& report);

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_FOLD_CHAINS_H_
