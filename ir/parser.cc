#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/lexer.h"
#include "graft/ir/signature.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/ir/type_parser.h"
#include "graft/ir/verifier.h"

namespace graft {
namespace {

using enum Token::Kind;

// Unannotated results take the types that the schema gives.
struct Declarations {
  std::vector<Token> names;
  std::vector<std::optional<Type>> types;
};

class Parser {
 public:
  Parser(Lexer& lexer, Graph& graph) : lexer_(lexer), graph_(graph) {}

  absl::Status ParseBody() {
    ABSL_RETURN_IF_ERROR(lexer_.Expect("("));
    ABSL_RETURN_IF_ERROR(ParseParameters(graph_.body()));
    ABSL_RETURN_IF_ERROR(lexer_.Expect("{"));
    return ParseStatements(graph_.body());
  }

 private:
  // Items between commas, up to `closer`. A trailing comma is allowed.
  absl::Status ParseList(absl::string_view closer,
                         absl::FunctionRef<absl::Status()> parse_item) {
    while (!lexer_.Accept(closer)) {
      ABSL_RETURN_IF_ERROR(parse_item());
      if (!lexer_.Accept(",") && !lexer_.At(closer)) {
        return lexer_.Unexpected(absl::StrCat("',' or '", closer, "'"));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ParseString(absl::string_view what) {
    return lexer_.Expect(kString, absl::StrCat(what, " in quotes"));
  }

  absl::StatusOr<Argument> ParseNumber() {
    const Token token = lexer_.peek();
    ABSL_ASSIGN_OR_RETURN(std::string text, lexer_.Expect(kNumber, "a number"));
    if (text.find_first_not_of("-0123456789") == std::string::npos) {
      if (int64_t number; absl::SimpleAtoi(text, &number))
        return Argument(number);
      return Lexer::ErrorAt(token, "this integer does not fit in 64 bits");
    }
    if (double number; absl::SimpleAtod(text, &number)) return Argument(number);
    return Lexer::ErrorAt(token, "this is not a number");
  }

  absl::StatusOr<Argument> ParseComplex() {
    ABSL_RETURN_IF_ERROR(lexer_.Expect("("));
    ABSL_ASSIGN_OR_RETURN(Argument real, ParseNumber());
    ABSL_RETURN_IF_ERROR(lexer_.Expect(","));
    ABSL_ASSIGN_OR_RETURN(Argument imaginary, ParseNumber());
    ABSL_RETURN_IF_ERROR(lexer_.Expect(")"));
    return Argument(Complex{*real.AsNumber(), *imaginary.AsNumber()});
  }

  // A literal that starts with `word`, which has been read.
  absl::StatusOr<Argument> ParseNamedLiteral(const Token& word) {
    if (word.text == "None") return Argument::None();
    if (word.text == "True" || word.text == "False") {
      return Argument(word.text == "True");
    }
    if (word.text == "complex") return ParseComplex();
    if (std::optional<DType> dtype = DTypeFromName(word.text))
      return Argument(*dtype);
    for (Symbol::Kind kind : {Symbol::Kind::kDevice, Symbol::Kind::kLayout,
                              Symbol::Kind::kMemoryFormat}) {
      if (word.text != SymbolKindName(kind)) continue;
      ABSL_RETURN_IF_ERROR(lexer_.Expect("("));
      ABSL_ASSIGN_OR_RETURN(std::string name, ParseString("a name"));
      ABSL_RETURN_IF_ERROR(lexer_.Expect(")"));
      return Argument(Symbol{kind, std::move(name)});
    }
    return Lexer::ErrorAt(word,
                          absl::StrCat("'", word.text,
                                       "' is not a literal; a value's name "
                                       "starts with %"));
  }

  absl::StatusOr<Argument> ParseArgument(int depth = 0) {
    const Token token = lexer_.peek();
    if (token.kind == kNumber) return ParseNumber();
    if (token.kind == kString) return Argument(lexer_.Next().text);
    if (token.kind == kWord) return ParseNamedLiteral(lexer_.Next());
    if (token.kind == kValue) {
      if (Value* value = graph_.FindValue(lexer_.Next().text))
        return Argument(value);
      return Lexer::ErrorAt(token, ValueToken(token.text) + " is not defined");
    }
    if (!lexer_.Accept("[")) return lexer_.Unexpected("an argument");
    if (depth >= kMaxNesting) {
      return Lexer::ErrorAt(
          token, absl::StrCat("lists nest more than ", kMaxNesting, " deep"));
    }
    Argument::List list;
    ABSL_RETURN_IF_ERROR(ParseList("]", [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(list.emplace_back(), ParseArgument(depth + 1));
      return absl::OkStatus();
    }));
    return Argument(std::move(list));
  }

  absl::Status ParseCallArgument(NodeSpec& spec) {
    const Token token = lexer_.peek();
    const bool may_be_name = token.kind == kWord || token.kind == kString;
    if (may_be_name) lexer_.Next();
    if (may_be_name && lexer_.Accept("=")) {
      ABSL_ASSIGN_OR_RETURN(Argument argument, ParseArgument());
      spec.kwargs.push_back({token.text, std::move(argument)});
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(spec.args.emplace_back(),
                          token.kind == kWord     ? ParseNamedLiteral(token)
                          : token.kind == kString ? Argument(token.text)
                                                  : ParseArgument());
    if (spec.kwargs.empty()) return absl::OkStatus();
    return Lexer::ErrorAt(token, "a positional argument follows a named one");
  }

  absl::Status ParseDeclaration(Declarations& declarations) {
    declarations.names.push_back(lexer_.peek());
    ABSL_RETURN_IF_ERROR(lexer_.Expect(kValue, "a name, such as %x").status());
    declarations.types.emplace_back();
    if (!lexer_.Accept(":")) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(declarations.types.back(), ParseType(lexer_));
    return absl::OkStatus();
  }

  absl::Status ParseAnnotations(NodeSpec& spec) {
    while (lexer_.Accept("@")) {
      ABSL_ASSIGN_OR_RETURN(spec.layers.emplace_back(), ParseString("a layer"));
    }
    while (lexer_.Accept("!")) {
      ABSL_ASSIGN_OR_RETURN(std::string key, ParseString("a key"));
      ABSL_RETURN_IF_ERROR(lexer_.Expect("="));
      ABSL_ASSIGN_OR_RETURN(spec.metadata[key], ParseString("a value"));
    }
    return absl::OkStatus();
  }

  absl::Status ParseOperation(NodeSpec& spec) {
    if (lexer_.Accept("get_attr")) {
      spec.kind = NodeKind::kGetAttr;
      if (lexer_.Accept("buffer")) {
        spec.attribute.role = Attribute::Role::kBuffer;
      } else if (lexer_.Accept("constant")) {
        spec.attribute.role = Attribute::Role::kConstant;
      }
      ABSL_ASSIGN_OR_RETURN(spec.target, ParseString("the attribute's name"));
      return absl::OkStatus();
    }
    if (lexer_.At("call_method")) spec.kind = NodeKind::kCallMethod;
    if (lexer_.At("call_module")) spec.kind = NodeKind::kCallModule;
    if (spec.kind != NodeKind::kCallFunction || lexer_.At("call_function")) {
      lexer_.Next();
      ABSL_ASSIGN_OR_RETURN(spec.target, ParseString("the target"));
    } else {
      ABSL_ASSIGN_OR_RETURN(std::string name,
                            lexer_.Expect(kWord, "an operator or 'return'"));
      spec.target = ResolveTarget(name, graph_.schemas());
    }
    if (spec.kind == NodeKind::kCallModule && lexer_.Accept(":")) {
      do {
        ABSL_ASSIGN_OR_RETURN(spec.ancestry.emplace_back(),
                              ParseString("a class"));
      } while (lexer_.Accept(","));
    }
    ABSL_RETURN_IF_ERROR(lexer_.Expect("("));
    return ParseList(")", [&] { return ParseCallArgument(spec); });
  }

  // The types of a node's results where the text gives none.
  absl::StatusOr<std::vector<Type>> ImpliedTypes(const NodeSpec& spec,
                                                 size_t count) const {
    std::vector<Type> types(count);
    const Schema* schema = spec.kind == NodeKind::kCallFunction
                               ? graph_.schemas().Find(spec.target)
                               : nullptr;
    if (schema == nullptr) return types;
    const auto& results = schema->results;
    const bool unpacked =
        results.size() == 1 &&
        (absl::EndsWith(results[0].type, "]") || results[0].type == "...");
    if (count != results.size() && !unpacked) {
      return absl::InvalidArgumentError(
          absl::StrCat(spec.target, " has ", results.size(), " results, but ",
                       count, " are named"));
    }
    for (size_t i = 0; i < count; ++i) {
      if (count == results.size()) {
        types[i] = ResultType(results[i].type);
      } else if (results[0].type == "Tensor[]") {
        types[i] = Type::Tensor();
      }
    }
    return types;
  }

  absl::StatusOr<Node*> Append(Block& block, const Token& start,
                               Declarations declarations, NodeSpec spec) {
    ABSL_RETURN_IF_ERROR(ParseAnnotations(spec));
    const size_t count = declarations.names.size();
    absl::StatusOr<std::vector<Type>> types = ImpliedTypes(spec, count);
    // A call such as `aten.relu_(%x)` need not name its results.
    if (!types.ok() && count > 0)
      return Lexer::ErrorAt(start, types.status().message());
    if (types.ok()) spec.result_types = *std::move(types);
    for (size_t i = 0; i < count; ++i) {
      spec.result_names.push_back(declarations.names[i].text);
      if (declarations.types[i])
        (*spec.result_types)[i] = *std::move(declarations.types[i]);
    }
    if (!spec.result_types) {
      // A name that no later line is likely to want.
      spec.result_names.assign(
          graph_.schemas().Find(spec.target)->results.size(), "_unnamed");
    }
    absl::StatusOr<Node*> node = graph_.Insert(block.output(), std::move(spec));
    const absl::Status status = node.ok() ? VerifyNode(**node) : node.status();
    if (!status.ok()) return Lexer::ErrorAt(start, status.message());
    for (size_t i = 0; i < count; ++i) {
      const Token& name = declarations.names[i];
      if ((*node)->result(i)->name() == name.text) continue;
      return Lexer::ErrorAt(name,
                            ValueToken(name.text) + " is already defined");
    }
    return node;
  }

  absl::Status ParseParameters(Block& block) {
    return ParseList(")", [&]() -> absl::Status {
      const Token start = lexer_.peek();
      Declarations declaration;
      ABSL_RETURN_IF_ERROR(ParseDeclaration(declaration));
      NodeSpec spec = {.kind = NodeKind::kPlaceholder, .target = start.text};
      if (lexer_.Accept("=")) {
        ABSL_ASSIGN_OR_RETURN(spec.args.emplace_back(), ParseArgument());
      }
      return Append(block, start, std::move(declaration), std::move(spec))
          .status();
    });
  }

  absl::Status ParseStatement(Block& block) {
    const Token start = lexer_.peek();
    Declarations results;
    if (start.kind == kValue) {
      do {
        ABSL_RETURN_IF_ERROR(ParseDeclaration(results));
      } while (lexer_.Accept(","));
      ABSL_RETURN_IF_ERROR(lexer_.Expect("="));
    }
    NodeSpec spec;
    ABSL_RETURN_IF_ERROR(ParseOperation(spec));
    ABSL_ASSIGN_OR_RETURN(
        Node * node, Append(block, start, std::move(results), std::move(spec)));
    while (lexer_.At("{")) {
      const absl::StatusOr<Block*> nested = graph_.AddBlock(node);
      const Token brace = lexer_.Next();
      if (!nested.ok()) return Lexer::ErrorAt(brace, nested.status().message());
      if (lexer_.Accept("(")) {
        ABSL_RETURN_IF_ERROR(ParseParameters(**nested));
      }
      ABSL_RETURN_IF_ERROR(ParseStatements(**nested));
    }
    return absl::OkStatus();
  }

  // The statements of `block`, its results and its closing brace.
  absl::Status ParseStatements(Block& block) {
    while (!lexer_.At("return")) ABSL_RETURN_IF_ERROR(ParseStatement(block));
    const Token start = lexer_.Next();
    std::vector<Argument> results;
    std::vector<NamedArgument> names;
    const auto parse_name = [&]() -> absl::Status {
      NamedArgument& named = names.emplace_back();
      ABSL_ASSIGN_OR_RETURN(named.name, ParseString("a key"));
      ABSL_RETURN_IF_ERROR(lexer_.Expect(":"));
      ABSL_ASSIGN_OR_RETURN(named.argument, ParseArgument());
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(ParseList("}", [&]() -> absl::Status {
      if (lexer_.Accept("{")) return ParseList("}", parse_name);
      ABSL_ASSIGN_OR_RETURN(results.emplace_back(), ParseArgument());
      return absl::OkStatus();
    }));
    graph_.SetResults(block, std::move(results), std::move(names));
    const absl::Status status = VerifyNode(*block.output());
    return status.ok() ? status : Lexer::ErrorAt(start, status.message());
  }

  Lexer& lexer_;
  Graph& graph_;
};

}  // namespace

std::string ResolveTarget(absl::string_view name,
                          const SchemaRegistry& schemas) {
  const Schema* plain = schemas.Find(absl::StrCat(name, ".default"));
  const auto is_tensor = [](const Schema::Slot& parameter) {
    return absl::StrContains(parameter.type, "Tensor");
  };
  if (plain != nullptr && std::ranges::any_of(plain->parameters, is_tensor)) {
    return plain->target;
  }
  // The default `aten.add` is TorchScript's sum of two numbers.
  const Schema* tensor = schemas.Find(absl::StrCat(name, ".Tensor"));
  if (tensor != nullptr) return tensor->target;
  return plain != nullptr ? plain->target : std::string(name);
}

absl::StatusOr<Graph> ParseGraphBody(Lexer& lexer,
                                     const SchemaRegistry& schemas) {
  Graph graph(schemas);
  ABSL_RETURN_IF_ERROR(Parser(lexer, graph).ParseBody());
  return graph;
}

absl::StatusOr<Graph> ParseGraph(absl::string_view text,
                                 const SchemaRegistry& schemas) {
  Lexer lexer(text);
  ABSL_RETURN_IF_ERROR(lexer.Expect("graph"));
  ABSL_ASSIGN_OR_RETURN(Graph graph, ParseGraphBody(lexer, schemas));
  if (lexer.peek().kind != kEnd) return lexer.Unexpected("the end of the text");
  return graph;
}

}  // namespace graft
