// What the passes that are made of rules share.

#ifndef GRAFT_FREEZING_PASSES_RULES_H_
#define GRAFT_FREEZING_PASSES_RULES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/pass.h"
#include "graft/ir/status.h"
#include "graft/rewriter/rule.h"

namespace graft {

using Rules = absl::StatusOr<std::vector<Rule>>;

// Builds the one output of a pattern.
using Rewrite = std::function<absl::StatusOr<Value*>(const Match&,
                                                     const Effects&, Builder&)>;

// One rule for each of `patterns`. A capture called "layer" names the result.
Rules MakeRules(absl::Span<const absl::string_view> patterns,
                const PatternOptions& options, const Rewrite& rewrite);

// The family "conv": every convolution with a weight and a bias.
Family Convolutions();
Family Linears();

bool IsOf(const Family& family, const Node& node);

// Refuses unless the capture "layer" is read by `reader` alone. Patterns share
// that capture so that this, and not a silent miss, is what a user sees.
absl::Status CheckSoleReader(const Match& match, absl::string_view reader);

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_RULES_H_
