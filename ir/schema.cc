#include "graft/ir/schema.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/signature.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

constexpr size_t kNowhere = absl::string_view::npos;

// The first `wanted` in `text` that is outside all brackets and quotes.
size_t FindOutside(absl::string_view text, char wanted) {
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0) {
      if (c == '\\') ++i;
      if (c == quote) quote = 0;
    } else if (depth == 0 && c == wanted) {
      return i;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '(' || c == '[') {
      ++depth;
    } else if (c == ')' || c == ']') {
      --depth;
    }
  }
  return kNowhere;
}

// Removes the text up to the first outer `separator`, and returns it trimmed.
absl::string_view TakeUntil(absl::string_view& text, char separator) {
  const size_t end = FindOutside(text, separator);
  const absl::string_view taken = text.substr(0, end);
  text =
      end == kNowhere ? "" : absl::StripAsciiWhitespace(text.substr(end + 1));
  return absl::StripAsciiWhitespace(taken);
}

absl::StatusOr<Argument> ParseScalarDefault(absl::string_view text) {
  if (text == "None") return Argument::None();
  if (text == "True" || text == "False") return Argument(text == "True");
  if (int64_t number; absl::SimpleAtoi(text, &number)) return Argument(number);
  if (double number; absl::SimpleAtod(text, &number)) return Argument(number);
  // The names that PyTorch's own declarations use.
  if (text == "Mean") return Argument(1);
  if (text == "long") return Argument(DType::kInt64);
  if (text == "float") return Argument(DType::kFloat32);
  if (text == "contiguous_format" || text == "strided") return Argument(0);
  std::string unescaped;
  if (text.size() >= 2 && (text.front() == '"' || text.front() == '\'') &&
      absl::CUnescape(text.substr(1, text.size() - 2), &unescaped)) {
    return Argument(std::move(unescaped));
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown default ", text));
}

absl::StatusOr<Argument> ParseDefault(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "[")) return ParseScalarDefault(text);
  absl::ConsumeSuffix(&text, "]");
  Argument::List list;
  while (!text.empty()) {
    ABSL_ASSIGN_OR_RETURN(list.emplace_back(),
                          ParseScalarDefault(TakeUntil(text, ',')));
  }
  return Argument(std::move(list));
}

bool EndsWithGenericName(absl::string_view type) {
  constexpr absl::string_view kGenerics[] = {"Dict",  "Future", "Await", "RRef",
                                             "Union", "(",      " "};
  return type.empty() || std::ranges::any_of(kGenerics, [&](auto name) {
           return absl::EndsWith(type, name);
         });
}

// Sets the type of `slot`, and moves the marks in it, such as "(a! -> *)", into
// its alias sets.
void ParseType(absl::string_view text, Schema::Slot& slot) {
  while (!text.empty()) {
    if (text.front() != '(' || EndsWithGenericName(slot.type)) {
      slot.type += text.front();
      text.remove_prefix(1);
      continue;
    }
    text.remove_prefix(1);
    const absl::string_view marks = text.substr(0, text.find(')'));
    text.remove_prefix(std::min(marks.size() + 1, text.size()));
    slot.written |= absl::StrContains(marks, '!');
    for (absl::string_view set :
         absl::StrSplit(marks, absl::ByAnyChar("|!-> "), absl::SkipEmpty())) {
      slot.alias_sets.emplace_back(set);
    }
  }
  // A bare "!" means written, and aliasing nothing.
  slot.written |= absl::StrReplaceAll({{"!", ""}}, &slot.type) > 0;
}

absl::StatusOr<Schema::Slot> ParseSlot(absl::string_view text) {
  Schema::Slot slot;
  absl::string_view declaration = TakeUntil(text, '=');
  ParseType(TakeUntil(declaration, ' '), slot);
  if (slot.type.empty()) return absl::InvalidArgumentError("a type is missing");
  slot.name = declaration;
  if (!text.empty()) {
    ABSL_ASSIGN_OR_RETURN(slot.default_value, ParseDefault(text));
    Canonicalize(slot.type, *slot.default_value);
  }
  return slot;
}

absl::Status ParseParameters(absl::string_view text, Schema& schema) {
  bool keyword_only = false;
  while (!text.empty()) {
    const absl::string_view item = TakeUntil(text, ',');
    if (item == "*") {
      keyword_only = true;
    } else if (item == "...") {
      schema.variadic = true;
    } else {
      ABSL_ASSIGN_OR_RETURN(schema.parameters.emplace_back(), ParseSlot(item));
      schema.parameters.back().keyword_only = keyword_only;
    }
  }
  return absl::OkStatus();
}

absl::Status ParseResults(absl::string_view text, Schema& schema) {
  if (absl::StartsWith(text, "(") &&
      FindOutside(text.substr(1), ')') == text.size() - 2) {
    text = text.substr(1, text.size() - 2);
  }
  while (!text.empty()) {
    ABSL_ASSIGN_OR_RETURN(schema.results.emplace_back(),
                          ParseSlot(TakeUntil(text, ',')));
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<size_t> Schema::IndexOf(absl::string_view name) const {
  auto found = std::ranges::find(parameters, name, &Slot::name);
  if (found == parameters.end()) return std::nullopt;
  return found - parameters.begin();
}

bool Schema::Writes() const {
  return std::ranges::any_of(parameters, &Slot::written);
}

bool Schema::IsInPlace() const {
  return std::ranges::count(parameters, true, &Slot::written) == 1 &&
         parameters.front().written;
}

absl::StatusOr<Schema> ParseSchema(absl::string_view text) {
  const std::string context = absl::StrCat("schema '", text, "'");
  const absl::string_view name = TakeUntil(text, '(');
  const absl::string_view parameters = TakeUntil(text, ')');
  if (!absl::StrContains(name, "::") || !absl::ConsumePrefix(&text, "->")) {
    return absl::InvalidArgumentError(absl::StrCat(
        context, ": expected namespace::name(parameters) -> results"));
  }
  Schema schema = {.target = absl::StrReplaceAll(name, {{"::", "."}})};
  if (!absl::StrContains(name, '.')) schema.target += ".default";
  const absl::string_view target = schema.target;
  schema.traits = ListedTraits(target.substr(0, target.rfind('.')), target);
  ABSL_RETURN_IF_ERROR(InContext(context, ParseParameters(parameters, schema)));
  ABSL_RETURN_IF_ERROR(InContext(
      context, ParseResults(absl::StripAsciiWhitespace(text), schema)));
  return schema;
}

}  // namespace graft
