// A parsed formula, and its evaluation on a match.

#ifndef GRAFT_MATCHER_FORMULA_TREE_H_
#define GRAFT_MATCHER_FORMULA_TREE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/matcher/match.h"
#include "graft/matcher/term.h"

namespace graft {

// What a formula is evaluated on.
struct FormulaScope {
  const Match& match;
  const Effects& effects;
  size_t element = 0;  // Which of the `many` a capture stands for.
};

// A function or an operator of the language.
struct FormulaFunction {
  absl::string_view name;
  size_t min_operands;
  size_t max_operands;
  // Null for the forms that do not evaluate each operand once. No operand is
  // unknown.
  absl::StatusOr<Term> (*apply)(absl::Span<const Term>, const FormulaScope&);
};

// Null if there is none of that name.
const FormulaFunction* FindFormulaFunction(absl::string_view name);

struct FormulaTree {
  enum class Kind : uint8_t { kLiteral, kCapture, kList, kCall };

  bool Calls(absl::string_view name) const {
    return function != nullptr && function->name == name;
  }

  Kind kind = Kind::kLiteral;
  std::string text = {};
  Argument literal = {};
  std::string capture = {};
  const FormulaFunction* function = nullptr;
  std::vector<FormulaTree> operands = {};
  int depth = 1;
};

// Fails for a formula that makes no sense, such as `f32 < 1`. What the graph
// merely does not state gives an unknown term.
absl::StatusOr<Term> Evaluate(const FormulaTree& tree,
                              const FormulaScope& scope);

// Empty if the condition holds for each element, and else why it is not known
// to.
absl::StatusOr<std::string> WhyNot(const FormulaTree& condition,
                                   const Match& match, const Effects& effects);

// True if it has a result for each element of the pattern's `many`.
bool Varies(const FormulaTree& tree, const Pattern& pattern);
// True if it looks at all the elements at once, with each().
bool ReadsAllElements(const FormulaTree& tree);

}  // namespace graft

#endif  // GRAFT_MATCHER_FORMULA_TREE_H_
