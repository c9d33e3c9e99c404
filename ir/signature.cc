#include "graft/ir/signature.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/node.h"

namespace graft {
namespace {

// By c10's numbers, which schemas and TorchScript use for these literals.
constexpr auto kScalarTypes = std::to_array<DType>(
    {DType::kUInt8, DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64,
     DType::kFloat16, DType::kFloat32, DType::kFloat64, DType::kComplex32,
     DType::kComplex64, DType::kComplex128, DType::kBool, DType::kQInt8,
     DType::kQUInt8, DType::kQInt32, DType::kBFloat16});
constexpr auto kLayouts = std::to_array({"strided", "sparse_coo"});
constexpr auto kMemoryFormats =
    std::to_array({"contiguous_format", "preserve_format", "channels_last",
                   "channels_last_3d"});

struct ListType {
  absl::string_view element;
  int length = 0;  // Unless it is fixed.
};

std::optional<ListType> AsListType(absl::string_view type) {
  const size_t open = type.rfind('[');
  if (!absl::ConsumeSuffix(&type, "]") || open == absl::string_view::npos) {
    return std::nullopt;
  }
  ListType list = {.element = type.substr(0, open)};
  if (!absl::SimpleAtoi(type.substr(open + 1), &list.length)) list.length = 0;
  return list;
}

bool IsInt(absl::string_view type) { return type == "int" || type == "SymInt"; }
bool IsFloat(absl::string_view type) {
  return type == "float" || type == "SymFloat";
}
bool IsBool(absl::string_view type) {
  return type == "bool" || type == "SymBool";
}
bool IsNumber(absl::string_view type) {
  return IsInt(type) || IsFloat(type) || IsBool(type);
}

void CanonicalizeInt(absl::string_view type, int64_t number,
                     Argument& argument) {
  const auto within = [number](const auto& table) {
    return number >= 0 && number < std::ssize(table);
  };
  if (IsFloat(type)) {
    argument = static_cast<double>(number);
  } else if (IsBool(type) && (number == 0 || number == 1)) {
    argument = number == 1;
  } else if (type == "ScalarType" && within(kScalarTypes)) {
    argument = kScalarTypes[number];
  } else if (type == "Layout" && within(kLayouts)) {
    argument = Symbol{Symbol::Kind::kLayout, kLayouts[number]};
  } else if (type == "MemoryFormat" && within(kMemoryFormats)) {
    argument = Symbol{Symbol::Kind::kMemoryFormat, kMemoryFormats[number]};
  }
}

absl::Status Misfit(const Schema& schema, absl::string_view problem,
                    absl::string_view name) {
  return absl::InvalidArgumentError(
      absl::StrCat(schema.target, " ", problem, " '", name, "'"));
}

}  // namespace

void Canonicalize(absl::string_view type, Argument& argument) {
  if (argument.is_none() || argument.value() != nullptr) return;
  absl::ConsumeSuffix(&type, "?");
  if (std::optional<ListType> list = AsListType(type)) {
    if (argument.list() == nullptr && list->length > 0) {
      argument = Argument::List(list->length, argument);
    }
    if (argument.list() == nullptr || IsInt(list->element) ||
        absl::StartsWith(list->element, "Tensor")) {
      return;
    }
    Argument::List elements = *argument.list();
    for (Argument& element : elements) Canonicalize(list->element, element);
    argument = std::move(elements);
  } else if (std::optional<int64_t> number = argument.AsInt()) {
    CanonicalizeInt(type, *number, argument);
  } else if (type == "Device" && argument.get_if<std::string>() != nullptr) {
    argument = Symbol{Symbol::Kind::kDevice, *argument.get_if<std::string>()};
  }
}

absl::StatusOr<std::vector<Argument>> BindArguments(
    const Schema& schema, std::vector<Argument> args,
    std::vector<NamedArgument> kwargs) {
  const size_t positional = args.size();
  const size_t parameters = schema.parameters.size();
  if (positional > parameters && !schema.variadic) {
    return absl::InvalidArgumentError(
        absl::StrCat(schema.target, " takes at most ", parameters,
                     " arguments, but was given ", positional));
  }
  for (const NamedArgument& keyword : kwargs) {
    const std::optional<size_t> index = schema.IndexOf(keyword.name);
    if (!index) return Misfit(schema, "has no parameter", keyword.name);
    if (*index < positional ||
        std::ranges::count(kwargs, keyword.name, &NamedArgument::name) > 1) {
      return Misfit(schema, "was given two values for", keyword.name);
    }
  }
  args.reserve(parameters);
  for (size_t i = 0; i < parameters; ++i) {
    const Schema::Slot& parameter = schema.parameters[i];
    if (i >= positional) {
      auto keyword =
          std::ranges::find(kwargs, parameter.name, &NamedArgument::name);
      if (keyword != kwargs.end()) {
        args.push_back(std::move(keyword->argument));
      } else if (parameter.default_value) {
        args.push_back(*parameter.default_value);
      } else {
        return Misfit(schema, "needs the argument", parameter.name);
      }
    }
    Canonicalize(parameter.type, args[i]);
  }
  return args;
}

bool Fits(absl::string_view type, const Argument& argument) {
  const bool optional = absl::ConsumeSuffix(&type, "?");
  const std::optional<ListType> list = AsListType(type);
  if (const Value* value = argument.value()) {
    return !value->type().is_tensor() ||
           !(list || IsNumber(type) || type == "str");
  }
  if (argument.is_none() && optional) return true;
  if (list) {
    return argument.list() != nullptr &&
           std::ranges::all_of(*argument.list(), [&](const Argument& element) {
             return Fits(list->element, element);
           });
  }
  // Python passes a number for a tensor, and None for an undefined one.
  if (type == "Tensor" && argument.is_none()) return true;
  if (type == "Tensor" || type == "Scalar") {
    return argument.AsNumber() || argument.get_if<Complex>() != nullptr;
  }
  if (IsInt(type)) {
    // TorchScript's own operators declare dtypes and the like as integers.
    return argument.AsInt() || argument.AsBool() ||
           argument.get_if<DType>() != nullptr ||
           argument.get_if<Symbol>() != nullptr;
  }
  if (IsNumber(type)) return argument.AsNumber().has_value();
  if (type == "str") return argument.get_if<std::string>() != nullptr;
  return true;
}

Type ResultType(absl::string_view type) {
  using enum Type::Kind;
  if (type == "Tensor") return Type::Tensor();
  if (IsInt(type)) return Type::Of(kInt);
  if (IsFloat(type)) return Type::Of(kFloat);
  if (IsBool(type)) return Type::Of(kBool);
  if (type == "str") return Type::Of(kString);
  return Type::Of(AsListType(type) ? kList : kUnknown);
}

}  // namespace graft
