#ifndef GRAFT_MODEL_PT2_EXPRESSION_H_
#define GRAFT_MODEL_PT2_EXPRESSION_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "graft/model/python_number.h"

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
  using Lookup = absl::FunctionRef<std::optional<int64_t>(const std::string&)>;

  // Empty if `text` is anything but numbers, symbols and known functions.
  static std::optional<Expression> Parse(absl::string_view text);

  static Expression Constant(PythonNumber number);
  static Expression Symbol(absl::string_view name);
  // `function` is sympy's name or Python's. Empty if it is unknown, or does not
  // take so many operands.
  static std::optional<Expression> Call(absl::string_view function,
                                        std::vector<Expression> operands);

  // Null unless the expression is a single symbol, or a single number.
  const std::string* symbol() const {
    return symbol_.empty() ? nullptr : &symbol_;
  }
  const PythonNumber* number() const {
    return symbol_.empty() && function_ == nullptr ? &number_ : nullptr;
  }
  std::set<std::string> Symbols() const;

  // What Python would give. Empty if a symbol has no value, or Python would
  // raise.
  std::optional<PythonNumber> Evaluate(Lookup lookup) const;
  // The same, and empty unless that is a whole number.
  std::optional<int64_t> EvaluateSize(Lookup lookup) const;

  // "2*s0", for Dim::expression.
  std::string ToInfix() const;
  // As shapes are spelled, with each symbol a positive integer.
  std::string ToSympy() const;

  struct Function;

 private:
  PythonNumber Value(Lookup lookup) const;
  absl::string_view name() const;

  // A call if `function_` is set, else a symbol if `symbol_` is, else a number.
  const Function* function_ = nullptr;
  std::vector<Expression> operands_;
  std::string symbol_;
  PythonNumber number_;
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_EXPRESSION_H_
