#ifndef GRAFT_REWRITER_RETYPING_H_
#define GRAFT_REWRITER_RETYPING_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "graft/rewriter/draft.h"

namespace graft {

// The outputs whose new strides are the cause of a refusal.
struct StrideNeeds {
  // Also refuse if other strides reach further than they are followed, and the
  // graph has a view.
  bool when_in_doubt = false;
  // By the output's position: the axes of the old one, in the order of memory.
  std::map<size_t, std::vector<int64_t>> orders = {};
};

// Gives types to the new values of `draft`, which is about to be committed, and
// to the later values whose types it changes. Refuses, and changes nothing, if
// a new call or a later one would fail.
//
// It finds out by trial runs (ir/trial_run.h). Where those cannot be had, the
// new outputs take the old ones' types, unless the replacement shows that it
// changes them: then the types that depend on them become unknown.
absl::Status InferTypes(const Draft& draft, StrideNeeds& needs);

// Gives the new outputs the old ones' types.
void HandOnTypes(const Draft& draft);

}  // namespace graft

#endif  // GRAFT_REWRITER_RETYPING_H_
