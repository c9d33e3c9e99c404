// Expression::Parse(): the part of Python's grammar that PyTorch's printers of
// sizes and guards write.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "graft/model/pt2/expression.h"

namespace graft::pt2 {
namespace {

// Recursion is bounded by the length, and by the depth of brackets.
constexpr size_t kLongestText = 4096;
constexpr int kDeepest = 100;

struct Spelling {
  absl::string_view text;
  absl::string_view function;
  int precedence = 0;  // Of an operator; higher binds tighter.
};

constexpr Spelling kAliases[] = {
    {"Eq", "Equality"},
    {"Ne", "Unequality"},
    {"ITE", "Where"},
    {"abs", "Abs"},
    {"cast_symbool_to_symint_guardless", "TruncToInt"},
    {"float", "ToFloat"},
    {"int", "TruncToInt"},
    {"max", "Max"},
    {"min", "Min"},
    {"round", "builtins.round"},
    {"torch._sym_sqrt", "math.sqrt"},
    {"torch.sym_int", "TruncToInt"},
    {"torch.sym_ite", "Where"},
    {"torch.sym_sqrt", "math.sqrt"},
};

constexpr int kComparison = 4;
constexpr int kPower = 11;

// An operator comes before any other that it starts with.
constexpr Spelling kOperators[] = {
    {"or ", "Or", 1},
    {"and ", "And", 2},
    {"<<", "LShift", 8},
    {">>", "RShift", 8},
    {"==", "Equality", kComparison},
    {"!=", "Unequality", kComparison},
    {"<=", "LessThan", kComparison},
    {">=", "GreaterThan", kComparison},
    {"<", "StrictLessThan", kComparison},
    {">", "StrictGreaterThan", kComparison},
    {"|", "BitwiseFn_bitwise_or", 5},
    {"^", "BitwiseFn_bitwise_xor", 6},
    {"&", "BitwiseFn_bitwise_and", 7},
    {"+", "Add", 9},
    {"-", "Add", 9},
    {"**", "Pow", kPower},
    {"*", "Mul", 10},
    {"//", "FloorDiv", 10},
    {"/", "IntTrueDiv", 10},
    {"%", "PythonMod", 10},
};

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

std::optional<PythonNumber> NamedConstant(absl::string_view name) {
  if (name == "True" || name == "true") return true;
  if (name == "False" || name == "false") return false;
  if (name == "math.inf" || name == "inf" || name == "oo" || name == "int_oo") {
    return std::numeric_limits<double>::infinity();
  }
  if (name == "math.nan" || name == "nan") return std::nan("");
  return std::nullopt;
}

// Precedence climbing. After a fault, `failed_` is set and the rest is garbage.
class Parser {
 public:
  explicit Parser(absl::string_view text) : rest_(text) {}

