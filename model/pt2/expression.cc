#include "graft/model/pt2/expression.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace graft::pt2 {

struct Expression::Function {
  absl::string_view name;    // As sympy has it.
  absl::string_view python;  // Empty for those that Value() does itself.
  size_t arity;              // 0 for two or more operands.
};

namespace {

using Function = Expression::Function;

constexpr absl::string_view kIsDense = "IsNonOverlappingAndDenseIndicator";

constexpr Function kFunctions[] = {
    {"Add", "operator.add", 0},
    {"Mul", "operator.mul", 0},
    {"Max", "torch.sym_max", 0},
    {"Min", "torch.sym_min", 0},
    {"And", "", 0},
    {"Or", "", 0},
    {"Where", "", 3},
    {kIsDense, "", 0},
    {"Not", "torch.sym_not", 1},
    {"Equality", "operator.eq", 2},
    {"Unequality", "operator.ne", 2},
    {"LessThan", "operator.le", 2},
    {"GreaterThan", "operator.ge", 2},
    {"StrictLessThan", "operator.lt", 2},
    {"StrictGreaterThan", "operator.gt", 2},
    {"BitwiseFn_bitwise_and", "operator.and_", 2},
    {"BitwiseFn_bitwise_or", "operator.or_", 2},
    {"BitwiseFn_bitwise_xor", "operator.xor", 2},
    {"LShift", "operator.lshift", 2},
    {"RShift", "operator.rshift", 2},
    {"FloorDiv", "operator.floordiv", 2},
    {"CleanDiv", "operator.floordiv", 2},
    {"CeilDiv", "", 2},
    {"ModularIndexing", "", 3},
    {"Mod", "operator.mod", 2},
    {"PythonMod", "operator.mod", 2},
    {"Pow", "operator.pow", 2},
    {"PowByNatural", "operator.pow", 2},
    {"FloatPow", "operator.pow", 2},
    {"Rational", "operator.truediv", 2},
    {"IntTrueDiv", "operator.truediv", 2},
    {"FloatTrueDiv", "operator.truediv", 2},
    {"Abs", "operator.abs", 1},
    {"FloorToInt", "math.floor", 1},
    {"floor", "math.floor", 1},
    {"CeilToInt", "math.ceil", 1},
    {"ceiling", "math.ceil", 1},
    {"TruncToInt", "math.trunc", 1},
    {"TruncToFloat", "math.trunc", 1},
    {"RoundToInt", "builtins.round", 1},
    {"RoundDecimal", "builtins.round", 2},
    {"ToFloat", "torch.sym_float", 1},
    {"Identity", "operator.pos", 1},
    {"OpaqueUnaryFn_acos", "math.acos", 1},
    {"OpaqueUnaryFn_asin", "math.asin", 1},
    {"OpaqueUnaryFn_asinh", "math.asinh", 1},
    {"OpaqueUnaryFn_atan", "math.atan", 1},
    {"OpaqueUnaryFn_cos", "math.cos", 1},
    {"OpaqueUnaryFn_cosh", "math.cosh", 1},
    {"OpaqueUnaryFn_exp", "math.exp", 1},
    {"OpaqueUnaryFn_log", "math.log", 1},
    {"OpaqueUnaryFn_log2", "math.log2", 1},
    {"OpaqueUnaryFn_sin", "math.sin", 1},
    {"OpaqueUnaryFn_sinh", "math.sinh", 1},
    {"OpaqueUnaryFn_sqrt", "math.sqrt", 1},
    {"OpaqueUnaryFn_tan", "math.tan", 1},
    {"OpaqueUnaryFn_tanh", "math.tanh", 1},
};

PythonNumber Apply(absl::string_view python,
                   absl::Span<const PythonNumber> operands) {
  return FindPythonFunction(python, operands.size())->call(operands);
}

// `operands` are the sizes, and then the strides.
bool IsDense(absl::Span<const PythonNumber> operands) {
  const size_t rank = operands.size() / 2;
  std::vector<std::pair<PythonNumber, PythonNumber>> dimensions;
  for (size_t i = 0; i < rank; ++i) {
    dimensions.emplace_back(operands[rank + i], operands[i]);
  }
  std::ranges::stable_sort(dimensions, {}, [](const auto& dimension) {
    return ToInt64(dimension.first);
  });
  PythonNumber expected = absl::int128(1);
  for (const auto& [stride, size] : dimensions) {
    if (ToInt64(size) == 1 || (rank == 1 && !IsTrue(size))) continue;
    if (ToInt64(stride) != ToInt64(expected)) return false;
    expected = Apply("operator.mul", {expected, size});
  }
  return true;
}

std::string NumberText(const PythonNumber& number) {
  if (const bool* flag = std::get_if<bool>(&number)) return *flag ? "1" : "0";
  if (const auto* integer = std::get_if<absl::int128>(&number)) {
    return absl::StrCat(*integer);
  }
  std::string text = absl::StrFormat("%.17g", std::get<double>(number));
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

}  // namespace

Expression Expression::Constant(PythonNumber number) {
  Expression constant;
  constant.number_ = number;
  return constant;
}

Expression Expression::Symbol(absl::string_view name) {
  Expression symbol;
  symbol.symbol_ = name;
  return symbol;
}

std::optional<Expression> Expression::Call(absl::string_view function,
                                           std::vector<Expression> operands) {
  const auto* found = std::ranges::find_if(kFunctions, [&](const Function& f) {
    return (f.name == function || f.python == function) &&
           (f.arity == 0 ? operands.size() >= 2 : operands.size() == f.arity);
  });
  if (function.empty() || found == std::end(kFunctions)) return std::nullopt;
  Expression call;
  call.function_ = found;
  call.operands_ = std::move(operands);
  return call;
}

absl::string_view Expression::name() const {
  return function_ == nullptr ? "" : function_->name;
}

std::set<std::string> Expression::Symbols() const {
  std::set<std::string> symbols;
  if (!symbol_.empty()) symbols.insert(symbol_);
  for (const Expression& operand : operands_) symbols.merge(operand.Symbols());
  return symbols;
}

PythonNumber Expression::Value(Lookup lookup) const {
  if (number() != nullptr) return number_;
  if (symbol() != nullptr) {
    const std::optional<int64_t> value = lookup(symbol_);
    if (!value) throw std::domain_error("a symbol has no value");
    return absl::int128(*value);
  }
  // These three leave the operands that they do not need unevaluated.
  if (name() == "Where") {
    return operands_[IsTrue(operands_[0].Value(lookup)) ? 1 : 2].Value(lookup);
  }
  const bool logical = name() == "And" || name() == "Or";
  std::vector<PythonNumber> x;
  for (const Expression& operand : operands_) {
    x.push_back(operand.Value(lookup));
    if (logical && IsTrue(x.back()) == (name() == "Or")) break;
  }
  if (logical) return x.back();
  if (name() == kIsDense) return absl::int128(IsDense(x) ? 1 : 0);
  if (name() == "CeilDiv") {
    const PythonNumber negated = Apply("operator.neg", {x[0]});
    return Apply("operator.neg", {Apply("operator.floordiv", {negated, x[1]})});
  }
  if (name() == "ModularIndexing") {
    return Apply("operator.mod",
                 {Apply("operator.floordiv", {x[0], x[1]}), x[2]});
  }
  if (function_->arity != 0) return Apply(function_->python, x);
  for (size_t i = 1; i < x.size(); ++i) {
    x[0] = Apply(function_->python, {x[0], x[i]});
  }
  return x[0];
}

std::optional<PythonNumber> Expression::Evaluate(Lookup lookup) const {
  try {
    return Value(lookup);
  } catch (const std::domain_error&) {
    return std::nullopt;
  }
}

std::optional<int64_t> Expression::EvaluateSize(Lookup lookup) const {
  const std::optional<PythonNumber> value = Evaluate(lookup);
  return value ? ToInt64(*value) : std::nullopt;
}

std::string Expression::ToInfix() const {
  if (symbol() != nullptr) return symbol_;
  if (number() != nullptr) return NumberText(number_);
  const bool sum = name() == "Add";
  const bool product = name() == "Mul";
  const bool quotient = name() == "FloorDiv";
  std::string text;
  for (const Expression& operand : operands_) {
    std::string part = operand.ToInfix();
    const absl::string_view inner = operand.name();
    if ((product || quotient) && (inner == "Add" || inner == "FloorDiv" ||
                                  (quotient && inner == "Mul"))) {
      part = absl::StrCat("(", part, ")");
    }
    if (!text.empty() && !(sum && part.front() == '-')) {
      text += sum ? "+" : product ? "*" : quotient ? "//" : ",";
    }
    text += part;
  }
  if (sum || product || quotient) return text;
  return absl::StrCat(name(), "(", text, ")");
}

std::string Expression::ToSympy() const {
  if (symbol() != nullptr) {
    return absl::StrCat("Symbol('", symbol_, "', positive=True, integer=True)");
  }
  if (number() != nullptr) {
    return std::holds_alternative<double>(number_)
               ? absl::StrCat("Float('", NumberText(number_), "')")
               : absl::StrCat("Integer(", NumberText(number_), ")");
  }
  const auto append = [](std::string* out, const Expression& operand) {
    out->append(operand.ToSympy());
  };
  return absl::StrCat(name(), "(", absl::StrJoin(operands_, ", ", append), ")");
}

}  // namespace graft::pt2
