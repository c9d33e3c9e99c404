#include "graft/runtime/node_call.h"

#include <ATen/Parallel.h>
#include <ATen/ScalarOps.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/kernel_check.h"
#include "graft/model/libtorch_operator.h"
#include "graft/runtime/builtin_kernels.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft {
namespace {

// The value of `argument`, whose operands are at the front of `operands`.
absl::StatusOr<c10::IValue> Evaluate(const Argument& argument,
                                     absl::Span<const c10::IValue>& operands) {
  if (argument.value() != nullptr) {
    const c10::IValue& operand = operands.front();
    operands.remove_prefix(1);
    return operand;
  }
  if (argument.list() == nullptr) return ToIValue(argument);
  Stack elements;
  for (const Argument& element : *argument.list()) {
    ABSL_ASSIGN_OR_RETURN(elements.emplace_back(), Evaluate(element, operands));
  }
  // A list of one kind says so, which TorchScript's operators rely on.
  const auto all = [&](bool (c10::IValue::*is)() const) {
    return !elements.empty() && std::ranges::all_of(elements, is);
  };
  c10::TypePtr type = c10::AnyType::get();
  if (all(&c10::IValue::isTensor)) type = c10::TensorType::get();
  if (all(&c10::IValue::isInt)) type = c10::IntType::get();
  if (all(&c10::IValue::isDouble)) type = c10::FloatType::get();
  if (all(&c10::IValue::isBool)) type = c10::BoolType::get();
  if (all(&c10::IValue::isString)) type = c10::StringType::get();
  c10::impl::GenericList list(type);
  for (c10::IValue& element : elements) list.push_back(std::move(element));
  return c10::IValue(list);
}

// The conversions that Python's bindings make, and a boxed call does not.
void Coerce(const c10::Type& type, c10::IValue& value) {
  if (const auto* optional = type.castRaw<c10::OptionalType>()) {
    if (!value.isNone()) Coerce(*optional->getElementType(), value);
  } else if (type.kind() == c10::TypeKind::TensorType) {
    // A wrapped number takes part in type promotion as a number does.
    if (value.isScalar() || value.isUnsigned())
      value = at::native::wrapped_scalar_tensor(value.toScalar());
    if (value.isNone()) value = at::Tensor();
  } else if (type.kind() == c10::TypeKind::FloatType) {
    if (value.isInt() || value.isBool()) value = value.toScalar().toDouble();
  } else if (type.kind() == c10::TypeKind::IntType) {
    if (value.isBool()) value = value.toScalar().toLong();
  } else if (const auto* list_type = type.castRaw<c10::ListType>()) {
    const c10::TypePtr& element_type = list_type->getElementType();
    if (!value.isList() || element_type->hasFreeVariables() ||
        *value.toList().elementType() == *element_type) {
      return;
    }
    c10::impl::GenericList list(element_type);
    for (c10::IValue element : value.toListRef()) {
      Coerce(*element_type, element);
      list.push_back(std::move(element));
    }
    value = list;
  }
}

// Python unpacks each returned list or tuple into the node's results, unless
// the node has a result that is one.
void Unpack(const Node& node, Stack& results) {
  const auto is_sequence = [](const c10::IValue& result) {
    return result.isList() || result.isTuple();
  };
  if (std::ranges::none_of(results, is_sequence)) return;
  if (node.results().size() == results.size() &&
      std::ranges::all_of(node.results(), [&](const Value* result) {
        const Type& type = result->type();
        return !is_sequence(results[result->index()]) ||
               (type.may_be_mutable() && !type.is_tensor());
      })) {
    return;
  }
  Stack unpacked;
  for (const c10::IValue& result : results) {
    c10::ArrayRef<c10::IValue> parts = result;
    if (result.isList()) parts = result.toListRef();
    if (result.isTuple()) parts = result.toTupleRef().elements();
    unpacked.insert(unpacked.end(), parts.begin(), parts.end());
  }
  results = std::move(unpacked);
}

absl::string_view RemedyForUnknown(absl::string_view target) {
  if (absl::StartsWith(target, "aten.")) {
    return "the model may come from a newer PyTorch than graft's LibTorch";
  }
  if (absl::StartsWith(target, "torch._functorch.")) {
    return "torch.vmap and its like run only in Python, so call "
           "run_decompositions() on the exported program, and save that";
  }
  if (absl::StartsWith(target, "torchao.") ||
      absl::StartsWith(target, "export.") ||
      absl::StartsWith(target, "prims.")) {
    return "it is written in Python, so call run_decompositions() on the "
           "exported program, and save that";
  }
  return "if it is a custom one, load its library first (--op-library)";
}

absl::Status NotImplemented(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction) {
    return absl::UnimplementedError(absl::StrCat(
        "'", node.target(), "' is not an operator call, so it cannot be run"));
  }
  return absl::UnimplementedError(
      absl::StrCat("unknown operator ", node.target(), "; ",
                   RemedyForUnknown(node.target())));
}

}  // namespace

