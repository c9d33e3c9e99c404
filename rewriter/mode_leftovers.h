// What a module did under `if self.training:` has no argument to switch, and
// the other branch is not in the file.

#ifndef GRAFT_REWRITER_MODE_LEFTOVERS_H_
#define GRAFT_REWRITER_MODE_LEFTOVERS_H_

#include <optional>

#include "absl/status/status.h"
#include "graft/ir/graph.h"
#include "graft/rewriter/mode.h"

namespace graft {

// Looks at the random numbers and the writes to state that are left in `graph`,
// which had `shown` before it was switched to eval mode. Fails for those that
// may well belong to train mode, and warns where the graph shows no mode.
absl::Status CheckLeftovers(const Graph& graph, std::optional<Mode> shown,
                            ModeReport& report);

// Records that those of `graph`, which is in eval mode, belong to that mode.
void KeepLeftovers(const Graph& graph);

}  // namespace graft

#endif  // GRAFT_REWRITER_MODE_LEFTOVERS_H_
