#include "graft/runtime/tuned/tracing/call.h"

#include <ATen/core/jit_type.h>

#include <optional>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/ops/attention.h"
#include "graft/ops/batch_norm.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {

Call::Call(const Node& node, absl::Span<const c10::IValue> operands,
           const MethodFacts& facts, Storages& storages, CallMemory& memory)
    : node_(node),
      operands_(operands),
      facts_(facts),
      storages_(storages),
      memory_(memory) {
  if (memory.name.empty()) {
    memory.name = absl::StripPrefix(FunctionalName(node.op()), "aten.");
  }
}

bool Call::AreConstant(absl::Span<const Argument* const> except) const {
  bool constant = true;
  for (const Argument& argument : node_.args()) {
    if (absl::c_linear_search(except, &argument)) continue;
    argument.ForEachValue(
        [&](const Value* value) { constant &= facts_.IsConstant(*value); });
  }
  return constant;
}

Operand Call::Precede(Operation operation, const Dims& sizes,
                      at::ScalarType dtype) const {
  Dataflow& dataflow = storages_.dataflow();
  Operand result = dataflow.AddComputed(dtype, sizes);
  operation.outputs = {result.array};
  operation.nodes = {&node_};
  dataflow.operations.push_back(std::move(operation));
  return result;
}

c10::IValue Call::Evaluate(const Argument& argument) const {
  if (argument.is_none()) return {};
  if (const Value* value = argument.value()) {
    const absl::Span<Value* const> values = node_.operands();
    return operands_[absl::c_find(values, value) - values.begin()];
  }
  if (const auto* integer = argument.get_if<int64_t>()) return *integer;
  if (const Argument::List* list = argument.list()) {
    c10::impl::GenericList elements(c10::AnyType::get());
    for (const Argument& element : *list) elements.push_back(Evaluate(element));
    return elements;
  }
  return ToIValue(argument).value_or(c10::IValue());
}

c10::IValue Call::arg(absl::string_view name) const {
  return Evaluate(node_.arg(name));
}

c10::IValue Call::arg(size_t index) const { return Evaluate(node_.arg(index)); }

Dims Call::SizesOf(const Argument& argument) const {
  const c10::IValue value = Evaluate(argument);
  if (!value.isTensor()) return {};
  const at::IntArrayRef sizes = value.toTensor().sizes();
  return {sizes.begin(), sizes.end()};
}

bool Call::Flag(const Argument& argument) const {
  return AsNumber(Evaluate(argument)).value_or(0) != 0;
}

absl::StatusOr<Operand> Call::Floats(const c10::IValue& value) const {
  if (!value.isTensor() || !IsFloat(value.toTensor().scalar_type())) {
    return Decline("an operand is not a tensor of 32- or 16-bit floats");
  }
  if (value.toTensor().numel() == 0) return Decline("an operand is empty");
  return storages_.OperandOf(value.toTensor());
}

absl::StatusOr<at::Tensor> Call::ConstantFloats(const Argument& argument,
                                                absl::string_view name) const {
  const c10::IValue value = Evaluate(argument);
  if (!value.isTensor() || !storages_.IsStatic(value.toTensor())) {
    return Decline(absl::StrCat("its ", name, " is not constant"));
  }
  if (!IsFloat(value.toTensor().scalar_type())) {
    return Decline(
        absl::StrCat("its ", name, " is not of 32- or 16-bit floats"));
  }
  return value.toTensor();
}

std::optional<double> Call::AsNumber(const c10::IValue& value) const {
  if (value.isDouble() || value.isInt() || value.isBool()) {
    return value.toScalar().toDouble();
  }
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (tensor.dim() == 0 && !tensor.is_complex() &&
        storages_.IsStatic(tensor)) {
      return tensor.item().toDouble();
    }
  }
  return std::nullopt;
}

absl::StatusOr<double> Call::Number(const Argument& argument,
                                    absl::string_view name) const {
  if (const std::optional<double> number = AsNumber(Evaluate(argument))) {
    return *number;
  }
  return Decline(absl::StrCat("its ", name, " is not a constant number"));
}

absl::StatusOr<int64_t> Call::Axis(absl::string_view name, int64_t rank) const {
  const c10::IValue axis = arg(name);
  if (!axis.isInt() || axis.toInt() < -rank || axis.toInt() >= rank) {
    return Decline("its operand has no such axis");
  }
  return (axis.toInt() + rank) % rank;
}

absl::StatusOr<Dims> Call::Ints(absl::string_view name) const {
  Dims ints;
  bool all_are = true;
  const auto add = [&](const c10::IValue& element) {
    all_are &= element.isInt();
    if (all_are) ints.push_back(element.toInt());
  };
  const Argument& argument = node_.arg(name);
  if (const Argument::List* list = argument.list()) {
    for (const Argument& element : *list) add(Evaluate(element));
  } else if (const c10::IValue value = Evaluate(argument); value.isInt()) {
    add(value);
  } else {
    absl::c_for_each(ElementsOf(value), add);
  }
  if (!all_are) return Decline("an argument is not an integer");
  return ints;
}

absl::StatusOr<Dims> Call::Ints(absl::string_view name, int64_t length,
                                const Dims& absent) const {
  ABSL_ASSIGN_OR_RETURN(Dims ints, Ints(name));
  if (ints.empty()) ints = absent;
  if (ints.size() == 1) ints.resize(length, int64_t{ints.front()});
  if (std::ssize(ints) != length) {
    return Decline(absl::StrCat("its ", name, " is not ", length, " integers"));
  }
  return ints;
}

bool Call::IsReplayable() const {
  if (node_.Has(Trait::kDropout)) return !Flag(node_.arg("train"));
  if (const std::optional<Attention> attention = AsAttention(node_)) {
    return !Flag(attention->dropout);
  }
  if (node_.Has(Trait::kRandom)) {
    // A recurrent layer drops out between its layers.
    return !Flag(node_.arg("train")) || !Flag(node_.arg("dropout"));
  }
  if (node_.Has(Trait::kKeepsStatistics)) {
    const std::optional<BatchNorm> norm = AsBatchNorm(node_);
    return !Flag(norm ? norm->training : node_.arg("use_input_stats")) ||
           (!has("running_mean") && !has("running_var"));
  }
  // Whether two inputs are one tensor is no part of a signature.
  if (node_.Has(Trait::kComparesIdentity)) {
    return arg(size_t{0}).isNone() || arg(1).isNone();
  }
  if (name() == "index" || name() == "index_put") {
    return absl::c_none_of(
        TensorsIn({arg("indices")}), [&](const at::Tensor& index) {
          // A mask, or a number that may be taken for a plain integer.
          return !storages_.IsStatic(index) &&
                 (index.element_size() == 1 || index.dim() == 0);
        });
  }
  return true;
}

}  // namespace graft::tuned
