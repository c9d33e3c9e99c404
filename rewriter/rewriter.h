// Applies rules to a graph.
//
//   ABSL_ASSIGN_OR_RETURN(Pattern pattern, Pattern::Parse(R"(
//       graph(%x) { %a = aten.neg(%x)  %b = aten.neg(%a)  return %b })"));
//   Rule rule = {
//       .name = "double_negation",
//       .pattern = pattern,
//       .replacement = [](const Match& match, const Effects&, Builder&) {
//         return std::vector<Argument>{match["x"]};
//       }};
//   ABSL_ASSIGN_OR_RETURN(RewriteReport report, ApplyRules({rule}, graph));

#ifndef GRAFT_REWRITER_REWRITER_H_
#define GRAFT_REWRITER_REWRITER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/matcher/matcher.h"
#include "graft/rewriter/report.h"       // IWYU pragma: export
#include "graft/rewriter/rewrite_log.h"  // IWYU pragma: export
#include "graft/rewriter/rule.h"         // IWYU pragma: export

namespace graft {

struct RewriteOptions {
  // A round visits the nodes near the last round's edits, so a rule sees its
  // own output no sooner than one round later.
  //
  // A limit that is set is exact. By default, rules get 100 rounds and 1000
  // rewrites plus 20 for each node, and then more as long as the graph neither
  // returns to an earlier form nor keeps growing.
  std::optional<int> max_rounds = {};
  std::optional<int64_t> max_rewrites = {};
  int64_t max_steps = kDefaultMaxSteps;  // For each round; see MatchOptions.
  // After an error the graph is what it was, though pointers into it are void.
  // That takes a copy, which holds on to every weight until the end. Without
  // it, the rewrites that came before the failed one stay.
  bool restore_on_error = true;
  // Tries each replacement on made-up tensors, to find the types of its values
  // and of later ones, and refuses it if a call would fail. Without this, new
  // outputs take the types of the old: for rules that are known to keep them.
  bool infer_types = true;
  // The assumptions that the caller grants, by name, or "all". A rule that
  // makes any other refuses its matches.
  std::vector<std::string> assume = {};
  // Optional. It is told of each rewrite, and none is made once it is full.
  RewriteLog* log = nullptr;
};

// Applies `rules` until none fires or a limit is reached. In each round, rules
// of a higher priority go over the graph before those of a lower one. Fails
// if the graph would grow beyond 500,000 nodes.
absl::StatusOr<RewriteReport> ApplyRules(absl::Span<const Rule> rules,
                                         Graph& graph,
                                         const RewriteOptions& options = {});

struct ReplaceReport {
  std::vector<Replaced> replaced = {};
  std::vector<Refusal> refusals = {};
  int prepared = 0;  // The edits that Rule::prepare made.
};

// Replaces the matches that the graph has now, once each, as FX's
// replace_pattern does. The limits on rounds and rewrites play no part.
absl::StatusOr<ReplaceReport> ReplacePattern(
    const Rule& rule, Graph& graph, const RewriteOptions& options = {});

}  // namespace graft

#endif  // GRAFT_REWRITER_REWRITER_H_
