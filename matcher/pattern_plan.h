// A pattern, compiled to the steps that a search takes.

#ifndef GRAFT_MATCHER_PATTERN_PLAN_H_
#define GRAFT_MATCHER_PATTERN_PLAN_H_

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/graph.h"
#include "graft/matcher/pattern.h"

namespace graft {

// What a search does for one node of the pattern.
struct PatternStep {
  // True unless it stands for exactly one node of the graph.
  bool is_flexible() const { return either || optional || repeated; }

  const Node* node = nullptr;
  const Family* family = nullptr;
  bool either = false;
  bool optional = false;
  bool repeated = false;
  // It has a binding for each element of the pattern's `many`.
  bool varies = false;
  // The steps, itself among them, whose operator may make what it stands for.
  std::vector<const PatternStep*> entries = {};
  // It may also stand for an input or a literal.
  bool may_be_input = false;
  // For a guess: its operands that earlier steps bind. Its partner reads them.
  std::vector<const Value*> bound_operands = {};
};

struct PatternPlan {
  const PatternStep& StepOf(const Node& node) const { return steps[node.id()]; }
  bool Varies(const Node& node) const { return StepOf(node).varies; }
  const PatternStep& root() const { return *guesses.front(); }
  // The value that a name or a key of the dictionary stands for, or null.
  const Value* Find(absl::string_view capture) const;

  Graph graph;
  PatternOptions options;

  std::vector<PatternStep> steps = {};  // By node id.
  // Those of the calls and attributes.
  std::vector<const PatternStep*> calls = {};
  // The steps whose partners no earlier step leads to, the root's first.
  std::vector<const PatternStep*> guesses = {};
  // The calls that nothing in the pattern reads, in the order of the outputs.
  std::vector<const Node*> sinks = {};
  // True if a search meets the matches at one root in the program order of
  // their sinks.
  bool finds_in_order = true;
  // True if each step stands for exactly one node of the graph.
  bool is_rigid = true;
  // The longest chain of nodes.
  int depth = 0;

  std::vector<Value*> inputs = {};
  std::map<std::string, const Value*, std::less<>> dictionary = {};
  // The outputs and the shared values.
  std::vector<const Value*> readable_outside = {};
  std::vector<std::pair<const Value*, const Predicate*>> predicates = {};
};

// An error that completes "the pattern ...".
template <typename... Parts>
absl::Status InvalidPattern(const Parts&... parts) {
  return absl::InvalidArgumentError(
      Abridged(absl::StrCat("the pattern ", parts...)));
}

// Fills `steps` and `calls`, from the graph, its sinks and the options.
absl::Status PlanSteps(PatternPlan& plan);

// The %v of `[%v]` if it varies, so that the list may be of any length.
const Value* SpreadValue(const Argument& list, const PatternPlan& plan);

}  // namespace graft

#endif  // GRAFT_MATCHER_PATTERN_PLAN_H_
