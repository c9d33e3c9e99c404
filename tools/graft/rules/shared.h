// What the commands about patterns and rules have in common.

#ifndef GRAFT_TOOLS_GRAFT_RULES_SHARED_H_
#define GRAFT_TOOLS_GRAFT_RULES_SHARED_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/matcher/matcher.h"
#include "graft/rewriter/report.h"
#include "graft/rewriter/rule.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// The options that say how a pattern is sought.
struct SearchFlags {
  void AddTo(std::vector<Option>& options);
  // True if any differs from the default, the step limit apart.
  bool changes_pattern() const;

  PatternOptions pattern = {};
  int max_steps = kDefaultMaxSteps;
};

// The rules of the file `rules`, in its order, or else the one of `pattern` and
// `replacement`. A usage error unless just one of the two is given.
absl::StatusOr<std::vector<Rule>> LoadRulesOfFlags(
    const std::string& rules, const std::string& pattern,
    const std::string& replacement, const SearchFlags& flags);

// "1 match", "2 matches".
std::string Counted(size_t count, absl::string_view one,
                    absl::string_view many);

// A table of how often each rule fired; empty if none did.
std::string CountsTable(const std::map<std::string, int>& counts);

nlohmann::ordered_json ToJson(absl::Span<const Refusal> refusals);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_RULES_SHARED_H_
