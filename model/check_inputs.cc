// CheckInputs(): says what is wrong with a call before any operator can.

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"

namespace graft {
namespace {

// The size that each symbolic dimension has taken, and from which input.
using SymbolSizes =
    absl::flat_hash_map<absl::string_view, std::pair<int64_t, const Value*>>;

absl::Status Mismatch(const Value& parameter, const c10::IValue& input,
                      absl::string_view remedy) {
  return absl::InvalidArgumentError(absl::StrCat(
      "input '", parameter.name(), "' must be ", parameter.type().ToString(),
      ", but is ", TypeOf(input).ToString(), "; ", remedy));
}

absl::Status CheckShape(const Value& parameter, const c10::IValue& input,
                        SymbolSizes& symbols) {
  const Type& type = parameter.type();
  const at::Tensor& tensor = input.toTensor();
  if (!type.shape) return absl::OkStatus();
  if (tensor.dim() != *type.rank()) {
    return Mismatch(
        parameter, input,
        tensor.dim() + 1 == *type.rank()
            ? "if the batch dimension is missing, add it with x[None]"
            : "pass a tensor of that rank");
  }
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const Dim& dim = (*type.shape)[axis];
    const int64_t size = tensor.size(axis);
    if (dim.is_static() && size != dim.size) {
      return Mismatch(
          parameter, input,
          absl::StrCat("pass that shape, or export the model with dimension ",
                       axis, " dynamic"));
    }
    if (dim.expression.empty()) continue;
    const auto [known, origin] =
        symbols.try_emplace(dim.expression, size, &parameter).first->second;
    if (known != size) {
      return Mismatch(parameter, input,
                      absl::StrCat("dimension ", axis, " must be ", known,
                                   ", as in input '", origin->name(), "'"));
    }
  }
  return absl::OkStatus();
}

// The shape comes first: no conversion mends a tensor of another shape.
absl::Status CheckTensor(const Value& parameter, const c10::IValue& input,
                         SymbolSizes& symbols) {
  if (!input.isTensor()) return Mismatch(parameter, input, "pass a tensor");
  ABSL_RETURN_IF_ERROR(CheckShape(parameter, input, symbols));
  const std::optional<DType> dtype = parameter.type().dtype;
  if (!dtype || input.toTensor().scalar_type() == ToScalarType(*dtype)) {
    return absl::OkStatus();
  }
  return Mismatch(
      parameter, input,
      absl::StrCat("convert it with .to(torch.",
                   c10::getDtypeNames(ToScalarType(*dtype)).first, ")"));
}

// Tensor files hold numbers as tensors of one element.
absl::Status CheckNumber(const Value& parameter, c10::IValue& input) {
  const Type::Kind kind = parameter.type().kind;
  c10::IValue number = input;
  if (input.isTensor() && input.toTensor().numel() == 1)
    number = input.toTensor().item();
  if (kind == Type::Kind::kFloat && number.isInt()) {
    number = static_cast<double>(number.toInt());
  }
  if (TypeOf(number).kind != kind)
    return Mismatch(parameter, input, "pass one of that type");
  input = std::move(number);
  return absl::OkStatus();
}

absl::Status CheckInput(const Value& parameter, c10::IValue& input,
                        SymbolSizes& symbols) {
  switch (parameter.type().kind) {
    case Type::Kind::kTensor:
      return CheckTensor(parameter, input, symbols);
    case Type::Kind::kInt:
    case Type::Kind::kFloat:
    case Type::Kind::kBool:
      return CheckNumber(parameter, input);
    default:
      return absl::OkStatus();
  }
}

absl::Status WrongCount(absl::Span<Value* const> parameters, size_t given) {
  std::vector<absl::string_view> names;
  for (const Value* parameter : parameters) names.push_back(parameter->name());
  return absl::InvalidArgumentError(
      absl::StrCat("the model takes ", names.size(),
                   names.size() == 1 ? " input (" : " inputs (",
                   absl::StrJoin(names, ", "), "), but was given ", given));
}

}  // namespace

absl::StatusOr<Values> CheckInputs(const Model& model, const Graph& graph,
                                   Values inputs) {
  return CatchExceptions([&]() -> absl::StatusOr<Values> {
    const std::vector<Value*> parameters = graph.inputs();
    const size_t given = inputs.size();
    if (given > parameters.size()) return WrongCount(parameters, given);
    for (size_t i = given; i < parameters.size(); ++i) {
      const Node& placeholder = *parameters[i]->node();
      if (placeholder.args().empty()) return WrongCount(parameters, given);
      ABSL_ASSIGN_OR_RETURN(inputs.emplace_back(),
                            ToIValue(placeholder.args().front()));
    }
    SymbolSizes symbols;
    for (size_t i = 0; i < parameters.size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckInput(*parameters[i], inputs[i], symbols));
    }
    if (model.source() != nullptr) {
      model.source()->ArrangeInputs(graph, inputs);
      ABSL_RETURN_IF_ERROR(model.source()->CheckInputs(graph, inputs));
    }
    return std::move(inputs);
  });
}

}  // namespace graft
