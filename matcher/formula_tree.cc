#include "graft/matcher/formula_tree.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {
namespace {

absl::Status Nonsense(const FormulaTree& tree, const absl::Status& why) {
  return {why.code(), Abridged(absl::StrCat(
                          tree.text, " cannot be evaluated: ", why.message()))};
}

// True, False or unknown.
absl::StatusOr<Term> Truth(const FormulaTree& tree, const FormulaScope& scope) {
  ABSL_ASSIGN_OR_RETURN(Term term, Evaluate(tree, scope));
  if (term.is_unknown() || term.argument.AsBool()) return term;
  if (term.value() != nullptr && !term.value()->type().is_tensor()) {
    return Term::Unknown(tree.text + " is known only when the model runs");
  }
  return Nonsense(tree, absl::InvalidArgumentError(absl::StrCat(
                            term.ToString(), " is neither True nor False")));
}

// `and` and `or`. An operand that is `decisive` outweighs an unknown one.
absl::StatusOr<Term> Connect(const FormulaTree& tree, bool decisive,
                             const FormulaScope& scope) {
  ABSL_ASSIGN_OR_RETURN(Term left, Truth(tree.operands[0], scope));
  if (left.argument.AsBool() == decisive) return left;
  ABSL_ASSIGN_OR_RETURN(Term right, Truth(tree.operands[1], scope));
  return left.is_unknown() && right.argument.AsBool() != decisive ? left
                                                                  : right;
}

absl::StatusOr<Term> Each(const FormulaTree& tree, FormulaScope scope) {
  std::vector<Term> items;
  for (scope.element = 0; scope.element < scope.match.count();
       ++scope.element) {
    ABSL_ASSIGN_OR_RETURN(items.emplace_back(), Evaluate(tree, scope));
    if (items.back().is_unknown()) return items.back();
  }
  return Term::List(std::move(items));
}

absl::StatusOr<Term> EvaluateSpecial(const FormulaTree& tree,
                                     const FormulaScope& scope) {
  const FormulaTree& operand = tree.operands.front();
  if (tree.Calls("and")) return Connect(tree, false, scope);
  if (tree.Calls("or")) return Connect(tree, true, scope);
  if (tree.Calls("each")) return Each(operand, scope);
  if (tree.Calls("first"))
    return Evaluate(operand, {scope.match, scope.effects});
  if (tree.Calls("present")) {
    return Term::Of(scope.match.IsPresent(operand.capture, scope.element));
  }
  ABSL_ASSIGN_OR_RETURN(Term truth, Truth(operand, scope));
  return truth.is_unknown() ? truth
                            : Term::Of(truth.argument.AsBool() == false);
}

absl::StatusOr<std::string> WhyNot(const FormulaTree& condition,
                                   const FormulaScope& scope) {
  ABSL_ASSIGN_OR_RETURN(const Term truth, Truth(condition, scope));
  if (truth.argument.AsBool() == true) return "";
  if (truth.is_unknown()) {
    return absl::StrCat(condition.text, " is not known to hold: ", truth.text);
  }
  std::string why = condition.text + " does not hold";
  absl::string_view separator = ": ";
  for (const FormulaTree& operand : condition.operands) {
    const absl::StatusOr<Term> term = Evaluate(operand, scope);
    if (!term.ok() || term->ToString() == operand.text) continue;
    absl::StrAppend(&why, std::exchange(separator, " and "), operand.text,
                    " is ", term->ToString());
  }
  return why;
}

}  // namespace

absl::StatusOr<Term> Evaluate(const FormulaTree& tree,
                              const FormulaScope& scope) {
  if (tree.kind == FormulaTree::Kind::kLiteral) return Term::Of(tree.literal);
  if (tree.kind == FormulaTree::Kind::kCapture) {
    if (scope.match.count() == 0 && Varies(tree, scope.match.pattern())) {
      return Term::Unknown(tree.text + " has no elements");
    }
    return Term::Of(scope.match.BindingOf(
        *scope.match.pattern().Find(tree.capture), scope.element));
  }
  if (tree.function != nullptr && tree.function->apply == nullptr) {
    return EvaluateSpecial(tree, scope);
  }
  std::vector<Term> operands;
  for (const FormulaTree& operand : tree.operands) {
    ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), Evaluate(operand, scope));
    if (operands.back().is_unknown()) return operands.back();
  }
  if (tree.function == nullptr) return Term::List(std::move(operands));
  absl::StatusOr<Term> term = tree.function->apply(operands, scope);
  if (!term.ok()) return Nonsense(tree, term.status());
  return term;
}

absl::StatusOr<std::string> WhyNot(const FormulaTree& condition,
                                   const Match& match, const Effects& effects) {
  const size_t count = Varies(condition, match.pattern()) ? match.count() : 1;
  for (size_t element = 0; element < count; ++element) {
    ABSL_ASSIGN_OR_RETURN(std::string why,
                          WhyNot(condition, {match, effects, element}));
    if (!why.empty()) return why;
  }
  return "";
}

bool Varies(const FormulaTree& tree, const Pattern& pattern) {
  if (tree.kind == FormulaTree::Kind::kCapture) {
    return pattern.plan().Varies(*pattern.Find(tree.capture)->node());
  }
  return !tree.Calls("each") && !tree.Calls("first") &&
         absl::c_any_of(tree.operands, [&](const FormulaTree& operand) {
           return Varies(operand, pattern);
         });
}

bool ReadsAllElements(const FormulaTree& tree) {
  return tree.Calls("each") || absl::c_any_of(tree.operands, ReadsAllElements);
}

}  // namespace graft
