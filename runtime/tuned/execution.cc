#include "graft/runtime/tuned/execution.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/node_call.h"
#include "graft/runtime/tuned/operators/fallback.h"
#include "graft/runtime/tuned/tracing/node_facts.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

// One call of a method. It runs planned stretches where it can, and the nodes
// between them on LibTorch; their blocks come back here.
class Execution {
 public:
  Execution(const MethodFacts& facts, const CallContext& context)
      : facts_(facts),
        plans_(context.plans),
        recorder_(context.recorder),
        workspace_(context.workspace),
        state_(context.state),
        values_(facts.graph().value_id_limit()) {
    for (size_t i = 0; i < facts.variables().size(); ++i) {
      const Value& variable = *facts.variables()[i].value;
      values_[variable.id()] =
          state_ != nullptr ? (*state_)[i] : *AttributeValue(variable);
    }
  }

  absl::Status RunBlock(const Block& block, Stack& stack) {
    const Node* node = block.first();
    for (c10::IValue& parameter : stack) {
      if (node->kind() != NodeKind::kPlaceholder) break;
      values_[node->result()->id()] = std::move(parameter);
      node = node->next();
    }
    while (node != block.output()) {
      if (plans_ != nullptr && facts_.IsWorthPlanning(*node)) {
        ABSL_ASSIGN_OR_RETURN(node, RunStretch(*node));
        if (node == block.output()) break;
      }
      ABSL_RETURN_IF_ERROR(RunNode(*node));
      node = node->next();
    }
    ABSL_ASSIGN_OR_RETURN(const Stack operands, OperandsOf(*node));
    Release(facts_.DeadAfter(*node));
    ABSL_ASSIGN_OR_RETURN(stack, EvaluateResults(*node, operands));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Stack> OperandsOf(const Node& node) const {
    Stack operands;
    for (const Value* operand : node.operands()) {
      if (facts_.IsConstant(*operand)) {
        ABSL_ASSIGN_OR_RETURN(operands.emplace_back(),
                              facts_.Constant(*operand));
      } else {
        operands.push_back(values_[operand->id()]);
      }
    }
    return operands;
  }

  void Assign(absl::Span<const Value* const> values, Stack contents) {
    for (size_t i = 0; i < values.size(); ++i) {
      values_[values[i]->id()] = std::move(contents[i]);
    }
  }

  void Release(absl::Span<const Value* const> values) {
    for (const Value* value : values) {
      // In a loop, an attribute is read again.
      if (value->node()->kind() != NodeKind::kGetAttr)
        values_[value->id()] = c10::IValue();
    }
  }

  // Returns the first node that is left to run.
  absl::StatusOr<const Node*> RunStretch(const Node& start) {
    std::vector<at::Tensor> inputs;
    const std::shared_ptr<const Stretch> stretch = plans_->Get(
        start, [&](const Value& value) { return values_[value.id()]; },
        /*described=*/recorder_ != nullptr, inputs);
    const Node* end = stretch->boundary.end;
    if (end == &start) return end;
    Journal& journal = workspace_.journal;
    const Journal::Mark start_of_plan = journal.mark();
    const absl::Status status =
        stretch->failure.ok()
            ? InContext("the plan of its region failed", CatchExceptions([&] {
                          return RunPlan(stretch, inputs);
                        }))
            : InContext("its region could not be planned", stretch->failure);
    if (!status.ok()) journal.Undo(start_of_plan);
    if (state_ == nullptr) journal.Forget(start_of_plan);
    // With the plan's writes undone, LibTorch can start the stretch over. An
    // error that is the model's own then comes again, as the interpreter's.
    for (const Node* node = &start; !status.ok() && node != end;
         node = node->next()) {
      ABSL_RETURN_IF_ERROR(RunNode(*node, status.message()));
    }
    return end;
  }

  absl::Status RunPlan(const std::shared_ptr<const Stretch>& stretch,
                       absl::Span<const at::Tensor> inputs) {
    size_t first_step = 0;
    if (recorder_ != nullptr) {
      first_step = recorder_->Add({stretch, &stretch->program});
      recorder_->StartClock();
    }
    ABSL_ASSIGN_OR_RETURN(Stack results,
                          plans_->Run(*stretch, inputs, workspace_.arena,
                                      workspace_.journal, [&](size_t step) {
                                        if (recorder_ != nullptr)
                                          recorder_->Charge(first_step + step);
                                      }));
    Assign(stretch->boundary.outputs, std::move(results));
    Release(stretch->boundary.dead);
    return absl::OkStatus();
  }

  // `failure` is why the node's stretch runs without its plan, if it does.
  absl::Status RunNode(const Node& node, absl::string_view failure = "") {
    if (facts_.IsWork(node)) {
      ABSL_RETURN_IF_ERROR(Call(node, failure));
    }
    Release(facts_.DeadAfter(node));
    return absl::OkStatus();
  }

  absl::Status Call(const Node& node, absl::string_view failure) {
    ABSL_ASSIGN_OR_RETURN(const Stack operands, OperandsOf(node));
    if (state_ != nullptr && facts_.WritesOnlyElements())
      SaveWhatItWrites(node);
    Stack results;
    if (recorder_ != nullptr) recorder_->StartClock();
    ABSL_RETURN_IF_ERROR(facts_.call(node).Run(
        operands, results, [&](const Block& block, Stack& stack) {
          return RunBlock(block, stack);
        }));
    if (recorder_ != nullptr && node.blocks().empty() &&
        !node.Has(Trait::kViewOrQuery) &&
        absl::c_any_of(results, std::mem_fn(&c10::IValue::isTensor))) {
      recorder_->Charge(recorder_->Add(&node, [&] {
        return DescribeFallback(
            node, failure.empty() ? WhyNotPlanned(node) : std::string(failure));
      }));
    }
    Assign(node.results(), std::move(results));
    return absl::OkStatus();
  }

  void SaveWhatItWrites(const Node& node) {
    for (const Value* operand : facts_.WrittenBy(node)) {
      for (const at::Tensor& tensor : TensorsIn({values_[operand->id()]})) {
        if (IsPlain(tensor) &&
            absl::c_any_of(*state_, [&](const c10::IValue& variable) {
              return variable.isAliasOf(tensor);
            })) {
          workspace_.journal.Save(tensor);
        }
      }
    }
  }

  std::string WhyNotPlanned(const Node& node) const {
    if (plans_ == nullptr) return "tuned kernels are off";
    if (!facts_.MayTrace(node)) {
      return "it may have side effects, or shapes that depend on data";
    }
    if (!facts_.IsWorthPlanning(node)) {
      return "no convolution or matrix product follows it";
    }
    return IsInPlace(node)
               ? "it writes a view, or memory that another operand shares"
               : "with these operands it cannot be planned ahead";
  }

  const MethodFacts& facts_;
  PlanCache* plans_;
  Recorder* recorder_;
  Workspace& workspace_;
  const Values* state_;
  std::vector<c10::IValue> values_;
};

}  // namespace

absl::Status Execute(const MethodFacts& facts, const CallContext& context,
                     Stack& stack) {
  return Execution(facts, context).RunBlock(facts.graph().body(), stack);
}

}  // namespace graft::tuned
