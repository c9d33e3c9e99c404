#include "graft/rewriter/rule_file.h"

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/lexer.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"

namespace graft {
namespace {

constexpr auto kSwitches =
    std::to_array<std::pair<absl::string_view, bool PatternOptions::*>>({
        {"commutative", &PatternOptions::commutative},
        {"ignore_literals", &PatternOptions::ignore_literals},
        {"match_output", &PatternOptions::match_output},
        {"match_placeholder", &PatternOptions::match_placeholder},
        {"repeat_inputs", &PatternOptions::repeat_inputs},
    });

absl::StatusOr<int> ParseInt(Lexer& lexer, absl::string_view what) {
  int number = 0;
  if (lexer.peek().kind != Token::Kind::kNumber ||
      !absl::SimpleAtoi(lexer.peek().text, &number)) {
    return lexer.Unexpected(what);
  }
  lexer.Next();
  return number;
}

absl::Status ParseHeader(Lexer& lexer) {
  if (!lexer.Accept("graft") || !lexer.Accept("rules")) {
    return lexer.Unexpected(
        absl::StrCat("the heading \"graft rules ", kRuleFileVersion, "\""));
  }
  const Token token = lexer.peek();
  ABSL_ASSIGN_OR_RETURN(const int version, ParseInt(lexer, "a version"));
  if (version == kRuleFileVersion) return absl::OkStatus();
  return Lexer::ErrorAt(
      token, absl::StrCat("these rules are of version ", version,
                          ", and this graft reads version ", kRuleFileVersion));
}

// Parses one rule, from its name to its closing brace. Its clauses may come in
// any order.
class RuleParser {
 public:
  RuleParser(Lexer& lexer, const SchemaRegistry& schemas)
      : lexer_(lexer), schemas_(schemas) {}

  absl::StatusOr<Rule> Parse() {
    const Token start = lexer_.peek();
    ABSL_ASSIGN_OR_RETURN(const std::string name,
                          lexer_.Expect(Token::Kind::kWord, "a rule's name"));
    ABSL_RETURN_IF_ERROR(lexer_.Expect("{"));
    while (!lexer_.Accept("}")) ABSL_RETURN_IF_ERROR(ParseClause());
    if (!pattern_.graph || !replacement_.graph) {
      return Lexer::ErrorAt(
          start, absl::StrCat("rule ", name, " has no ",
                              pattern_.graph ? "replace" : "match", " clause"));
    }
    for (const Token& capture : captures_) {
      if (!HasCapture(*pattern_.graph, capture.text)) {
        return Lexer::ErrorAt(capture, "the pattern has no %" + capture.text);
      }
    }
    absl::StatusOr<Pattern> pattern =
        Pattern::Create(*std::move(pattern_.graph), std::move(options_));
    if (!pattern.ok()) {
      return Lexer::ErrorAt(pattern_.start, pattern.status().message());
    }
    absl::StatusOr<Rule> rule = RuleFromGraphs(name, *std::move(pattern),
                                               *std::move(replacement_.graph));
    if (!rule.ok()) {
      return Lexer::ErrorAt(replacement_.start, rule.status().message());
    }
    rule->priority = priority_;
    rule->principal = principal_;
    return rule;
  }

 private:
  struct GraphClause {
    Token start;
    std::optional<Graph> graph;
  };

  static bool HasCapture(const Graph& graph, absl::string_view name) {
    return graph.FindValue(name) != nullptr ||
           !graph.body().output()->arg(name).is_none();
  }

  absl::Status ParseClause() {
    if (lexer_.At("match")) return ParseGraphClause(pattern_);
    if (lexer_.At("replace")) return ParseGraphClause(replacement_);
    if (lexer_.Accept("where")) return ParseList(&RuleParser::ParseConstraint);
    if (lexer_.Accept("shared")) return ParseList(&RuleParser::ParseShared);
    if (lexer_.Accept("family")) return ParseFamily();
    if (lexer_.Accept("priority")) {
      ABSL_ASSIGN_OR_RETURN(priority_, ParseInt(lexer_, "an integer"));
      return absl::OkStatus();
    }
    if (lexer_.Accept("principal")) {
      ABSL_ASSIGN_OR_RETURN(principal_, ParseCapture());
      return absl::OkStatus();
    }
    for (const auto& [word, option] : kSwitches) {
      if (lexer_.Accept(word)) {
        options_.*option = true;
        return absl::OkStatus();
      }
    }
    return lexer_.Unexpected("match, where, replace, an option or \"}\"");
  }

