// Tests a rule on generated inputs, with no model at hand.
//
//   ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules, LoadRules("my.rules"));
//   ABSL_ASSIGN_OR_RETURN(CheckReport report, CheckRule(rules.front()));
//   if (report.counterexample) std::cout << report.counterexample->python;

#ifndef GRAFT_WORKFLOWS_CHECK_CHECK_H_
#define GRAFT_WORKFLOWS_CHECK_CHECK_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "graft/rewriter/rule.h"
#include "graft/workflows/check/report.h"  // IWYU pragma: export
#include "graft/workflows/progress.h"

namespace graft {

struct CheckOptions {
  // The same rule, seed and number of trials give the same report.
  uint64_t seed = 0;
  // How many sets of inputs to compare on. There are fewer if inputs that the
  // rule admits are hard to find.
  int trials = 2000;
  // Refutes a replacement whose result shares memory where the pattern's does
  // not. By default that is only noted, since the rewriter then adds a copy,
  // unless the last call of the pattern is itself a copy.
  bool strict_aliasing = false;
  // Lets a replacement fail, or differ in its writes or in what it shares,
  // wherever the rewriter then refuses the match or mends the difference. For
  // rules that mean to leave that to it, as one from relu_ to relu does.
  bool with_rewriter = false;
  Progress progress = {};  // Told of the trials.
};

// Builds small graphs that the rule's pattern matches, and compares each with
// what the rule replaces it by. The pattern must have been parsed with
// DispatcherSchemas(), as those of LoadRules() are.
//
// A rule that is wrong, or that cannot be tested, is a report and not an error.
// An error that the rule's condition or replacement returns is passed on.
//
// It seeds LibTorch's global random number generator and restores it at the
// end, so no other thread may draw from that meanwhile.
absl::StatusOr<CheckReport> CheckRule(const Rule& rule,
                                      const CheckOptions& options = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_CHECK_CHECK_H_
