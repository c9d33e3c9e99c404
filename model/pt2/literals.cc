#include "graft/model/pt2/literals.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <stdexcept>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/io/bytes.h"

namespace graft::pt2 {
namespace {

// The format numbers these from 1.
constexpr absl::string_view kLayouts[] = {
    "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr",
    "sparse_bsc", "_mkldnn",    "strided"};
constexpr absl::string_view kMemoryFormats[] = {
    "contiguous_format", "channels_last", "channels_last_3d",
    "preserve_format"};

struct ListTag {
  absl::string_view list;
  absl::string_view element;
};

constexpr ListTag kListTags[] = {
    {"as_ints", "as_int"},       {"as_floats", "as_float"},
    {"as_bools", "as_bool"},     {"as_strings", "as_string"},
    {"as_int_lists", "as_ints"}, {"as_float_lists", "as_floats"},
};

const Json::object_t::value_type& OnlyMember(const Json& json) {
  if (Members(json).size() != 1) {
    throw std::invalid_argument(
        std::string(Damaged("a union has no single member").message()));
  }
  return *Members(json).begin();
}

absl::StatusOr<double> ReadFloat(const Json& json) {
  if (json.is_number()) return json.get<double>();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (Text(json) == "Infinity") return kInfinity;
  if (Text(json) == "-Infinity") return -kInfinity;
  if (Text(json) == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return Damaged(absl::StrCat(Quoted(Text(json)), " is not a number"));
}

Json WriteFloat(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return number;
}

absl::StatusOr<Argument> ReadSymbol(Symbol::Kind kind,
                                    absl::Span<const absl::string_view> names,
                                    const Json& json) {
  const int64_t number = Integer(json);
  if (number < 1 || number > std::ssize(names)) {
    return Damaged(absl::StrCat("no layout or memory format is ", number));
  }
  return Argument(Symbol{kind, std::string(names[number - 1])});
}

absl::StatusOr<Json> WriteSymbol(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::kDevice) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(symbol.name, ':');
    Json device = Tagged("type", parts.first);
    int index = 0;
    device["index"] =
        absl::SimpleAtoi(parts.second, &index) ? Json(index) : Json();
    return Tagged("as_device", std::move(device));
  }
  const bool layout = symbol.kind == Symbol::Kind::kLayout;
  const absl::Span<const absl::string_view> names =
      layout ? absl::MakeConstSpan(kLayouts) : kMemoryFormats;
  const auto* found = std::ranges::find(names, symbol.name);
  if (found == names.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(symbol.name), " is not a layout or a memory format"));
  }
  return Tagged(layout ? "as_layout" : "as_memory_format",
                found - names.begin() + 1);
}

absl::StatusOr<Argument> Read(absl::string_view tag, const Json& value) {
  if (tag == "as_none") return Argument::None();
  if (tag == "as_int" && IsBeyondInt64(value)) {
    return absl::UnimplementedError(
        absl::StrCat("graft cannot hold the integer ", DumpJson(value),
                     " in this place; put it in a tensor, and export again"));
  }
  if (tag == "as_int") return Argument(Integer(value));
  if (tag == "as_bool") return Argument(Flag(value));
  if (tag == "as_string") return Argument(Text(value));
  if (tag == "as_float") {
    ABSL_ASSIGN_OR_RETURN(const double number, ReadFloat(value));
    return Argument(number);
  }
  if (tag == "as_complex") {
    Complex number;
    ABSL_ASSIGN_OR_RETURN(number.real, ReadFloat(Field(value, "real")));
    ABSL_ASSIGN_OR_RETURN(number.imaginary, ReadFloat(Field(value, "imag")));
    return Argument(number);
  }
  if (tag == "as_scalar_type") {
    ABSL_ASSIGN_OR_RETURN(const ElementType* type, ReadElementType(value));
    return Argument(ToDType(type->scalar_type).value());
  }
  if (tag == "as_device") return Argument(Symbol{Symbol::Kind::kDevice, "cpu"});
  if (tag == "as_layout") {
    return ReadSymbol(Symbol::Kind::kLayout, kLayouts, value);
  }
  if (tag == "as_memory_format") {
    return ReadSymbol(Symbol::Kind::kMemoryFormat, kMemoryFormats, value);
  }
  const auto* tags = std::ranges::find(kListTags, tag, &ListTag::list);
  if (tags == std::end(kListTags)) {
    return absl::UnimplementedError(absl::StrCat(
        "graft does not support an argument of kind ", Quoted(tag)));
  }
  Argument::List list;
  for (const Json& item : Items(value)) {
    // as_ints holds [True, False] in some releases, as Python's bool is an int.
    ABSL_ASSIGN_OR_RETURN(
        list.emplace_back(),
        Read(item.is_boolean() ? "as_bool" : tags->element, item));
  }
  return Argument(std::move(list));
}

