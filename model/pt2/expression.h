#ifndef GRAFT_MODEL_PT2_EXPRESSION_H_
#define GRAFT_MODEL_PT2_EXPRESSION_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"

namespace graft::pt2 {

// Arithmetic on sizes. An archive spells it in three ways, all of which are
// Python, and none of which is ever run as Python here:
//
//   shapes   Mul(Integer(2), Symbol('s0', positive=True, integer=True))
//   ranges   2*s0
//   guards   2*L['x'].size()[0] == L['y'].size()[0]
//
// In a guard, all of `L['x'].size()[0]` is the name of one symbol.
class Expression {
 public:
  // Holds any int64_t exactly, on x86-64 and AArch64. True is 1.
  using Number = long double;  // NOLINT(google-runtime-float)
  using Lookup = absl::FunctionRef<std::optional<Number>(const std::string&)>;

  // Empty if `text` is anything but numbers, symbols and known functions.
  static std::optional<Expression> Parse(absl::string_view text);

  // Null unless the expression is a single symbol.
  const std::string* symbol() const {
    return symbol_.empty() ? nullptr : &symbol_;
  }
  std::set<std::string> Symbols() const;

  // Empty if a symbol has no value, or on division by zero.
  std::optional<Number> Evaluate(Lookup lookup) const;

  // "2*s0", for Dim::expression.
  std::string ToInfix() const;
  // As shapes are spelled, with each symbol a positive integer.
  std::string ToSympy() const;

 private:
  friend class ExpressionParser;

  // A call if `function_` is set, else a symbol if `symbol_` is, else a number.
  absl::string_view function_;  // As sympy names it.
  std::vector<Expression> operands_;
  std::string symbol_;
  Number number_ = 0;
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_EXPRESSION_H_
