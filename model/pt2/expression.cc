#include "graft/model/pt2/expression.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace graft::pt2 {
namespace {

using N = Expression::Number;

// Recursion is bounded by the length, and by the depth of brackets.
constexpr size_t kLongestText = 4096;
constexpr int kDeepest = 100;

struct Function {
  absl::string_view name;
  int arity;  // 0 for two or more operands, folded from the left.
  N (*apply)(N, N);
};

N FloorDiv(N a, N b) { return std::floor(a / b); }
N Mod(N a, N b) { return a - b * FloorDiv(a, b); }
N Pow(N a, N b) { return std::pow(a, b); }
N Divide(N a, N b) { return a / b; }
N Floor(N a, N) { return std::floor(a); }
N Ceil(N a, N) { return std::ceil(a); }
N Trunc(N a, N) { return std::trunc(a); }
N Same(N a, N) { return a; }

constexpr Function kFunctions[] = {
    {"Add", 0, [](N a, N b) { return a + b; }},
    {"Mul", 0, [](N a, N b) { return a * b; }},
    {"Max", 0, [](N a, N b) { return std::max(a, b); }},
    {"Min", 0, [](N a, N b) { return std::min(a, b); }},
    {"And", 0, [](N a, N b) -> N { return a != 0 && b != 0; }},
    {"Or", 0, [](N a, N b) -> N { return a != 0 || b != 0; }},
    {"Not", 1, [](N a, N) -> N { return a == 0; }},
    {"Equality", 2, [](N a, N b) -> N { return a == b; }},
    {"Unequality", 2, [](N a, N b) -> N { return a != b; }},
    {"LessThan", 2, [](N a, N b) -> N { return a <= b; }},
    {"GreaterThan", 2, [](N a, N b) -> N { return a >= b; }},
    {"StrictLessThan", 2, [](N a, N b) -> N { return a < b; }},
    {"StrictGreaterThan", 2, [](N a, N b) -> N { return a > b; }},
    {"FloorDiv", 2, FloorDiv},
    {"CleanDiv", 2, FloorDiv},
    {"CeilDiv", 2, [](N a, N b) { return std::ceil(a / b); }},
    {"Mod", 2, Mod},
    {"PythonMod", 2, Mod},
    {"Pow", 2, Pow},
    {"PowByNatural", 2, Pow},
    {"FloatPow", 2, Pow},
    {"Rational", 2, Divide},
    {"IntTrueDiv", 2, Divide},
    {"FloatTrueDiv", 2, Divide},
    {"Abs", 1, [](N a, N) { return std::abs(a); }},
    {"floor", 1, Floor},
    {"FloorToInt", 1, Floor},
    {"ceiling", 1, Ceil},
    {"CeilToInt", 1, Ceil},
    {"TruncToInt", 1, Trunc},
    {"TruncToFloat", 1, Trunc},
    {"RoundToInt", 1, [](N a, N) { return std::nearbyint(a); }},
    {"ToFloat", 1, Same},
    {"Identity", 1, Same},
};

struct Spelling {
  absl::string_view python;
  absl::string_view function;
  int precedence = 0;  // Of an operator; higher binds tighter.
};

constexpr Spelling kPythonFunctions[] = {
    {"max", "Max"},
    {"min", "Min"},
    {"abs", "Abs"},
    {"round", "RoundToInt"},
    {"float", "ToFloat"},
    {"torch.sym_max", "Max"},
    {"torch.sym_min", "Min"},
    {"torch.sym_float", "ToFloat"},
    {"math.floor", "FloorToInt"},
    {"math.ceil", "CeilToInt"},
    {"math.trunc", "TruncToInt"},
};

constexpr int kComparison = 4;
constexpr int kPower = 7;

// An operator comes before any other that it starts with.
constexpr Spelling kOperators[] = {
    {"or ", "Or", 1},
    {"and ", "And", 2},
    {"==", "Equality", kComparison},
    {"!=", "Unequality", kComparison},
    {"<=", "LessThan", kComparison},
    {">=", "GreaterThan", kComparison},
    {"<", "StrictLessThan", kComparison},
    {">", "StrictGreaterThan", kComparison},
    {"+", "Add", 5},
    {"-", "Add", 5},
    {"**", "Pow", kPower},
    {"*", "Mul", 6},
    {"//", "FloorDiv", 6},
    {"/", "IntTrueDiv", 6},
    {"%", "PythonMod", 6},
};

const Function* FindFunction(absl::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == std::end(kFunctions) ? nullptr : found;
}

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

std::string NumberText(N number) {
  return number == std::floor(number)
             ? absl::StrFormat("%.0f", number)
             : absl::StrFormat("%.17g", static_cast<double>(number));
}

}  // namespace

