#include "graft/model/io/json.h"

#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/io/bytes.h"
#include "graft/model/io/file_limits.h"

namespace graft {
namespace {

// The position of the quote that closes the string opened at `start`.
size_t EndOfString(absl::string_view text, size_t start) {
  size_t i = start + 1;
  while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
  return i;
}

// Json's destructor allocates, so running out of memory in mid-parse would end
// the process. This asks for the most that a parse can take, and gives it back.
absl::Status CheckMemory(int64_t values, size_t text_size) {
  constexpr size_t kBytesPerValue = 224;
  constexpr int64_t kFewValues = 100'000;
  if (values < kFewValues) return absl::OkStatus();
  return InContext(
      "its JSON is too large",
      Bytes::Allocate(values * kBytesPerValue + text_size).status());
}

// Checks the limits before any memory is spent, and finds bare Infinity and
// NaN.
absl::StatusOr<std::vector<absl::string_view>> Survey(absl::string_view text) {
  std::vector<absl::string_view> bare_words;
  int64_t depth = 0;
  int64_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      i = EndOfString(text, i);
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == '[' || c == '{' || c == ',') {
      if (c != ',' && ++depth > kMaxJsonNesting) {
        return absl::ResourceExhaustedError(absl::StrCat(
            "its JSON nests deeper than the limit of ", kMaxJsonNesting));
      }
      if (++values > kMaxJsonValues) {
        return absl::ResourceExhaustedError(absl::StrCat(
            "its JSON has more values than the limit of ", kMaxJsonValues));
      }
    } else if (c == '-' || c == 'I' || c == 'N') {
      for (const absl::string_view word : {"-Infinity", "Infinity", "NaN"}) {
        if (!absl::StartsWith(text.substr(i), word)) continue;
        bare_words.push_back(text.substr(i, word.size()));
        i += word.size() - 1;
        break;
      }
    }
  }
  ABSL_RETURN_IF_ERROR(CheckMemory(values, text.size()));
  return bare_words;
}

std::string WithQuotes(absl::string_view text,
                       const std::vector<absl::string_view>& words) {
  std::string quoted;
  for (const absl::string_view word : words) {
    const size_t gap = word.data() - text.data();
    absl::StrAppend(&quoted, text.substr(0, gap), "\"", word, "\"");
    text.remove_prefix(gap + word.size());
  }
  return quoted.append(text);
}

[[noreturn]] void ThrowDamaged(absl::string_view cause) {
  throw std::invalid_argument(absl::StrCat("the file is damaged (its JSON ",
                                           cause, "); save it again"));
}

void Expect(bool holds, absl::string_view expected, const Json& found) {
  if (holds) return;
  ThrowDamaged(absl::StrCat("has a value of type ", found.type_name(),
                            " in place of ", expected));
}

}  // namespace

absl::StatusOr<Json> ParseJson(absl::string_view text) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<absl::string_view> bare_words,
                        Survey(text));
  std::string repaired;
  if (!bare_words.empty()) text = repaired = WithQuotes(text, bare_words);
  try {
    return Json::parse(text.data(), text.data() + text.size());
  } catch (const Json::exception& error) {
    const absl::string_view what = error.what();
    return absl::DataLossError(
        absl::StrCat("the file is damaged (JSON ",
                     absl::CHexEscape(what.substr(what.find(' ') + 1, 120)),
                     "); save it again"));
  }
}

std::string DumpJson(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json* OptionalField(const Json& object, absl::string_view key) {
  const Json::object_t& members = Members(object);
  const auto member = members.find(key);
  return member == members.end() || member->second.is_null() ? nullptr
                                                             : &member->second;
}

const Json& Field(const Json& object, absl::string_view key) {
  const Json* field = OptionalField(object, key);
  if (field == nullptr) {
    ThrowDamaged(absl::StrCat("lacks \"", absl::Utf8SafeCEscape(key), "\""));
  }
  return *field;
}

const Json::array_t& Items(const Json& array) {
  Expect(array.is_array(), "an array", array);
  return array.get_ref<const Json::array_t&>();
}

const Json::object_t& Members(const Json& object) {
  Expect(object.is_object(), "an object", object);
  return object.get_ref<const Json::object_t&>();
}

const std::string& Text(const Json& string) {
  Expect(string.is_string(), "a string", string);
  return string.get_ref<const std::string&>();
}

bool Flag(const Json& boolean) {
  Expect(boolean.is_boolean(), "true or false", boolean);
  return boolean.get<bool>();
}

bool IsBeyondInt64(const Json& number) {
  // The parser makes a float of what uint64_t cannot hold either.
  if (number.is_number_float()) return std::abs(number.get<double>()) >= 0x1p63;
  return number.is_number_unsigned() &&
         number.get<uint64_t>() > uint64_t{std::numeric_limits<int64_t>::max()};
}

int64_t Integer(const Json& number) {
  // Python counts a bool as an integer, and PyTorch writes some that way.
  if (number.is_boolean()) return number.get<bool>() ? 1 : 0;
  Expect(number.is_number_integer() && !IsBeyondInt64(number),
         "a 64-bit integer", number);
  return number.get<int64_t>();
}

std::vector<int64_t> Integers(const Json& array) {
  std::vector<int64_t> integers;
  for (const Json& item : Items(array)) integers.push_back(Integer(item));
  return integers;
}

Json Tagged(absl::string_view key, Json value) {
  Json object = Json::object();
  object[key] = std::move(value);
  return object;
}

}  // namespace graft
