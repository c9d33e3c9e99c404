#ifndef GRAFT_FREEZING_LINEAR_LAYOUT_H_
#define GRAFT_FREEZING_LINEAR_LAYOUT_H_

#include "absl/status/status.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/ir/graph.h"

namespace graft {

// Makes the linear layers of one block that share an input into one, followed
// by slices. A group has any number of members, so this is not a rule.
absl::Status ConcatLinears(Graph& graph, FoldReport& report);

}  // namespace graft

#endif  // GRAFT_FREEZING_LINEAR_LAYOUT_H_