// Precedence climbing. After a fault, `failed_` is set and the rest is garbage.
class ExpressionParser {
 public:
  explicit ExpressionParser(absl::string_view text) : rest_(text) {}

  std::optional<Expression> Run() {
    Expression expression = Binary(0);
    SkipSpace();
    if (failed_ || !rest_.empty()) return std::nullopt;
    return expression;
  }

 private:
  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Accept(absl::string_view token) {
    SkipSpace();
    return !failed_ && absl::ConsumePrefix(&rest_, token);
  }

  void Expect(absl::string_view token) { failed_ |= !Accept(token); }

  absl::string_view TakeWhile(absl::FunctionRef<bool(char)> belongs) {
    const absl::string_view taken = rest_.substr(
        0, std::ranges::find_if_not(rest_, belongs) - rest_.begin());
    rest_.remove_prefix(taken.size());
    return taken;
  }

  static Expression Constant(N number) {
    Expression constant;
    constant.number_ = number;
    return constant;
  }

  Expression Call(absl::string_view name, std::vector<Expression> operands) {
    const Function* function = FindFunction(name);
    failed_ |= function == nullptr ||
               (function->arity == 0 ? operands.size() < 2
                                     : function->arity != std::ssize(operands));
    Expression call;
    if (failed_) return call;
    call.function_ = function->name;
    call.operands_ = std::move(operands);
    return call;
  }

  Expression Call(absl::string_view name, Expression left, Expression right) {
    std::vector<Expression> operands;
    operands.push_back(std::move(left));
    operands.push_back(std::move(right));
    return Call(name, std::move(operands));
  }

  Expression Negated(Expression operand) {
    if (operand.function_.empty() && operand.symbol_.empty()) {
      return Constant(-operand.number_);
    }
    return Call("Mul", Constant(-1), std::move(operand));
  }

  const Spelling* NextOperator() {
    SkipSpace();
    for (const Spelling& op : kOperators) {
      if (!failed_ && absl::StartsWith(rest_, op.python)) return &op;
    }
    return nullptr;
  }

  Expression Binary(int lowest) {
    failed_ |= ++depth_ > kDeepest;
    Expression left = failed_ ? Expression() : Unary();
    bool compared = false;
    for (const Spelling* op = NextOperator();
         op != nullptr && op->precedence >= lowest; op = NextOperator()) {
      Expect(op->python);
      // Python's `a < b < c` is not `(a < b) < c`.
      failed_ |= op->precedence == kComparison && std::exchange(compared, true);
      Expression right = Binary(std::min(op->precedence + 1, kPower));
      if (op->python == "-") right = Negated(std::move(right));
      left = Call(op->function, std::move(left), std::move(right));
    }
    --depth_;
    return left;
  }

  Expression Unary() {
    if (Accept("not ")) return Call("Not", {Binary(kComparison)});
    if (Accept("-")) return Negated(Binary(kPower));
    if (Accept("(")) {
      Expression inner = Binary(0);
      Expect(")");
      return inner;
    }
    if (!rest_.empty() && absl::ascii_isdigit(rest_.front())) {
      return Literal(
          TakeWhile([](char c) { return IsWordCharacter(c) || c == '.'; }));
    }
    const std::string name = Name();
    if (Accept("(")) return Application(name);
    if (name == "True" || name == "False") return Constant(name == "True");
    return Symbol(name);
  }

