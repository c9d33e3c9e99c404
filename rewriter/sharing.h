#ifndef GRAFT_REWRITER_SHARING_H_
#define GRAFT_REWRITER_SHARING_H_

#include "absl/status/status.h"
#include "graft/ir/effects.h"
#include "graft/rewriter/draft.h"

namespace graft {

// Compares what a replacement writes and shares with what the doomed nodes do.
// Where the rest of the graph could tell them apart, it copies a new output if
// that hides the difference, and else refuses.
absl::Status PreserveSharing(const Effects& effects, Draft& draft);

}  // namespace graft

#endif  // GRAFT_REWRITER_SHARING_H_
