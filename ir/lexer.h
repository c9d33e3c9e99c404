#ifndef GRAFT_IR_LEXER_H_
#define GRAFT_IR_LEXER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graft {

struct Token {
  enum class Kind : uint8_t {
    kEnd,
    kWord,         // aten.add.Tensor, None, f32
    kValue,        // %x or %"any name"; the text has no percent sign.
    kNumber,       // 3, -1.5e-3, -inf
    kString,       // "same"; the text is unescaped.
    kPunctuation,  // One character.
    kError,        // The text says what is wrong.
  };

  Kind kind = Kind::kEnd;
  std::string text = {};
  int line = 1;
  int column = 1;
};

// The tokens of graph and rule text. Skips white space, a byte-order mark, and
// comments from "#" to the end of the line. `text` must outlive the lexer.
class Lexer {
 public:
  explicit Lexer(absl::string_view text);

  const Token& peek() const { return token_; }
  Token Next();

  // These look for a word or a punctuation mark.
  bool At(absl::string_view text) const;
  bool Accept(absl::string_view text);
  absl::Status Expect(absl::string_view text);
  // The next token's text; `what` names it in the error if it is not a `kind`.
  absl::StatusOr<std::string> Expect(Token::Kind kind, absl::string_view what);

  // "line 3, column 7: expected `what`, but found ...", at the next token.
  absl::Status Unexpected(absl::string_view what) const;
  // "line 3, column 7: `message`".
  static absl::Status ErrorAt(const Token& token, absl::string_view message);

 private:
  Token Scan();
  void SkipBlanks();
  Token::Kind ScanString(std::string& text);
  absl::string_view Take(size_t length);

  absl::string_view rest_;
  int line_ = 1;
  int column_ = 1;
  Token token_;
};

// `text` as a string token.
std::string Quote(absl::string_view text);
// `text` as a word if it is one, else as a string token.
std::string WordOrQuoted(absl::string_view text);
// `name` as a value token.
std::string ValueToken(absl::string_view name);

}  // namespace graft

#endif  // GRAFT_IR_LEXER_H_
