#include "graft/ir/argument.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/lexer.h"
#include "graft/ir/node.h"

namespace graft {
namespace {

// The shortest text that reads back as `number`, and as a float.
std::string FloatText(double number) {
  if (std::isnan(number)) return "nan";
  char buffer[32];
  std::string text(buffer, std::to_chars(buffer, std::end(buffer), number).ptr);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

bool SameFloat(double a, double b) {
  if (std::isnan(a)) return std::isnan(b);
  return a == b && std::signbit(a) == std::signbit(b);
}

struct Printer {
  std::string operator()(std::monostate) const { return "None"; }
  std::string operator()(Value* value) const {
    return ValueToken(value->name());
  }
  std::string operator()(bool flag) const { return flag ? "True" : "False"; }
  std::string operator()(int64_t number) const { return absl::StrCat(number); }
  std::string operator()(double number) const { return FloatText(number); }
  std::string operator()(Complex number) const {
    return absl::StrCat("complex(", FloatText(number.real), ", ",
                        FloatText(number.imaginary), ")");
  }
  std::string operator()(const std::string& text) const { return Quote(text); }
  std::string operator()(DType dtype) const {
    return std::string(DTypeName(dtype));
  }
  std::string operator()(const Symbol& symbol) const {
    return absl::StrCat(SymbolKindName(symbol.kind), "(", Quote(symbol.name),
                        ")");
  }
  std::string operator()(const Argument::List& list) const {
    const auto append = [](std::string* out, const Argument& element) {
      out->append(element.ToString());
    };
    return absl::StrCat("[", absl::StrJoin(list, ", ", append), "]");
  }
};

}  // namespace

absl::string_view SymbolKindName(Symbol::Kind kind) {
  switch (kind) {
    case Symbol::Kind::kDevice:
      return "device";
    case Symbol::Kind::kLayout:
      return "layout";
    case Symbol::Kind::kMemoryFormat:
      break;
  }
  return "memory_format";
}

Argument::Argument(const Argument& other) = default;
Argument::Argument(Argument&& other) noexcept = default;
Argument& Argument::operator=(const Argument& other) = default;
Argument& Argument::operator=(Argument&& other) noexcept = default;
Argument::~Argument() = default;

Argument Argument::Ints(absl::Span<const int64_t> ints) {
  return List(ints.begin(), ints.end());
}

Argument Argument::Values(absl::Span<Value* const> values) {
  return List(values.begin(), values.end());
}

bool Argument::is_literal() const {
  if (list() == nullptr) return value() == nullptr;
  return std::ranges::all_of(*list(), &Argument::is_literal);
}

std::optional<bool> Argument::AsBool() const {
  if (const bool* flag = get_if<bool>()) return *flag;
  return std::nullopt;
}

std::optional<int64_t> Argument::AsInt() const {
  if (const int64_t* number = get_if<int64_t>()) return *number;
  return std::nullopt;
}

std::optional<double> Argument::AsNumber() const {
  if (const double* number = get_if<double>()) return *number;
  if (std::optional<int64_t> number = AsInt())
    return static_cast<double>(*number);
  if (std::optional<bool> flag = AsBool()) return *flag ? 1.0 : 0.0;
  return std::nullopt;
}

std::optional<std::vector<int64_t>> Argument::AsInts() const {
  if (list() == nullptr) return std::nullopt;
  std::vector<int64_t> ints;
  for (const Argument& element : *list()) {
    if (!element.AsInt()) return std::nullopt;
    ints.push_back(*element.AsInt());
  }
  return ints;
}

std::optional<std::vector<int64_t>> Argument::AsInts(int64_t length) const {
  if (AsInt()) return std::vector<int64_t>(length, *AsInt());
  std::optional<std::vector<int64_t>> ints = AsInts();
  if (ints && ints->size() == 1)
    return std::vector<int64_t>(length, ints->front());
  return ints;
}

void Argument::ForEachValue(absl::FunctionRef<void(Value*)> visit) const {
  if (value() != nullptr) visit(value());
  if (list() == nullptr) return;
  for (const Argument& element : *list()) element.ForEachValue(visit);
}

Argument Argument::MapValues(
    absl::FunctionRef<Argument(Value*)> replace) const {
  if (value() != nullptr) return replace(value());
  if (list() == nullptr) return *this;
  List mapped;
  mapped.reserve(list()->size());
  for (const Argument& element : *list()) {
    mapped.push_back(element.MapValues(replace));
  }
  return mapped;
}

std::string Argument::ToString() const { return std::visit(Printer(), data_); }

bool Argument::operator==(const Argument& other) const {
  if (data_.index() != other.data_.index()) return false;
  return std::visit(
      [&]<typename T>(const T& mine) {
        const T& theirs = std::get<T>(other.data_);
        if constexpr (std::is_same_v<T, double>) {
          return SameFloat(mine, theirs);
        } else if constexpr (std::is_same_v<T, Complex>) {
          return SameFloat(mine.real, theirs.real) &&
                 SameFloat(mine.imaginary, theirs.imaginary);
        } else {
          return mine == theirs;
        }
      },
      data_);
}

}  // namespace graft
