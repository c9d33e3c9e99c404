// Conditions and computed literals, as text. docs/matcher.md has the language.
//
//   Formula::Parse("size(%w) == [size(%x, -1)] and %eps > 0")

#ifndef GRAFT_MATCHER_FORMULA_H_
#define GRAFT_MATCHER_FORMULA_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graft {

class Lexer;

class Effects;
class Match;
struct FormulaTree;

// An expression over what a pattern captures. Immutable and cheap to copy.
class Formula {
 public:
  // An error starts with "line 1, column 7: ".
  static absl::StatusOr<Formula> Parse(absl::string_view text);
  // For formats that embed formulas: reads as many tokens as belong to one.
  static absl::StatusOr<Formula> Parse(Lexer& lexer);

  const std::string& text() const;
  // The names of the values that it reads, without their percent signs.
  std::vector<std::string> captures() const;

  // True if it is known to hold, for each element of the pattern's `many`.
  // Fails if it cannot be evaluated, or names a value that the pattern lacks.
  absl::StatusOr<bool> Holds(const Match& match, const Effects& effects) const;

  // The parsed form, for graft's own use.
  const FormulaTree& tree() const { return *tree_; }

 private:
  explicit Formula(std::shared_ptr<const FormulaTree> tree)
      : tree_(std::move(tree)) {}

  std::shared_ptr<const FormulaTree> tree_;
};

}  // namespace graft

#endif  // GRAFT_MATCHER_FORMULA_H_
