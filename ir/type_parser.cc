#include "graft/ir/type_parser.h"

#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

using enum Token::Kind;

absl::StatusOr<Dim> ParseDim(Lexer& lexer) {
  if (lexer.Accept("?")) return Dim();
  const Token::Kind kind = lexer.peek().kind;
  if (kind == kWord || kind == kString) return Dim::Symbolic(lexer.Next().text);
  int64_t size = 0;
  if (kind != kNumber || !absl::SimpleAtoi(lexer.peek().text, &size) ||
      size < 0) {
    return lexer.Unexpected("a size");
  }
  lexer.Next();
  return Dim::Static(size);
}

}  // namespace

absl::StatusOr<Type> ParseType(Lexer& lexer) {
  std::optional<Type> type;
  if (lexer.peek().kind == kWord) type = TypeFromName(lexer.peek().text);
  if (!type) return lexer.Unexpected("a type, such as f32[1,3] or int");
  lexer.Next();
  if (lexer.Accept("[")) {
    type->shape.emplace();
    while (!lexer.Accept("]")) {
      if (!type->shape->empty() && !lexer.Accept(","))
        return lexer.Unexpected("',' or ']'");
      ABSL_ASSIGN_OR_RETURN(type->shape->emplace_back(), ParseDim(lexer));
    }
  }
  if (lexer.Accept("(")) {
    ABSL_ASSIGN_OR_RETURN(type->annotation,
                          lexer.Expect(kString, "an annotation in quotes"));
    ABSL_RETURN_IF_ERROR(lexer.Expect(")"));
  }
  return *std::move(type);
}

absl::StatusOr<Type> ParseType(absl::string_view text) {
  Lexer lexer(text);
  ABSL_ASSIGN_OR_RETURN(Type type, ParseType(lexer));
  if (lexer.peek().kind != kEnd) return lexer.Unexpected("the end of the type");
  return type;
}

}  // namespace graft
