#ifndef GRAFT_REWRITER_PLACEMENT_H_
#define GRAFT_REWRITER_PLACEMENT_H_

#include "absl/status/statusor.h"
#include "graft/ir/effects.h"
#include "graft/matcher/match.h"

namespace graft {

// A node in front of which all the calls of `match` could stand side by side
// with no change to what the graph does. A refusal if there is none.
absl::StatusOr<Node*> FindPlace(const Match& match, const Effects& effects);

}  // namespace graft

#endif  // GRAFT_REWRITER_PLACEMENT_H_
