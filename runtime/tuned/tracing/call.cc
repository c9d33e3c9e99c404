#include "graft/runtime/tuned/tracing/call.h"

#include <ATen/core/jit_type.h>

#include <optional>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/model/constants.h"
#include "graft/ops/attention.h"
#include "graft/ops/batch_norm.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {

Call::Call(const Node& node, absl::Span<const c10::IValue> operands,
           Storages& storages)
    : node_(node),
      name_(absl::StripPrefix(FunctionalName(node.op()), "aten.")),
      operands_(operands),
      storages_(storages) {}

c10::IValue Call::Evaluate(const Argument& argument) const {
  if (const Value* value = argument.value()) {
    const absl::Span<Value* const> values = node_.operands();
    return operands_[absl::c_find(values, value) - values.begin()];
  }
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

bool Call::Flag(const Argument& argument) const {
  return Number(argument, "flag").value_or(0) != 0;
}

absl::StatusOr<Operand> Call::Floats(const c10::IValue& value) const {
  if (!value.isTensor() || value.toTensor().scalar_type() != at::kFloat) {
    return Decline("an operand is not a float32 tensor");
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
  if (value.toTensor().scalar_type() != at::kFloat) {
    return Decline(absl::StrCat("its ", name, " is not float32"));
  }
  return value.toTensor();
}

absl::StatusOr<double> Call::Number(const Argument& argument,
                                    absl::string_view name) const {
  const c10::IValue value = Evaluate(argument);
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
  return Decline(absl::StrCat("its ", name, " is not a constant number"));
}

absl::StatusOr<Dims> Call::Ints(absl::string_view name, int64_t length,
                                const Dims& absent) const {
  const c10::IValue value = arg(name);
  Dims ints;
  if (value.isInt()) ints.push_back(value.toInt());
  if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      if (!element.isInt()) return Decline("an argument is not an integer");
      ints.push_back(element.toInt());
    }
  }
  if (ints.empty()) ints = absent;
  if (ints.size() == 1) ints.resize(length, int64_t{ints.front()});
  if (std::ssize(ints) != length) {
    return Decline(absl::StrCat("its ", name, " is not ", length, " integers"));
  }
  return ints;
}

bool Call::IsReplayable() const {
  if (node_.Has(Trait::kDropout)) return !Flag(node_.arg("train"));
  if (const std::optional<Attention> attention = AsAttention(node_))
    return !Flag(attention->dropout);
  if (const std::optional<BatchNorm> norm = AsBatchNorm(node_)) {
    return !Flag(norm->training) ||
           (Evaluate(norm->mean).isNone() && Evaluate(norm->variance).isNone());
  }
  // Whether two inputs are one tensor is no part of a signature.
  if (node_.Has(Trait::kComparesIdentity)) {
    return arg(size_t{0}).isNone() || arg(1).isNone();
  }
  if (node_.op() == "aten.index") {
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
