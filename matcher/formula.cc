// Parses formulas.

#include "graft/matcher/formula.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/lexer.h"
#include "graft/ir/status.h"
#include "graft/matcher/formula_tree.h"

namespace graft {
namespace {

using Tree = FormulaTree;
using Result = absl::StatusOr<Tree>;

constexpr int kDeepest = 64;

Tree Literal(const Argument& literal) {
  return {.text = literal.ToString(), .literal = literal};
}

std::string Joined(const std::vector<Tree>& trees) {
  return absl::StrJoin(trees, ", ", [](std::string* out, const Tree& tree) {
    out->append(tree.text);
  });
}

// Python's precedence: or, and, not, comparisons, sums, products, signs,
// subscripts.
class FormulaParser {
 public:
  explicit FormulaParser(Lexer& lexer) : lexer_(lexer) {}

  Result Parse() { return Nested(&FormulaParser::Disjunction); }

 private:
  using Level = Result (FormulaParser::*)();

  absl::Status TooDeep() const {
    return Lexer::ErrorAt(lexer_.peek(), absl::StrCat("the formula nests more "
                                                      "than ",
                                                      kDeepest, " deep"));
  }

  Result Nested(Level level) {
    if (++nesting_ > kDeepest) return TooDeep();
    Result tree = (this->*level)();
    --nesting_;
    return tree;
  }

  // A call of `function`, or a list if that is empty.
  Result Combine(absl::string_view function, std::string text,
                 std::vector<Tree> operands) const {
    Tree tree = {
        .kind = function.empty() ? Tree::Kind::kList : Tree::Kind::kCall,
        .text = std::move(text),
        .function = FindFormulaFunction(function),
        .operands = std::move(operands)};
    for (const Tree& operand : tree.operands) {
      tree.depth = std::max(tree.depth, operand.depth + 1);
    }
    if (tree.depth > kDeepest) return TooDeep();
    return tree;
  }

  Result Infix(const Tree& left, absl::string_view name, Level level) {
    ABSL_ASSIGN_OR_RETURN(const Tree right, (this->*level)());
    return Combine(name, absl::StrCat(left.text, " ", name, " ", right.text),
                   {left, right});
  }

  Result Chain(std::initializer_list<absl::string_view> names, Level level) {
    ABSL_ASSIGN_OR_RETURN(Tree tree, (this->*level)());
    while (absl::c_any_of(names, [&](auto name) { return lexer_.At(name); })) {
      std::string name = lexer_.Next().text;
      if (name == "/" && lexer_.Accept("/")) name = "//";
      ABSL_ASSIGN_OR_RETURN(tree, Infix(tree, name, level));
    }
    return tree;
  }

  Result Disjunction() { return Chain({"or"}, &FormulaParser::Conjunction); }
  Result Conjunction() { return Chain({"and"}, &FormulaParser::Negation); }

  Result Negation() {
    if (!lexer_.Accept("not")) return Comparison();
    ABSL_ASSIGN_OR_RETURN(const Tree tree, Nested(&FormulaParser::Negation));
    return Combine("not", "not " + tree.text, {tree});
  }

  Result Comparison() {
    ABSL_ASSIGN_OR_RETURN(Tree left, Sum());
    if (lexer_.Accept("in")) return Infix(left, "in", &FormulaParser::Sum);
    if (!lexer_.At("<") && !lexer_.At(">") && !lexer_.At("=") &&
        !lexer_.At("!")) {
      return left;
    }
    std::string name = lexer_.Next().text;
    if (lexer_.Accept("=")) name += "=";
    if (name == "=" || name == "!") return lexer_.Unexpected("'='");
    return Infix(left, name, &FormulaParser::Sum);
  }

  Result Sum() {
    ABSL_ASSIGN_OR_RETURN(Tree tree, Product());
    while (true) {
      // The lexer reads the end of `n-1` as a negative number.
      const bool adds_negative = lexer_.peek().kind == Token::Kind::kNumber &&
                                 lexer_.peek().text.front() == '-';
      if (!adds_negative && !lexer_.At("+") && !lexer_.At("-")) return tree;
      const std::string name = adds_negative ? "+" : lexer_.Next().text;
      ABSL_ASSIGN_OR_RETURN(tree, Infix(tree, name, &FormulaParser::Product));
    }
  }

  Result Product() { return Chain({"*", "/"}, &FormulaParser::Signed); }

  Result Signed() {
    if (!lexer_.Accept("-")) return Subscripted();
    ABSL_ASSIGN_OR_RETURN(const Tree tree, Nested(&FormulaParser::Signed));
    return Combine("*", "-" + tree.text, {Literal(-1), tree});
  }

