#include "graft/ir/lexer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/abridge.h"
#include "graft/ir/source_text.h"

namespace graft {
namespace {

constexpr absl::string_view kNoBreakSpace = "\xC2\xA0";

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.';
}

bool IsContinuationByte(char c) { return (c & 0xC0) == 0x80; }

size_t WordLength(absl::string_view text) {
  return std::ranges::find_if_not(text, IsWordCharacter) - text.begin();
}

bool IsNamedNumber(absl::string_view word) {
  return word == "inf" || word == "nan";
}

// The length of the number that `text` starts with, or 0. Whether it is well
// formed is the parser's concern.
size_t NumberLength(absl::string_view text) {
  const size_t sign = text.front() == '-' ? 1 : 0;
  const absl::string_view word =
      text.substr(sign, WordLength(text.substr(sign)));
  if (IsNamedNumber(word)) return sign + word.size();
  const absl::string_view digits = absl::StripPrefix(word, ".");
  if (digits.empty() || !absl::ascii_isdigit(digits.front())) return 0;
  size_t length = sign + word.size();
  if (absl::ascii_tolower(word.back()) == 'e' && length < text.size() &&
      (text[length] == '-' || text[length] == '+')) {
    length += 1 + WordLength(text.substr(length + 1));
  }
  return length;
}

std::string Describe(const Token& token) {
  constexpr size_t kLongest = 40;
  const std::string text = token.text.substr(0, kLongest);
  switch (token.kind) {
    case Token::Kind::kEnd:
      return "the end of the text";
    case Token::Kind::kValue:
      return ValueToken(text);
    case Token::Kind::kString:
      return Quote(text);
    default:
      return absl::StrCat("'", text, "'");
  }
}

}  // namespace

Lexer::Lexer(absl::string_view text)
    : rest_(WithoutByteOrderMark(text)), token_(Scan()) {}

Token Lexer::Next() {
  // An error stays, so that whoever expects a token next reports it.
  if (token_.kind == Token::Kind::kError) return token_;
  return std::exchange(token_, Scan());
}

bool Lexer::At(absl::string_view text) const {
  return (token_.kind == Token::Kind::kWord ||
          token_.kind == Token::Kind::kPunctuation) &&
         token_.text == text;
}

bool Lexer::Accept(absl::string_view text) {
  if (!At(text)) return false;
  Next();
  return true;
}

absl::Status Lexer::Expect(absl::string_view text) {
  if (Accept(text)) return absl::OkStatus();
  return Unexpected(absl::StrCat("'", text, "'"));
}

absl::StatusOr<std::string> Lexer::Expect(Token::Kind kind,
                                          absl::string_view what) {
  if (token_.kind != kind) return Unexpected(what);
  return Next().text;
}

absl::Status Lexer::Unexpected(absl::string_view what) const {
  if (token_.kind == Token::Kind::kError) return ErrorAt(token_, token_.text);
  return ErrorAt(token_, absl::StrCat("expected ", what, ", but found ",
                                      Describe(token_)));
}

absl::Status Lexer::ErrorAt(const Token& token, absl::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat(
      "line ", token.line, ", column ", token.column, ": ", Abridged(message)));
}

absl::string_view Lexer::Take(size_t length) {
  const absl::string_view taken = rest_.substr(0, length);
  for (size_t i = 0; i < taken.size(); ++i) {
    const bool lone_return = taken[i] == '\r' && rest_.substr(i + 1, 1) != "\n";
    if (taken[i] == '\n' || lone_return) {
      ++line_;
      column_ = 1;
    } else if (!IsContinuationByte(taken[i])) {
      ++column_;
    }
  }
  rest_.remove_prefix(taken.size());
  return taken;
}

void Lexer::SkipBlanks() {
  while (!rest_.empty()) {
    if (rest_.front() == '#') {
      Take(rest_.find_first_of("\r\n"));
    } else if (absl::ascii_isspace(rest_.front())) {
      Take(1);
    } else if (absl::StartsWith(rest_, kNoBreakSpace)) {
      Take(kNoBreakSpace.size());
    } else {
      return;
    }
  }
}

Token::Kind Lexer::ScanString(std::string& text) {
  size_t end = 1;
  while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n') {
    end += rest_[end] == '\\' ? 2 : 1;
  }
  if (end >= rest_.size() || rest_[end] != '"') {
    text = "this string has no closing quote";
    return Token::Kind::kError;
  }
  if (!absl::CUnescape(Take(end + 1).substr(1, end - 1), &text)) {
    text = "this string has an unknown escape";
    return Token::Kind::kError;
  }
  return Token::Kind::kString;
}

Token Lexer::Scan() {
  using enum Token::Kind;
  SkipBlanks();
  const auto token = [line = line_, column = column_](Token::Kind kind,
                                                      absl::string_view text) {
    return Token{kind, std::string(text), line, column};
  };
  if (rest_.empty()) return token(kEnd, "");

  const bool is_value = rest_.front() == '%';
  if (is_value) Take(1);
  if (absl::StartsWith(rest_, "\"")) {
    std::string text;
    const Token::Kind kind = ScanString(text);
    return token(is_value && kind == kString ? kValue : kind, text);
  }
  const size_t word = WordLength(rest_);
  if (is_value) {
    return word > 0 ? token(kValue, Take(word))
                    : token(kError, "expected a name after '%'");
  }
  if (size_t number = NumberLength(rest_)) return token(kNumber, Take(number));
  if (word > 0) return token(kWord, Take(word));
  if (absl::ascii_ispunct(rest_.front())) return token(kPunctuation, Take(1));
  return token(kError, absl::StrCat("unexpected byte ",
                                    absl::CHexEscape(rest_.substr(0, 1)),
                                    "; outside strings and comments, the text "
                                    "must be ASCII, in a file saved as UTF-8"));
}

std::string Quote(absl::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string WordOrQuoted(absl::string_view text) {
  const bool is_word = !text.empty() && WordLength(text) == text.size() &&
                       NumberLength(text) == 0;
  return is_word ? std::string(text) : Quote(text);
}

std::string ValueToken(absl::string_view name) {
  if (!name.empty() && WordLength(name) == name.size()) {
    return absl::StrCat("%", name);
  }
  return absl::StrCat("%", Quote(name));
}

}  // namespace graft
