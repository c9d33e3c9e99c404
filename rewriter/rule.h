#ifndef GRAFT_REWRITER_RULE_H_
#define GRAFT_REWRITER_RULE_H_

#include <array>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/matcher/match.h"
#include "graft/matcher/pattern.h"

namespace graft {

// What a condition or a replacement returns to leave a match alone. A refusal
// is reported with its reason; a skip, for a match that the rule was never
// meant for, is not. Any other error ends the whole rewrite.
absl::Status Refuse(absl::string_view reason);
absl::Status Skip();
bool IsRefusal(const absl::Status& status);
bool IsSkip(const absl::Status& status);

// OK if the rewrite is legal.
using Condition = std::function<absl::Status(const Match&, const Effects&)>;

// Builds what takes the match's place, and returns one argument for each output
// of the pattern. It edits the graph through the builder alone, and leaves the
// builder's position as it is. A matched node whose result it reads stays.
using Replacement = std::function<absl::StatusOr<std::vector<Argument>>(
    const Match&, const Effects&, Builder&)>;

// Something that a rule needs and no matcher can see.
struct Assumption {
  std::string name;          // One of kAssumptions; docs/rules.md defines them.
  std::string capture = {};  // Empty for all the inputs of the pattern.
};

inline constexpr auto kAssumptions = std::to_array<absl::string_view>(
    {"contiguous", "finite", "moderate", "no_row_masked", "nonnegative",
     "nonzero", "positive", "unsigned_zeros"});

// A shape to seek, the conditions that make a rewrite legal, and a replacement.
// The rule vouches that the replacement computes what the matched nodes would
// if they stood side by side. The rewriter sees to the rest: it finds a place
// that no in-place write disturbs, copies a result that would newly share
// written memory, refuses to add or drop a write that others could see, infers
// types, restores strides that a later view needs, hands on layers, and erases
// the pure nodes and attributes left unread.
struct Rule {
  std::string name;
  Pattern pattern;
  Condition condition = {};  // Optional.
  Replacement replacement;
  int priority = 0;  // Higher goes first.
  // The capture whose layer comes first in the new nodes' layers, and names the
  // match in reports. By default, the first matched call.
  std::string principal = {};
  // The rule means to change what is written or shared, as a switch to eval
  // mode does, so the rewriter neither refuses nor copies on that account.
  bool changes_effects = false;
  // The rule is off until RewriteOptions::assume names each of these.
  std::vector<Assumption> assumes = {};
  // Optional. Brings a graph into the form that the pattern is written for, and
  // counts its edits: Normalize(), of normal_form.h. It runs once, however many
  // rules name it.
  absl::StatusOr<int> (*prepare)(Graph&) = nullptr;
};

// With inputs by name, `%v = if_else(%test, %a, %b)` in a replacement stands
// for %a or %b, as the computed input %test says. Only the calls that the
// chosen one needs are made.
inline constexpr absl::string_view kIfElse = "if_else";

struct ReplacementOptions {
  // Each input stands for the value of that name, in the pattern or in
  // `computed`. A call of a family calls the operator that was matched, with
  // the matched arguments where it spells out none.
  bool by_name = false;
  // Literals that are computed from each match.
  std::vector<std::pair<std::string, Formula>> computed = {};
  // Pure calls that read only weights and literals are run at once, and their
  // results become constants. That takes a graph with DispatcherSchemas().
  bool fold_weights = false;
};

// A replacement that copies `graph`, whose inputs and outputs stand for the
// pattern's, by position. An attribute with the name and value of one in the
// pattern stands for the matched attribute; any other gets a fresh name. A
// call that reads one of the pattern's `many` is made for each, `[%v]` is the
// list of them all, and a returned list of tensors has one for each. Fails if
// the two graphs do not fit.
absl::StatusOr<Replacement> ReplacementFromGraph(
    const Pattern& pattern, Graph graph, ReplacementOptions options = {});

// A rule that replaces `pattern` by a copy of `replacement`.
absl::StatusOr<Rule> RuleFromGraphs(absl::string_view name, Pattern pattern,
                                    Graph replacement,
                                    ReplacementOptions options = {});

}  // namespace graft

#endif  // GRAFT_REWRITER_RULE_H_
