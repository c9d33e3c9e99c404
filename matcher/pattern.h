#ifndef GRAFT_MATCHER_PATTERN_H_
#define GRAFT_MATCHER_PATTERN_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/ir/schema.h"
#include "graft/matcher/formula.h"
#include "graft/matcher/predicates.h"

namespace graft {

struct PatternPlan;

// In a pattern, `%v = either(%a, %b)` stands for the first of its arguments
// that leads to a match. The calls that only the others need play no part.
inline constexpr absl::string_view kEither = "either";

// A made-up operator that stands for several real ones. A call of it constrains
// only the arguments that it spells out, by position or by keyword, and only
// its leading results.
struct Family {
  std::string name;
  // "aten.add.Tensor"; "aten.add" for every overload; "*" for every function.
  std::vector<std::string> targets;
  // If set, it decides in place of `targets`, and of calls of any kind.
  std::function<bool(const Node&)> accepts = {};
};

struct Constraint {
  std::string capture;
  Predicate predicate;
};

struct PatternOptions {
  std::vector<Family> families = {};
  std::vector<Constraint> where = {};
  // Inner values that nodes outside the match may read too.
  std::vector<std::string> shared = {};
  // Two inputs may bind the same value, so that add(%x, %y) finds add(%a, %a).
  bool repeat_inputs = false;
  // Also tries the operands of add, mul and the like the other way round.
  bool commutative = false;
  // Any literal matches any other, though never a value. Two lists must still
  // be of one length.
  bool ignore_literals = false;
  // The pattern's outputs must be exactly the graph's.
  bool match_output = false;
  // The pattern's inputs must bind placeholders, not computed values.
  bool match_placeholder = false;
  // Each must be known to hold. One that cannot be evaluated is an error.
  std::vector<Formula> conditions = {};
  // The calls that make these values may be absent. The value then stands for
  // the call's first argument, and an input that nothing else reads for its
  // default, or None.
  std::vector<std::string> optional = {};
  // The calls that make these may come several times in a row, each with the
  // one before as its first argument.
  std::vector<std::string> repeated = {};
  // These inputs stand for any number of values, as does all that is computed
  // from them. Such a %v has one for each element of the list `[%v]`, or for
  // each run of a repeated call that reads it. If it is returned, the match is
  // all the siblings, two or more, that agree in the other inputs.
  std::vector<std::string> many = {};
};

// A small graph to look for in larger ones. Each input is a wildcard that binds
// a value, a literal or a list. Each get_attr matches any attribute of its
// kind, and each call_module any module of its class or a subclass. Types are
// ignored, and so are the type assertions that export adds, unless the pattern
// has them too. Every value's name is a capture, as is every key of a
// dictionary that follows the results.
//
//   Pattern::Parse(
//       R"(graph(%x, %w) {
//            %conv = conv(%x, %w)
//            %y = aten.relu(%conv)
//            return %y
//          })",
//       CoreSchemas(),
//       {.families = {{"conv", {"aten.conv1d", "aten.conv2d"}}},
//        .where = {{"w", IsConstant()}}});
//
// Immutable, thread-safe and cheap to copy.
class Pattern {
 public:
  // Fails for a pattern that is empty, has dead code, an unread input or a
  // nested block, that could match without end, or whose options name a
  // capture that it lacks.
  static absl::StatusOr<Pattern> Create(Graph graph,
                                        PatternOptions options = {});
  static absl::StatusOr<Pattern> Parse(
      absl::string_view text, const SchemaRegistry& schemas = CoreSchemas(),
      PatternOptions options = {});

  // The graph, with its dictionary split off.
  const Graph& graph() const;
  const PatternOptions& options() const;
  // The value of graph() that `capture` names, or null.
  const Value* Find(absl::string_view capture) const;

  // The compiled form, for graft's own use.
  const PatternPlan& plan() const { return *plan_; }

 private:
  explicit Pattern(std::shared_ptr<const PatternPlan> plan)
      : plan_(std::move(plan)) {}

  std::shared_ptr<const PatternPlan> plan_;
};

}  // namespace graft

#endif  // GRAFT_MATCHER_PATTERN_H_
