// Patterns and rules from files, among them those exported from Python.
//
//   ABSL_ASSIGN_OR_RETURN(Rule rule, LoadRule("relu.pt2", "gelu.pt2"));
//   ABSL_ASSIGN_OR_RETURN(ReplaceReport report,
//                         ReplacePattern(rule, model.graph()));

#ifndef GRAFT_MODEL_PATTERNS_PATTERN_FILE_H_
#define GRAFT_MODEL_PATTERNS_PATTERN_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/matcher/pattern.h"
#include "graft/rewriter/rule.h"

namespace graft {

// `source` is the path of a .pt2 or of a file of graph text, or graph text
// itself. Of an exported module, the arguments that are tensors become inputs,
// a dictionary after its results names nodes, and unused state is left out.
absl::StatusOr<Pattern> LoadPattern(const std::string& source,
                                    PatternOptions options = {});

// A rule from two such sources, which need not be of one kind.
absl::StatusOr<Rule> LoadRule(const std::string& pattern,
                              const std::string& replacement,
                              PatternOptions options = {});

// The rules of a text file; see rewriter/rule_file.h.
absl::StatusOr<std::vector<Rule>> LoadRules(const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_PATTERNS_PATTERN_FILE_H_
