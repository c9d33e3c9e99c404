#include "graft/model/patterns/libtorch_weight_evaluator.h"

#include <ATen/core/Tensor.h>

#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graft/ir/status.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/kernel_check.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

absl::StatusOr<c10::IValue> RunCalls(absl::Span<Node* const> calls,
                                     const Value& wanted, bool widen) {
  absl::flat_hash_map<const Value*, c10::IValue> contents;
  for (const Node* node : calls) {
    Stack operands;
    for (const Value* operand : node->operands()) {
      const c10::IValue* weight = AttributeValue(*operand);
      c10::IValue& content =
          operands.emplace_back(weight ? *weight : contents.at(operand));
      if (widen && content.isTensor() &&
          content.toTensor().is_floating_point()) {
        content = content.toTensor().to(at::kDouble);
      }
    }
    ABSL_ASSIGN_OR_RETURN(const NodeCall call,
                          NodeCall::Prepare(*node, nullptr));
    Stack results;
    ABSL_RETURN_IF_ERROR(call.Run(operands, results));
    for (const Value* result : node->results()) {
      contents[result] = std::move(results[result->index()]);
    }
  }
  return contents.at(&wanted);
}

// A cast may be there for its rounding, and only ATen is known to take float64.
bool MayWiden(const Node* call) {
  return call->target().starts_with("aten.") && call->op() != "aten.type_as" &&
         absl::c_none_of(call->args(), [](const Argument& argument) {
           return argument.get_if<DType>() != nullptr;
         });
}

}  // namespace

std::optional<WeightEvaluator::Range> LibTorchWeightEvaluator::RangeOf(
    const Value& weight) const {
  const c10::IValue* content = AttributeValue(weight);
  if (content == nullptr || !content->isTensor()) return std::nullopt;
  std::optional<Range> range;
  // An empty, complex or sparse tensor has no range, and throws.
  CatchExceptions([&] {
    const at::Tensor tensor = content->toTensor().detach();
    range = {tensor.min().item<double>(), tensor.max().item<double>()};
    return absl::OkStatus();
  }).IgnoreError();
  return range;
}

bool LibTorchWeightEvaluator::CanFold(const Node& call) const {
  const bool broadcasts = call.op() == "aten.expand" ||
                          call.op() == "aten.expand_as" ||
                          call.op() == "aten.broadcast_to";
  return !broadcasts && !IsUnderAutocast(call) && CheckKernel(call).ok() &&
         absl::c_none_of(call.results(),
                         [](const Value* result) {
                           return result->type().kind == Type::Kind::kList;
                         }) &&
         NodeCall::Prepare(call, nullptr).ok();
}

absl::StatusOr<WeightEvaluator::Folded> LibTorchWeightEvaluator::Fold(
    absl::Span<Node* const> calls, const Value& wanted) const {
  Folded folded;
  ABSL_RETURN_IF_ERROR(CatchExceptions([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const c10::IValue content,
                          RunCalls(calls, wanted, /*widen=*/false));
    if (!content.isTensor()) {
      const std::optional<Argument> literal = ToLiteral(content);
      if (!literal) return absl::InvalidArgumentError("it gives no tensor");
      folded.literal = *literal;
      return absl::OkStatus();
    }
    at::Tensor tensor = content.toTensor().detach();
    if (calls.size() > 1 && tensor.is_floating_point() &&
        absl::c_all_of(calls, MayWiden)) {
      const auto wide = RunCalls(calls, wanted, /*widen=*/true);
      if (wide.ok() && wide->toTensor().sizes() == tensor.sizes()) {
        tensor = wide->toTensor().detach().to(tensor.scalar_type());
      }
    }
    folded.tensor = MakePayload(tensor.clone(at::MemoryFormat::Contiguous));
    return absl::OkStatus();
  }));
  return folded;
}

}  // namespace graft
