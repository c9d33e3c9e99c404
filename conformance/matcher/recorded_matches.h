// The part of the matcher's step that needs no LibTorch.

#ifndef GRAFT_CONFORMANCE_MATCHER_RECORDED_MATCHES_H_
#define GRAFT_CONFORMANCE_MATCHER_RECORDED_MATCHES_H_

#include "absl/status/status.h"
#include "graft/conformance/golden.pb.h"
#include "graft/conformance/matcher/steps.pb.h"
#include "graft/ir/graph.h"
#include "graft/matcher/pattern.h"

namespace graft::conformance {

PatternOptions RecordedOptions(const Datum& options);

// Fails unless `pattern` has the matches in `graph` that `step` counts, or FX
// found.
absl::Status CheckRecordedMatches(const MatchStep& step, const Datum& options,
                                  const Pattern& pattern, const Graph& graph,
                                  const Datum& recorded);

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_MATCHER_RECORDED_MATCHES_H_