  Expression Literal(absl::string_view text) {
    if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) {
      return Constant(integer);
    }
    double real = 0;
    failed_ |= !absl::SimpleAtod(text, &real) || !std::isfinite(real);
    return Constant(real);
  }

  Expression Symbol(absl::string_view name) {
    failed_ |= name.empty();
    Expression symbol;
    symbol.symbol_ = name;
    return symbol;
  }

  // A word, with any attributes, subscripts and calls without arguments.
  std::string Name() {
    const absl::string_view start = rest_;
    if (TakeWhile(IsWordCharacter).empty()) return "";
    while (!failed_) {
      if (absl::ConsumePrefix(&rest_, ".")) {
        TakeWhile(IsWordCharacter);
      } else if (absl::ConsumePrefix(&rest_, "[")) {
        TakeWhile([](char c) { return c != ']'; });
        Expect("]");
      } else if (!absl::ConsumePrefix(&rest_, "()")) {
        break;
      }
    }
    return std::string(start.substr(0, start.size() - rest_.size()));
  }

  // What follows "name(".
  Expression Application(absl::string_view name) {
    if (name == "Symbol" || name == "Float") {
      Expect("'");
      const absl::string_view text =
          TakeWhile([](char c) { return c != '\''; });
      TakeWhile([](char c) { return c != ')'; });  // Assumptions, or precision.
      Expect(")");
      if (name == "Float") return Literal(text);
      failed_ |= !std::ranges::all_of(text, IsWordCharacter);
      return Symbol(text);
    }
    std::vector<Expression> operands;
    do {
      operands.push_back(Binary(0));
    } while (Accept(","));
    Expect(")");
    if (name == "Integer" && operands.size() == 1)
      return std::move(operands[0]);
    const auto* alias =
        std::ranges::find(kPythonFunctions, name, &Spelling::python);
    return Call(alias == std::end(kPythonFunctions) ? name : alias->function,
                std::move(operands));
  }

  absl::string_view rest_;
  int depth_ = 0;
  bool failed_ = false;
};

std::optional<Expression> Expression::Parse(absl::string_view text) {
  if (text.size() > kLongestText) return std::nullopt;
  return ExpressionParser(text).Run();
}

std::set<std::string> Expression::Symbols() const {
  std::set<std::string> symbols;
  if (!symbol_.empty()) symbols.insert(symbol_);
  for (const Expression& operand : operands_) symbols.merge(operand.Symbols());
  return symbols;
}

std::optional<N> Expression::Evaluate(Lookup lookup) const {
  if (!symbol_.empty()) return lookup(symbol_);
  if (function_.empty()) return number_;
  const Function& function = *FindFunction(function_);
  std::optional<N> result = operands_.front().Evaluate(lookup);
  if (result && function.arity == 1) result = function.apply(*result, 0);
  for (size_t i = 1; result && i < operands_.size(); ++i) {
    const std::optional<N> operand = operands_[i].Evaluate(lookup);
    if (!operand) return std::nullopt;
    result = function.apply(*result, *operand);
  }
  return result && std::isfinite(*result) ? result : std::nullopt;
}

std::string Expression::ToInfix() const {
  if (!symbol_.empty()) return symbol_;
  if (function_.empty()) return NumberText(number_);
  const bool sum = function_ == "Add";
  const bool product = function_ == "Mul";
  const bool quotient = function_ == "FloorDiv";
  std::string text;
  for (const Expression& operand : operands_) {
    std::string part = operand.ToInfix();
    const absl::string_view inner = operand.function_;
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
  return absl::StrCat(function_, "(", text, ")");
}

std::string Expression::ToSympy() const {
  if (!symbol_.empty()) {
    return absl::StrCat("Symbol('", symbol_, "', positive=True, integer=True)");
  }
  if (function_.empty()) {
    return number_ == std::floor(number_)
               ? absl::StrCat("Integer(", NumberText(number_), ")")
               : absl::StrCat("Float('", NumberText(number_), "')");
  }
  const auto append = [](std::string* out, const Expression& operand) {
    out->append(operand.ToSympy());
  };
  return absl::StrCat(function_, "(", absl::StrJoin(operands_, ", ", append),
                      ")");
}

}  // namespace graft::pt2
