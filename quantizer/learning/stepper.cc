#include "graft/quantizer/learning/stepper.h"

#include <cstddef>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/ops/quantization.h"

namespace graft::learning {

// One stretch of one call.
class Stepper::Pass {
 public:
  Pass(Stepper& stepper, Frame& frame, const Options& options)
      : stepper_(stepper), frame_(frame), options_(options) {}

  absl::Status Step(const Node& node) {
    if (!stepper_.calls_[node.id()] || stepper_.constant_nodes_.contains(&node))
      return absl::OkStatus();
    return Call(node, frame_);
  }

 private:
  absl::StatusOr<c10::IValue> Read(const Value& value) {
    const Node& node = *value.node();
    Frame& home =
        stepper_.constant_nodes_.contains(&node) ? stepper_.constants_ : frame_;
    if (home.contains(&value)) return home[&value];
    if (node.kind() != NodeKind::kGetAttr) {
      ABSL_RETURN_IF_ERROR(Call(node, home));
      return home[&value];
    }
    c10::IValue held = *AttributeValue(value);
    if (held.isTensor() && held.toTensor().defined()) {
      held = held.toTensor().detach();
    }
    return home[&value] = &home == &frame_ ? DeepCopy({held})[0] : held;
  }

  absl::StatusOr<Stack> Operands(const Node& node) {
    static const auto* const kNone = new Substitutes();
    const Substitutes& substitutes =
        options_.substitutes != nullptr ? *options_.substitutes : *kNone;
    Stack operands;
    for (const Value* operand : node.operands()) {
      const auto substitute = substitutes.find({&node, operand});
      if (substitute != substitutes.end()) {
        operands.emplace_back(substitute->second);
      } else {
        ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), Read(*operand));
      }
    }
    return operands;
  }

  absl::Status RunBlock(const Block& block, Stack& stack) {
    const std::vector<Value*> parameters = block.parameters();
    for (size_t i = 0; i < parameters.size(); ++i) {
      frame_[parameters[i]] = std::move(stack.at(i));
    }
    for (const Node* node : block) ABSL_RETURN_IF_ERROR(Step(*node));
    ABSL_ASSIGN_OR_RETURN(const Stack operands, Operands(*block.output()));
    ABSL_ASSIGN_OR_RETURN(stack, EvaluateResults(*block.output(), operands));
    return absl::OkStatus();
  }

  absl::Status Call(const Node& node, Frame& home) {
    ABSL_ASSIGN_OR_RETURN(const Stack operands, Operands(node));
    const NodeCall& call = *stepper_.calls_[node.id()];
    const auto run_block = [this](const Block& block, Stack& stack) {
      return RunBlock(block, stack);
    };
    Stack results;
    ABSL_RETURN_IF_ERROR(
        options_.gradients && !IsQuantizationCall(node)
            ? call.RunWithGradients(operands, results, run_block)
            : call.Run(operands, results, run_block));
    if (options_.gradients) PassGradientThrough(node, operands, results);
    if (options_.watcher != nullptr) {
      ABSL_RETURN_IF_ERROR(
          options_.watcher->After(node, absl::MakeSpan(results)));
    }
    for (const Value* result : node.results()) {
      home[result] = std::move(results[result->index()]);
    }
    return absl::OkStatus();
  }

  // A rounded tensor becomes the unrounded one plus a constant.
  void PassGradientThrough(const Node& node, const Stack& operands,
                           Stack& results) {
    if (IsQuantize(node) && operands[0].toTensor().requires_grad()) {
      unrounded_[node.result()] = operands[0].toTensor();
    }
    if (!IsDequantize(node)) return;
    const auto source = unrounded_.find(node.operands()[0]);
    if (source == unrounded_.end()) return;
    const at::Tensor& exact = source->second;
    results[0] = exact.add(results[0].toTensor().sub_(exact.detach()));
  }

  Stepper& stepper_;
  Frame& frame_;
  const Options& options_;
  absl::flat_hash_map<const Value*, at::Tensor> unrounded_;
};

Stepper::Stepper(const Model& model)
    : model_(model),
      effects_(model.graph()),
      calls_(graph().node_id_limit()),
      last_readers_(graph().value_id_limit()),
      dead_(graph().node_id_limit()) {
  const auto is_written = [&](const Value* value) {
    return effects_.IsWritten(*value);
  };
  const auto is_constant = [&](const Value* value) {
    return constant_nodes_.contains(value->node());
  };
  for (const Node* node : graph().AllNodes()) {
    for (const Value* result : node->results()) {
      const Node* last = AncestorIn(graph().body(), *node);
      for (const Use& use : result->uses()) {
        const Node* reader = AncestorIn(graph().body(), *use.user);
        if (last->IsBefore(*reader)) last = reader;
      }
      last_readers_[result->id()] = last;
      dead_[last->id()].push_back(result);
    }
    const bool from_constants =
        node->kind() == NodeKind::kCallFunction && node->blocks().empty() &&
        !node->operands().empty() && effects_.IsPure(*node) &&
        absl::c_all_of(node->operands(), is_constant);
    if ((node->kind() == NodeKind::kGetAttr || from_constants) &&
        absl::c_none_of(node->results(), is_written)) {
      constant_nodes_.insert(node);
    }
  }
}

absl::StatusOr<Stepper> Stepper::Create(const Model& model) {
  Stepper stepper(model);
  for (const Node* node : model.graph().AllNodes()) {
    if (node->kind() == NodeKind::kPlaceholder ||
        node->kind() == NodeKind::kGetAttr ||
        node->kind() == NodeKind::kOutput) {
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(stepper.calls_[node->id()],
                          NodeCall::Prepare(*node, model.source()));
  }
  return stepper;
}

absl::StatusOr<Frame> Stepper::Start(Values inputs) const {
  ABSL_ASSIGN_OR_RETURN(inputs,
                        CheckInputs(model_, graph(), std::move(inputs)));
  Frame frame;
  for (const Value* input : graph().inputs()) {
    c10::IValue& value = inputs[frame.size()];
    if (value.isTensor() && value.toTensor().defined()) {
      value = value.toTensor().detach();
    }
    frame[input] = std::move(value);
  }
  return frame;
}

Frame Stepper::Fork(const Frame& frame) const {
  Frame fork = frame;
  for (auto& [value, held] : fork) {
    if (effects_.IsWritten(*value)) held = DeepCopy({held})[0];
  }
  return fork;
}

absl::Status Stepper::Run(const Node* first, const Node* end, Frame& frame,
                          const Options& options) {
  Pass pass(*this, frame, options);
  for (const Node* node = first; node != end; node = node->next()) {
    ABSL_RETURN_IF_ERROR(pass.Step(*node));
    for (const Value* value : dead_[node->id()]) frame.erase(value);
  }
  return absl::OkStatus();
}

}  // namespace graft::learning
