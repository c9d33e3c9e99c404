#include "graft/model/pt2/value_reader.h"

#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/io/file_limits.h"
#include "graft/model/pt2/literals.h"

namespace graft::pt2 {
namespace {

using Kind = Type::Kind;

std::optional<Kind> ScalarKind(absl::string_view tag) {
  if (tag == "as_sym_int") return Kind::kInt;
  if (tag == "as_sym_float") return Kind::kFloat;
  if (tag == "as_sym_bool") return Kind::kBool;
  return std::nullopt;
}

// The name in a SymIntArgument or its like, which may be a literal instead.
const std::string* ScalarName(const Json& scalar) {
  const Union choice(scalar);
  return choice.tag == "as_name" ? &Text(choice.value) : nullptr;
}

const std::string& TensorName(const Json& tensor) {
  return Text(Field(tensor, "name"));
}

}  // namespace

const Json* ValueReader::Meta(const std::string& name) const {
  return OptionalField(Field(graph_, "tensor_values"), name);
}

Dim ValueReader::ReadDim(const Json& sym_int) {
  const Union size(sym_int);
  if (size.tag == "as_int") {
    return Integer(size.value) < 0 ? Dim() : Dim::Static(Integer(size.value));
  }
  const auto [dim, first] =
      dims_.try_emplace(Text(Field(size.value, "expr_str")));
  if (!first) return dim->second;
  if (std::optional<Expression> expression = Expression::Parse(dim->first)) {
    dim->second = Dim::Symbolic(expression->ToInfix());
    remainder_.sizes.try_emplace(
        dim->second.expression,
        Remainder::Symbolic{*std::move(expression), size.value});
  }
  return dim->second;
}

absl::StatusOr<Type> ValueReader::TensorType(const std::string& name) {
  const Json* meta = Meta(name);
  if (meta == nullptr) return Type::Tensor();
  ABSL_ASSIGN_OR_RETURN(const ElementType* element,
                        ReadElementType(Field(*meta, "dtype")));
  Type type = Type::Tensor(ToDType(element->scalar_type));
  const Json::array_t& sizes = Items(Field(*meta, "sizes"));
  if (std::ssize(sizes) > kMaxTensorRank) {
    return absl::ResourceExhaustedError(
        absl::StrCat(Quoted(name), " has more dimensions than the limit of ",
                     kMaxTensorRank));
  }
  std::vector<Dim>& shape = type.shape.emplace();
  for (const Json& size : sizes) shape.push_back(ReadDim(size));
  return type;
}

void ValueReader::ForgetGuesses(Definition& definition) const {
  const Json* parts = OptionalField(guessed_, definition.name);
  if (parts == nullptr) return;
  Type& type = definition.type;
  for (const Json& part : Items(*parts)) {
    if (!part.is_string()) {
      const int64_t dimension = Integer(part);
      if (dimension < 0 || dimension >= type.rank().value_or(0)) continue;
      (*type.shape)[dimension] = Dim();
    } else if (Text(part) == "dtype") {
      type.dtype.reset();
    } else if (Text(part) == "rank") {
      type.shape.reset();
    } else {
      type = Type();
    }
  }
}

absl::StatusOr<std::vector<ValueReader::Definition>> ValueReader::Definitions(
    const Json& argument) {
  const Union output(argument);
  std::vector<Definition> definitions;
  if (output.tag == "as_tensor") {
    definitions.push_back({TensorName(output.value), Type::Tensor()});
  } else if (output.tag == "as_tensors") {
    for (const Json& tensor : Items(output.value)) {
      definitions.push_back({TensorName(tensor), Type::Tensor()});
    }
  } else if (output.tag == "as_none") {
    definitions.push_back({"", Type::Of(Kind::kNone)});
  } else if (const std::optional<Kind> kind = ScalarKind(output.tag)) {
    const std::string* name = ScalarName(output.value);
    definitions.push_back({name == nullptr ? "" : *name, Type::Of(*kind)});
  } else {
    return absl::UnimplementedError(absl::StrCat(
        "graft does not support a value of kind ", Quoted(output.tag)));
  }
  for (Definition& definition : definitions) {
    if (definition.type.is_tensor()) {
      ABSL_ASSIGN_OR_RETURN(definition.type, TensorType(definition.name));
    }
    ForgetGuesses(definition);
  }
  return definitions;
}

absl::StatusOr<ValueReader::Definition> ValueReader::OnlyDefinition(
    const Json& argument) {
  // A loop may carry a number, which is then an input without a name.
  const std::string& tag = Union(argument).tag;
  if (tag == "as_int" || tag == "as_float" || tag == "as_bool" ||
      tag == "as_string") {
    return Definition();
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Definition> definitions,
                        Definitions(argument));
  if (definitions.size() != 1) return Damaged("an input is a list");
  return std::move(definitions.front());
}

absl::Status ValueReader::Bind(const std::string& name,
                               const Argument& meaning) {
  if (name.empty() || meanings_.try_emplace(name, meaning).second) {
    return absl::OkStatus();
  }
  return Damaged(absl::StrCat("two values are named ", Quoted(name)));
}

absl::Status ValueReader::Define(const std::string& name, Value* value) {
  for (const absl::string_view table :
       {"sym_int_values", "sym_float_values", "sym_bool_values"}) {
    const Json* scalars = OptionalField(graph_, table);
    const Json* scalar = scalars ? OptionalField(*scalars, name) : nullptr;
    const Json* spelling = scalar ? OptionalField(*scalar, "as_expr") : nullptr;
    if (spelling == nullptr) continue;
    if (std::optional<Expression> expression =
            Expression::Parse(Text(Field(*spelling, "expr_str")))) {
      remainder_.scalars[value->name()] = {value->node()->target(),
                                           {*std::move(expression), *spelling}};
    }
  }
  return Bind(name, value);
}

absl::StatusOr<Argument> ValueReader::Lookup(const std::string& name) const {
  const auto found = meanings_.find(name);
  if (found != meanings_.end()) return found->second;
  return Damaged(absl::StrCat(Quoted(name), " is read before it is defined"));
}

absl::StatusOr<Argument> ValueReader::Read(const Json& argument) const {
  const Union input(argument);
  const auto scalar_or_optional = [this](const Json& json) {
    const Union choice(json);
    if (choice.tag == "as_name") return Lookup(Text(choice.value));
    if (choice.tag == "as_tensor") return Lookup(TensorName(choice.value));
    return ReadLiteral(choice);
  };
  if (input.tag == "as_tensor") return Lookup(TensorName(input.value));
  if (ScalarKind(input.tag) || input.tag == "as_optional_tensor") {
    return scalar_or_optional(input.value);
  }
  if (input.tag != "as_tensors" && input.tag != "as_nested_tensors" &&
      input.tag != "as_optional_tensors" &&
      !absl::StartsWith(input.tag, "as_sym_")) {
    return ReadLiteral(input);
  }
  Argument::List list;
  for (const Json& item : Items(input.value)) {
    ABSL_ASSIGN_OR_RETURN(list.emplace_back(),
                          input.tag == "as_tensors" ? Lookup(TensorName(item))
                          : input.tag == "as_nested_tensors"
                              ? Read(Tagged("as_tensors", item))
                              : scalar_or_optional(item));
  }
  return Argument(std::move(list));
}

}  // namespace graft::pt2
