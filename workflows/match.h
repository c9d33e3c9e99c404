#ifndef GRAFT_WORKFLOWS_MATCH_H_
#define GRAFT_WORKFLOWS_MATCH_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/matcher/matcher.h"
#include "graft/model/model.h"
#include "graft/rewriter/rule.h"
#include "graft/workflows/progress.h"

namespace graft {

struct MatchJob {
  MatchOptions options = {};
  // Searches the model's normal form, as a rule file may also ask.
  bool normalize = false;
  // Finds the near misses even of a pattern that has matches.
  bool explain = false;
  Progress progress = {};
};

struct MatchReport {
  struct Found {
    std::string method;
    Match match;
  };
  struct OfRule {
    std::string rule;
    std::vector<Found> matches = {};
    std::vector<Miss> misses = {};  // The nearest first.
    double milliseconds = 0;        // Without the search for misses.
  };

  Model model;  // The copy that was searched, which the rest points into.
  std::vector<OfRule> rules = {};
};

// What `graft match` does: seeks each rule's pattern in every method. A lone
// pattern is a rule with neither a name nor a replacement.
absl::StatusOr<MatchReport> MatchRules(absl::Span<const Rule> rules,
                                       const Model& model,
                                       const MatchJob& job = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_MATCH_H_