  std::optional<Expression> Run() {
    Expression expression = Conditional();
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

  absl::string_view TakenSince(absl::string_view start) const {
    return start.substr(0, start.size() - rest_.size());
  }

  Expression CallOn(absl::string_view name, std::vector<Expression> operands) {
    std::optional<Expression> call =
        Expression::Call(name, std::move(operands));
    failed_ |= !call;
    return std::move(call).value_or(Expression());
  }

  // A list in braces would copy each operand.
  template <typename... Operands>
  Expression Call(absl::string_view name, Operands... operands) {
    std::vector<Expression> list;
    (list.push_back(std::move(operands)), ...);
    return CallOn(name, std::move(list));
  }

  Expression Negated(Expression operand) {
    if (const PythonNumber* number = operand.number()) {
      return Expression::Constant(
          FindPythonFunction("operator.neg", 1)->call({*number}));
    }
    return Call("Mul", Expression::Constant(absl::int128(-1)),
                std::move(operand));
  }

  const Spelling* NextOperator() {
    SkipSpace();
    for (const Spelling& op : kOperators) {
      if (!failed_ && absl::StartsWith(rest_, op.text)) return &op;
    }
    return nullptr;
  }

  Expression Conditional() {
    Expression value = Binary(0);
    if (!Accept("if ")) return value;
    Expression condition = Binary(0);
    Expect("else ");
    ++depth_;
    Expression otherwise = Conditional();
    --depth_;
    return Call("Where", std::move(condition), std::move(value),
                std::move(otherwise));
  }

  Expression Binary(int lowest) {
    failed_ |= ++depth_ > kDeepest;
    Expression left = failed_ ? Expression() : Unary();
    bool compared = false;
    for (const Spelling* op = NextOperator();
         op != nullptr && op->precedence >= lowest; op = NextOperator()) {
      Expect(op->text);
      // Python's `a < b < c` is not `(a < b) < c`.
      failed_ |= op->precedence == kComparison && std::exchange(compared, true);
      Expression right = Binary(std::min(op->precedence + 1, kPower));
      if (op->text == "-") right = Negated(std::move(right));
      left = Call(op->function, std::move(left), std::move(right));
    }
    --depth_;
    return left;
  }

  Expression Unary() {
    if (Accept("not ")) return Call("Not", Binary(kComparison));
    if (Accept("-")) return Negated(Binary(kPower));
    if (Accept("(")) {
      Expression inner = Conditional();
      Expect(")");
      return inner;
    }
    if (!rest_.empty() && absl::ascii_isdigit(rest_.front())) return Literal();
    const absl::string_view name = Name();
    if (Accept("(")) return Application(name);
    if (const std::optional<PythonNumber> number = NamedConstant(name)) {
      return Expression::Constant(*number);
    }
    failed_ |= name.empty();
    return Expression::Symbol(name);
  }

  Expression Literal() {
    const absl::string_view start = rest_;
    char previous = 0;
    TakeWhile([&previous](char c) {
      const bool in_exponent = std::exchange(previous, c) == 'e';
      return IsWordCharacter(c) || c == '.' ||
             (in_exponent && (c == '-' || c == '+'));
    });
    const absl::string_view text = TakenSince(start);
    if (!std::ranges::all_of(text, absl::ascii_isdigit)) return Real(text);
    constexpr size_t kMostDigits = 36;
    absl::int128 integer = 0;
    failed_ |= text.size() > kMostDigits || !absl::SimpleAtoi(text, &integer);
    return Expression::Constant(integer);
  }

  Expression Real(absl::string_view text) {
    double real = 0;
    failed_ |= !absl::SimpleAtod(text, &real);
    return Expression::Constant(real);
  }

  // What follows "[": an index, or a string that may hold anything.
  void Subscript() {
    if (absl::StartsWith(rest_, "'") || absl::StartsWith(rest_, "\"")) {
      const char quote = rest_.front();
      size_t end = 1;
      while (end < rest_.size() && rest_[end] != quote) {
        end += rest_[end] == '\\' ? 2 : 1;
      }
      rest_.remove_prefix(std::min(end, rest_.size()));
    }
    TakeWhile([](char c) { return c != ']'; });
    Expect("]");
  }

  // A word, with any attributes, subscripts and calls without arguments.
  absl::string_view Name() {
    const absl::string_view start = rest_;
    if (TakeWhile(IsWordCharacter).empty()) return "";
    while (!failed_) {
      if (absl::ConsumePrefix(&rest_, ".")) {
        TakeWhile([](char c) {
          return IsWordCharacter(c) || !absl::ascii_isascii(c);
        });
      } else if (absl::ConsumePrefix(&rest_, "[")) {
        Subscript();
      } else if (!absl::ConsumePrefix(&rest_, "()")) {
        break;
      }
    }
    return TakenSince(start);
  }

  // What follows "Piecewise(": pairs of a value and its condition, of which the
  // last always holds.
  Expression Pieces() {
    Accept("ExprCondPair");
    Expect("(");
    Expression value = Conditional();
    Expect(",");
    Expression condition = Conditional();
    Expect(")");
    if (!Accept(",")) {
      Expect(")");
      failed_ |= condition.number() == nullptr || !IsTrue(*condition.number());
      return value;
    }
    ++depth_;
    Expression others = Pieces();
    --depth_;
    return Call("Where", std::move(condition), std::move(value),
                std::move(others));
  }

  // What follows "name(".
  Expression Application(absl::string_view name) {
    if (name == "Piecewise") return Pieces();
    if (name == "Symbol" || name == "Float") {
      Expect("'");
      const absl::string_view text =
          TakeWhile([](char c) { return c != '\''; });
      TakeWhile([](char c) { return c != ')'; });  // Assumptions, or precision.
      Expect(")");
      if (name == "Float") return Real(text);
      failed_ |= text.empty() || !std::ranges::all_of(text, IsWordCharacter);
      return Expression::Symbol(text);
    }
    std::vector<Expression> operands;
    do {
      operands.push_back(Conditional());
    } while (Accept(","));
    Expect(")");
    if (name == "Integer" && operands.size() == 1) {
      return std::move(operands[0]);
    }
    const auto* alias = std::ranges::find(kAliases, name, &Spelling::text);
    return CallOn(alias == std::end(kAliases) ? name : alias->function,
                  std::move(operands));
  }

  absl::string_view rest_;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace

std::optional<Expression> Expression::Parse(absl::string_view text) {
  if (text.size() > kLongestText) return std::nullopt;
  return Parser(text).Run();
}

}  // namespace graft::pt2
