#include "graft/rewriter/rule_file.h"

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/abridge.h"
#include "graft/ir/lexer.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/rewriter/declared_schemas.h"
#include "graft/rewriter/normal_form.h"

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

// The clauses that list values of the pattern. Version 1 has only the first.
constexpr auto kLists = std::to_array<
    std::pair<absl::string_view, std::vector<std::string> PatternOptions::*>>({
    {"shared", &PatternOptions::shared},
    {"many", &PatternOptions::many},
    {"optional", &PatternOptions::optional},
    {"repeated", &PatternOptions::repeated},
});

constexpr auto kNewInVersion2 = std::to_array<absl::string_view>(
    {"assumes", "keep_weights", "let", "many", "normal_form", "operator",
     "optional", "repeated"});

absl::Status CheckVersion(const Lexer& lexer, int version) {
  if (version >= 2 || absl::c_none_of(kNewInVersion2, [&](auto word) {
        return lexer.At(word);
      })) {
    return absl::OkStatus();
  }
  return Lexer::ErrorAt(
      lexer.peek(), lexer.peek().text + " needs the heading \"graft rules 2\"");
}

absl::StatusOr<int> ParseInt(Lexer& lexer, absl::string_view what) {
  int number = 0;
  if (lexer.peek().kind != Token::Kind::kNumber ||
      !absl::SimpleAtoi(lexer.peek().text, &number)) {
    return lexer.Unexpected(what);
  }
  lexer.Next();
  return number;
}

absl::StatusOr<int> ParseHeader(Lexer& lexer) {
  if (!lexer.Accept("graft") || !lexer.Accept("rules")) {
    return lexer.Unexpected(
        absl::StrCat("the heading \"graft rules ", kRuleFileVersion, "\""));
  }
  const Token token = lexer.peek();
  ABSL_ASSIGN_OR_RETURN(const int version, ParseInt(lexer, "a version"));
  if (version >= 1 && version <= kRuleFileVersion) return version;
  return Lexer::ErrorAt(
      token,
      absl::StrCat("these rules are of version ", version,
                   ", and this graft reads versions 1 to ", kRuleFileVersion));
}

// From after the word `operator`.
absl::Status ParseDeclaration(Lexer& lexer, const SchemaRegistry& schemas) {
  const Token start = lexer.peek();
  OperatorDeclaration declaration;
  ABSL_ASSIGN_OR_RETURN(declaration.schema, lexer.Expect(Token::Kind::kString,
                                                         "a schema in quotes"));
  if (lexer.Accept("like")) {
    ABSL_ASSIGN_OR_RETURN(const Graph graph, ParseGraphBody(lexer, schemas));
    declaration.results_like = PrintGraph(graph, {.types = false});
  }
  const auto* declared = dynamic_cast<const DeclaredSchemas*>(&schemas);
  if (declared == nullptr) {
    return Lexer::ErrorAt(start,
                          "declaring an operator takes a DeclaredSchemas");
  }
  const absl::Status status = declared->Declare(declaration);
  return status.ok() ? status : Lexer::ErrorAt(start, status.message());
}

// Parses one rule, from its name to its closing brace. Its clauses may come in
// any order.
class RuleParser {
 public:
  RuleParser(Lexer& lexer, const SchemaRegistry& schemas, int version)
      : lexer_(lexer),
        schemas_(schemas),
        version_(version),
        building_{.by_name = version >= 2, .fold_weights = version >= 2} {}

  absl::StatusOr<Rule> Parse() {
    const Token start = lexer_.peek();
    ABSL_ASSIGN_OR_RETURN(const std::string name,
                          lexer_.Expect(Token::Kind::kWord, "a rule's name"));
    absl::StatusOr<Rule> rule = ParseBody(start, name);
    if (rule.ok() || version_ < 2) return rule;
    return absl::InvalidArgumentError(absl::StrCat(
        rule.status().message(), " (in rule ", Abridged(name), ")"));
  }

 private:
  absl::StatusOr<Rule> ParseBody(const Token& start, const std::string& name) {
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
    absl::StatusOr<Rule> rule =
        RuleFromGraphs(name, *std::move(pattern),
                       *std::move(replacement_.graph), std::move(building_));
    if (!rule.ok()) {
      return Lexer::ErrorAt(replacement_.start, rule.status().message());
    }
    rule->priority = priority_;
    rule->principal = principal_;
    rule->assumes = std::move(assumes_);
    return rule;
  }