struct NodeCall::Prepared {
  absl::Status Resolve(const Source* source) {
    if (source != nullptr) {
      ABSL_ASSIGN_OR_RETURN(kernel, source->KernelFor(*node));
      if (kernel) return absl::OkStatus();
    }
    if (node->kind() != NodeKind::kCallFunction) return NotImplemented(*node);
    ABSL_ASSIGN_OR_RETURN(kernel, BuiltinKernel(*node));
    if (kernel) return absl::OkStatus();

    ABSL_RETURN_IF_ERROR(CheckKernel(*node));
    std::optional<LibTorchOperator> op = FindLibTorchOperator(node->target());
    if (!op || !op->run) return NotImplemented(*node);
    if (node->schema() == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("the graph has no schema for ", node->target(),
                       "; build it with DispatcherSchemas()"));
    }
    schema = op->schema;
    kernel = [run = std::move(op->run)](Stack& stack, BlockRunner) {
      run(stack);
      return absl::OkStatus();
    };
    return absl::OkStatus();
  }

  absl::StatusOr<c10::IValue> EvaluateArgument(
      size_t index, absl::Span<const c10::IValue>& operands) const {
    ABSL_ASSIGN_OR_RETURN(c10::IValue value,
                          Evaluate(node->arg(index), operands));
    if (schema != nullptr && index < schema->arguments().size()) {
      Coerce(*schema->arguments()[index].type(), value);
    }
    return value;
  }

  // A list is made afresh for each call unless the callee is known to drop it.
  absl::Status EvaluateLiterals() {
    literals.resize(node->args().size());
    for (size_t i = 0; i < literals.size(); ++i) {
      const bool dropped = schema != nullptr &&
                           i < schema->arguments().size() &&
                           schema->arguments()[i].alias_info() == nullptr &&
                           !schema->arguments()[i].type()->hasFreeVariables();
      if (!node->arg(i).is_literal() ||
          (node->arg(i).list() != nullptr && !dropped)) {
        continue;
      }
      absl::Span<const c10::IValue> none;
      ABSL_ASSIGN_OR_RETURN(literals[i], EvaluateArgument(i, none));
    }
    return absl::OkStatus();
  }

  absl::Status Run(absl::Span<const c10::IValue> operands, Stack& stack,
                   BlockRunner run_block, bool gradients) const {
    stack.clear();
    for (size_t i = 0; i < literals.size(); ++i) {
      if (literals[i]) {
        stack.push_back(*literals[i]);
      } else {
        ABSL_ASSIGN_OR_RETURN(stack.emplace_back(),
                              EvaluateArgument(i, operands));
      }
    }
    if (schema != nullptr && schema->is_vararg()) {
      stack.emplace_back(static_cast<int64_t>(literals.size()));
    }
    const at::AutoGradMode mode(gradients);
    ABSL_RETURN_IF_ERROR(kernel(stack, run_block));
    if (node->results().empty()) stack.clear();
    if (schema != nullptr) Unpack(*node, stack);
    if (stack.size() == node->results().size()) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "it gave ", stack.size(), " results, but the graph expects ",
        node->results().size()));
  }

  const Node* node = nullptr;
  Kernel kernel;
  const c10::FunctionSchema* schema = nullptr;  // Null unless LibTorch runs it.
  std::vector<std::optional<c10::IValue>> literals;
};

NodeCall::NodeCall(std::shared_ptr<const Prepared> prepared)
    : prepared_(std::move(prepared)) {}

absl::StatusOr<NodeCall> NodeCall::Prepare(const Node& node,
                                           const Source* source) {
  auto prepared = std::make_shared<Prepared>();
  prepared->node = &node;
  const absl::Status status = CatchExceptions([&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(prepared->Resolve(source));
    return prepared->EvaluateLiterals();
  });
  if (!status.ok())
    return InContext(absl::StrCat("layer ", node.label()), status);
  return NodeCall(std::move(prepared));
}

absl::Status NodeCall::Run(absl::Span<const c10::IValue> operands,
                           Stack& results, BlockRunner run_block) const {
  return Run(operands, results, run_block, /*gradients=*/false);
}

absl::Status NodeCall::RunWithGradients(absl::Span<const c10::IValue> operands,
                                        Stack& results,
                                        BlockRunner run_block) const {
  return Run(operands, results, run_block, /*gradients=*/true);
}

absl::Status NodeCall::Run(absl::Span<const c10::IValue> operands,
                           Stack& results, BlockRunner run_block,
                           bool gradients) const {
  const kernels::FullTeam team(at::get_num_threads());
  const Node& node = *prepared_->node;
  absl::Status status = CatchExceptions(
      [&] { return prepared_->Run(operands, results, run_block, gradients); });
  // An error from a nested block names its own layer.
  if (status.ok() || absl::StartsWith(status.message(), "layer "))
    return status;
  return InContext(absl::StrCat("layer ", node.label(), " (", node.op(), ")"),
                   status);
}

absl::Status NodeCall::Run(absl::Span<const c10::IValue> operands,
                           Stack& results) const {
  return Run(operands, results, [](const Block&, Stack&) {
    return absl::FailedPreconditionError(
        "its nested blocks need an interpreter");
  });
}

absl::StatusOr<Stack> EvaluateResults(const Node& output,
                                      absl::Span<const c10::IValue> operands) {
  Stack results;
  for (const Argument& argument : output.args()) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), Evaluate(argument, operands));
  }
  return results;
}

}  // namespace graft