  absl::Status ParseGraphClause(GraphClause& clause) {
    clause.start = lexer_.Next();
    if (clause.graph) {
      return Lexer::ErrorAt(clause.start, "the rule has a second " +
                                              clause.start.text + " clause");
    }
    ABSL_ASSIGN_OR_RETURN(clause.graph, ParseGraphBody(lexer_, schemas_));
    return absl::OkStatus();
  }

  absl::Status ParseList(absl::Status (RuleParser::*parse_item)()) {
    do {
      ABSL_RETURN_IF_ERROR((this->*parse_item)());
    } while (lexer_.Accept(","));
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ParseCapture() {
    captures_.push_back(lexer_.peek());
    return lexer_.Expect(Token::Kind::kValue, "a value of the pattern");
  }

  absl::Status ParseShared() {
    ABSL_ASSIGN_OR_RETURN(options_.shared.emplace_back(), ParseCapture());
    return absl::OkStatus();
  }

  absl::Status ParseFamily() {
    ABSL_ASSIGN_OR_RETURN(options_.families.emplace_back().name,
                          lexer_.Expect(Token::Kind::kWord, "a family's name"));
    ABSL_RETURN_IF_ERROR(lexer_.Expect("="));
    return ParseList(&RuleParser::ParseFamilyMember);
  }

  absl::Status ParseFamilyMember() {
    ABSL_ASSIGN_OR_RETURN(options_.families.back().targets.emplace_back(),
                          lexer_.Expect(Token::Kind::kWord, "an operator"));
    return absl::OkStatus();
  }

  absl::Status ParseConstraint() {
    constexpr auto kNames = std::to_array<absl::string_view>(
        {"constant", "dtype", "literal", "one_user", "rank"});
    if (absl::c_none_of(kNames, [&](auto name) { return lexer_.At(name); })) {
      return lexer_.Unexpected("constant, dtype, literal, one_user or rank");
    }
    const std::string name = lexer_.Next().text;
    Constraint& constraint = options_.where.emplace_back();
    ABSL_RETURN_IF_ERROR(lexer_.Expect("("));
    ABSL_ASSIGN_OR_RETURN(constraint.capture, ParseCapture());
    ABSL_ASSIGN_OR_RETURN(constraint.predicate, ParsePredicate(name));
    return lexer_.Expect(")");
  }

  absl::StatusOr<Predicate> ParsePredicate(absl::string_view name) {
    if (name == "constant") return IsConstant();
    if (name == "literal") return IsLiteral();
    if (name == "one_user") return HasOneUser();
    ABSL_RETURN_IF_ERROR(lexer_.Expect(","));
    if (name == "rank") {
      ABSL_ASSIGN_OR_RETURN(const int rank, ParseInt(lexer_, "a rank"));
      return HasRank(rank);
    }
    const std::optional<DType> dtype = DTypeFromName(lexer_.peek().text);
    if (!dtype.has_value()) return lexer_.Unexpected("a dtype, such as f32");
    lexer_.Next();
    return HasDType(*dtype);
  }

  Lexer& lexer_;
  const SchemaRegistry& schemas_;
  GraphClause pattern_;
  GraphClause replacement_;
  PatternOptions options_;
  std::vector<Token> captures_;  // Those that the options name.
  int priority_ = 0;
  std::string principal_;
};

}  // namespace

absl::StatusOr<std::vector<Rule>> ParseRules(absl::string_view text,
                                             const SchemaRegistry& schemas) {
  Lexer lexer(text);
  ABSL_RETURN_IF_ERROR(ParseHeader(lexer));
  std::vector<Rule> rules;
  while (lexer.peek().kind != Token::Kind::kEnd) {
    ABSL_RETURN_IF_ERROR(lexer.Expect("rule"));
    const Token name = lexer.peek();
    if (absl::c_any_of(rules, [&](auto& r) { return r.name == name.text; })) {
      return Lexer::ErrorAt(name, "a second rule is named " + name.text);
    }
    ABSL_ASSIGN_OR_RETURN(Rule rule, RuleParser(lexer, schemas).Parse());
    rules.push_back(std::move(rule));
  }
  return rules;
}

}  // namespace graft