absl::StatusOr<Json> WriteList(const Argument& literal) {
  std::string tag = "as_int";
  Json values = Json::array();
  const auto is_none = [](const Argument& item) { return item.is_none(); };
  if (!literal.list()->empty() &&
      std::ranges::all_of(*literal.list(), is_none)) {
    return Tagged(
        "as_optional_tensors",
        Json::array_t(literal.list()->size(), Tagged("as_none", true)));
  }
  bool uniform = true;
  for (const Argument& item : *literal.list()) {
    ABSL_ASSIGN_OR_RETURN(const Json written, WriteLiteral(item));
    const Union element(written);
    uniform &= values.empty() || element.tag == tag;
    tag = element.tag;
    values.push_back(element.value);
  }
  const auto* tags = std::ranges::find(kListTags, tag, &ListTag::element);
  if (uniform && tags != std::end(kListTags)) {
    return Tagged(tags->list, std::move(values));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a .pt2 cannot hold the list ", literal.ToString(),
                   "; give its elements one type"));
}

}  // namespace

Union::Union(const Json& json) : Union(OnlyMember(json)) {}

absl::StatusOr<Argument> ReadLiteral(const Union& argument) {
  return Read(argument.tag, argument.value);
}

absl::StatusOr<Json> WriteLiteral(const Argument& literal) {
  if (const auto* flag = literal.get_if<bool>())
    return Tagged("as_bool", *flag);
  if (const auto* number = literal.get_if<int64_t>()) {
    return Tagged("as_int", *number);
  }
  if (const auto* number = literal.get_if<double>()) {
    return Tagged("as_float", WriteFloat(*number));
  }
  if (const auto* number = literal.get_if<Complex>()) {
    Json parts = Tagged("real", WriteFloat(number->real));
    parts["imag"] = WriteFloat(number->imaginary);
    return Tagged("as_complex", std::move(parts));
  }
  if (const auto* text = literal.get_if<std::string>()) {
    return Tagged("as_string", *text);
  }
  if (const auto* dtype = literal.get_if<DType>()) {
    ABSL_ASSIGN_OR_RETURN(const int64_t number, WriteDType(*dtype));
    return Tagged("as_scalar_type", number);
  }
  if (const auto* symbol = literal.get_if<Symbol>())
    return WriteSymbol(*symbol);
  if (literal.list() != nullptr) return WriteList(literal);
  return Tagged("as_none", true);
}

absl::StatusOr<const ElementType*> ReadElementType(const Json& number) {
  const ElementType* type =
      FindElementType(&ElementType::exported, Integer(number));
  if (type != nullptr) return type;
  return absl::UnimplementedError(
      absl::StrCat("graft does not know dtype number ", Integer(number)));
}

absl::StatusOr<int64_t> WriteDType(DType dtype) {
  const ElementType* type =
      FindElementType(&ElementType::scalar_type, ToScalarType(dtype));
  if (type != nullptr) return type->exported;
  return absl::InvalidArgumentError(
      absl::StrCat("a .pt2 cannot hold dtype ", DTypeName(dtype)));
}

std::optional<int64_t> HintOf(const Json& spelling) {
  const Json* hint = OptionalField(spelling, "hint");
  const Json* number = hint ? OptionalField(*hint, "as_int") : nullptr;
  if (number == nullptr || IsBeyondInt64(*number)) return std::nullopt;
  return Integer(*number);
}

Json TensorMeta(int64_t dtype, Json sizes, Json strides, int64_t offset,
                bool requires_grad) {
  Json meta = Tagged("dtype", dtype);
  meta["sizes"] = std::move(sizes);
  meta["strides"] = std::move(strides);
  meta["storage_offset"] = Tagged("as_int", offset);
  meta["requires_grad"] = requires_grad;
  meta["device"] = Tagged("type", "cpu");
  meta["layout"] = kStridedLayout;
  return meta;
}

std::string ReadTarget(absl::string_view target) {
  if (target == "torch._sym_sqrt") return "torch.sym_sqrt";
  if (absl::StartsWith(target, "_operator.")) target.remove_prefix(1);
  return std::string(absl::StripPrefix(target, "torch.ops."));
}

std::string WriteTarget(absl::string_view target) {
  if (absl::StartsWith(target, "operator.")) return absl::StrCat("_", target);
  return absl::StrCat(IsPythonFunction(target) ? "" : "torch.ops.", target);
}

bool IsPythonFunction(absl::string_view target) {
  const absl::string_view module = target.substr(0, target.find('.'));
  return module == "operator" || module == "torch" || module == "math" ||
         module == "builtins";
}

absl::Status Damaged(absl::string_view cause) {
  return absl::DataLossError(
      absl::StrCat("the file is damaged (", cause, "); save it again"));
}

}  // namespace graft::pt2