  struct GraphClause {
    Token start;
    std::optional<Graph> graph;
  };

  static bool HasCapture(const Graph& graph, absl::string_view name) {
    return graph.FindValue(name) != nullptr ||
           !graph.body().output()->arg(name).is_none();
  }

  absl::Status ParseClause() {
    ABSL_RETURN_IF_ERROR(CheckVersion(lexer_, version_));
    if (lexer_.At("match")) return ParseGraphClause(pattern_);
    if (lexer_.At("replace")) return ParseGraphClause(replacement_);
    if (lexer_.Accept("where")) {
      return ParseList(version_ < 2 ? &RuleParser::ParseConstraint
                                    : &RuleParser::ParseCondition);
    }
    for (const auto& [word, list] : kLists) {
      if (lexer_.Accept(word)) return ParseCaptures(options_.*list);
    }
    if (lexer_.Accept("let")) return ParseList(&RuleParser::ParseLet);
    if (lexer_.Accept("assumes"))
      return ParseList(&RuleParser::ParseAssumption);
    if (lexer_.Accept("keep_weights")) {
      building_.fold_weights = false;
      return absl::OkStatus();
    }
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

  absl::Status ParseCaptures(std::vector<std::string>& captures) {
    do {
      ABSL_ASSIGN_OR_RETURN(captures.emplace_back(), ParseCapture());
    } while (lexer_.Accept(","));
    return absl::OkStatus();
  }

  absl::StatusOr<Formula> ParseFormula() {
    Token start = lexer_.peek();
    ABSL_ASSIGN_OR_RETURN(Formula formula, Formula::Parse(lexer_));
    for (std::string& capture : formula.captures()) {
      start.text = std::move(capture);
      captures_.push_back(start);
    }
    return formula;
  }

  absl::Status ParseCondition() {
    ABSL_ASSIGN_OR_RETURN(Formula formula, ParseFormula());
    options_.conditions.push_back(std::move(formula));
    return absl::OkStatus();
  }

  absl::Status ParseLet() {
    const Token name = lexer_.peek();
    ABSL_RETURN_IF_ERROR(
        lexer_.Expect(Token::Kind::kValue, "a name, such as %n").status());
    for (const auto& [earlier, formula] : building_.computed) {
      if (earlier != name.text) continue;
      return Lexer::ErrorAt(name, "%" + name.text + " is already defined");
    }
    ABSL_RETURN_IF_ERROR(lexer_.Expect("="));
    ABSL_ASSIGN_OR_RETURN(Formula formula, ParseFormula());
    building_.computed.emplace_back(name.text, std::move(formula));
    return absl::OkStatus();
  }

  absl::Status ParseAssumption() {
    if (absl::c_none_of(kAssumptions, [&](auto n) { return lexer_.At(n); })) {
      return lexer_.Unexpected("one of " + absl::StrJoin(kAssumptions, ", "));
    }
    assumes_.push_back({lexer_.Next().text});
    if (!lexer_.Accept("(")) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(assumes_.back().capture, ParseCapture());
    return lexer_.Expect(")");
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
  const int version_;
  ReplacementOptions building_;
  std::vector<Assumption> assumes_;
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
  ABSL_ASSIGN_OR_RETURN(const int version, ParseHeader(lexer));
  std::vector<Rule> rules;
  absl::flat_hash_set<std::string> names;
  bool normal_form = false;
  while (lexer.peek().kind != Token::Kind::kEnd) {
    ABSL_RETURN_IF_ERROR(CheckVersion(lexer, version));
    if (lexer.Accept("normal_form")) {
      normal_form = true;
      continue;
    }
    if (lexer.Accept("operator")) {
      ABSL_RETURN_IF_ERROR(ParseDeclaration(lexer, schemas));
      continue;
    }
    ABSL_RETURN_IF_ERROR(lexer.Expect("rule"));
    const Token name = lexer.peek();
    if (!names.insert(name.text).second) {
      return Lexer::ErrorAt(name, "a second rule is named " + name.text);
    }
    ABSL_ASSIGN_OR_RETURN(Rule rule,
                          RuleParser(lexer, schemas, version).Parse());
    rules.push_back(std::move(rule));
  }
  for (Rule& rule : rules) rule.prepare = normal_form ? Normalize : nullptr;
  return rules;
}

}  // namespace graft