  Result Subscripted() {
    ABSL_ASSIGN_OR_RETURN(Tree tree, Atom());
    while (lexer_.Accept("[")) {
      std::vector<Tree> operands = {tree};
      std::string text = tree.text + "[";
      const auto bound = [&](absl::string_view closer) -> absl::Status {
        Tree& operand = operands.emplace_back();
        if (lexer_.At(closer)) return absl::OkStatus();
        ABSL_ASSIGN_OR_RETURN(operand, Parse());
        text += operand.text;
        return absl::OkStatus();
      };
      ABSL_RETURN_IF_ERROR(bound(":"));
      const bool slices = lexer_.Accept(":");
      if (slices) {
        text += ":";
        ABSL_RETURN_IF_ERROR(bound("]"));
      }
      ABSL_RETURN_IF_ERROR(lexer_.Expect("]"));
      ABSL_ASSIGN_OR_RETURN(tree, Combine(slices ? "[:]" : "[]", text + "]",
                                          std::move(operands)));
    }
    return tree;
  }

  absl::StatusOr<std::vector<Tree>> Items(absl::string_view closer) {
    std::vector<Tree> items;
    while (!lexer_.Accept(closer)) {
      ABSL_ASSIGN_OR_RETURN(items.emplace_back(), Parse());
      if (!lexer_.At(closer)) ABSL_RETURN_IF_ERROR(lexer_.Expect(","));
    }
    return items;
  }

  Result Atom() {
    const Token token = lexer_.peek();
    if (lexer_.Accept("(")) {
      ABSL_ASSIGN_OR_RETURN(Tree tree, Parse());
      ABSL_RETURN_IF_ERROR(lexer_.Expect(")"));
      tree.text = absl::StrCat("(", tree.text, ")");
      return tree;
    }
    if (lexer_.Accept("[")) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Tree> items, Items("]"));
      return Combine("", absl::StrCat("[", Joined(items), "]"), items);
    }
    switch (token.kind) {
      case Token::Kind::kNumber:
        return Number(lexer_.Next());
      case Token::Kind::kString:
        return Literal(lexer_.Next().text);
      case Token::Kind::kValue:
        return Tree{.kind = Tree::Kind::kCapture,
                    .text = ValueToken(token.text),
                    .capture = lexer_.Next().text};
      case Token::Kind::kWord:
        return Named(lexer_.Next());
      default:
        return lexer_.Unexpected("a formula");
    }
  }

  static Result Number(const Token& token) {
    if (int64_t number; absl::SimpleAtoi(token.text, &number)) {
      return Literal(number);
    }
    if (double number; absl::SimpleAtod(token.text, &number)) {
      return Literal(number);
    }
    return Lexer::ErrorAt(token, "this is not a number");
  }

  Result Named(const Token& word) {
    const std::string& name = word.text;
    if (name == "None") return Literal(Argument::None());
    if (name == "True" || name == "False") return Literal(name == "True");
    if (const std::optional<DType> dtype = DTypeFromName(name)) {
      return Literal(*dtype);
    }
    const FormulaFunction* function = FindFormulaFunction(name);
    if (function == nullptr) {
      return Lexer::ErrorAt(word, "there is no function called " + name);
    }
    ABSL_RETURN_IF_ERROR(lexer_.Expect("("));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tree> operands, Items(")"));
    if (operands.size() < function->min_operands ||
        operands.size() > function->max_operands) {
      return Lexer::ErrorAt(word, absl::StrCat(name, " does not take ",
                                               operands.size(), " arguments"));
    }
    if (name == "present" && operands[0].kind != Tree::Kind::kCapture) {
      return Lexer::ErrorAt(word, "present takes a value of the pattern");
    }
    return Combine(name, absl::StrCat(name, "(", Joined(operands), ")"),
                   operands);
  }

  Lexer& lexer_;
  int nesting_ = 0;
};

void AddCaptures(const Tree& tree, std::vector<std::string>& captures) {
  if (tree.kind == Tree::Kind::kCapture) captures.push_back(tree.capture);
  for (const Tree& operand : tree.operands) AddCaptures(operand, captures);
}

}  // namespace

absl::StatusOr<Formula> Formula::Parse(Lexer& lexer) {
  ABSL_ASSIGN_OR_RETURN(Tree tree, FormulaParser(lexer).Parse());
  return Formula(std::make_shared<const Tree>(std::move(tree)));
}

absl::StatusOr<Formula> Formula::Parse(absl::string_view text) {
  Lexer lexer(text);
  ABSL_ASSIGN_OR_RETURN(Formula formula, Parse(lexer));
  if (lexer.peek().kind == Token::Kind::kEnd) return formula;
  return lexer.Unexpected("the end of the formula");
}

const std::string& Formula::text() const { return tree_->text; }

std::vector<std::string> Formula::captures() const {
  std::vector<std::string> captures;
  AddCaptures(*tree_, captures);
  return captures;
}

absl::StatusOr<bool> Formula::Holds(const Match& match,
                                    const Effects& effects) const {
  for (const std::string& capture : captures()) {
    if (match.pattern().Find(capture) != nullptr) continue;
    return absl::InvalidArgumentError("the pattern has no %" + capture);
  }
  ABSL_ASSIGN_OR_RETURN(const std::string why, WhyNot(*tree_, match, effects));
  return why.empty();
}

}  // namespace graft
