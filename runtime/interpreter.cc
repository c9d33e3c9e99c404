#include "graft/runtime/interpreter.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/call.h"
#include "graft/model/constants.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

struct Step {
  std::optional<NodeCall> call;
  std::vector<const Value*> dead;  // After this node, so that memory is freed.
};

// The node of the value's own block during which it is read for the last time.
const Node& LastReader(const Value& value) {
  const Node* last = value.node();
  for (const Use& use : value.uses()) {
    const Node* reader = AncestorIn(*value.node()->parent(), *use.user);
    if (last->IsBefore(*reader)) last = reader;
  }
  return *last;
}

// One call.
class Frame {
 public:
  Frame(const Graph& graph, absl::Span<const Step> steps, Watcher* watcher)
      : steps_(steps), watcher_(watcher), values_(graph.value_id_limit()) {}

  absl::Status RunBlock(const Block& block, Stack& stack) {
    Stack arguments = std::move(stack);
    size_t next_argument = 0;
    Stack operands;
    for (const Node* node : block) {
      operands.clear();
      for (const Value* operand : node->operands())
        operands.push_back(values_[operand->id()]);
      if (node->kind() == NodeKind::kOutput) {
        ABSL_ASSIGN_OR_RETURN(stack, EvaluateResults(*node, operands));
      } else if (node->kind() == NodeKind::kPlaceholder) {
        if (next_argument == arguments.size()) {
          return absl::InvalidArgumentError(
              absl::StrCat("nothing is passed for %", node->result()->name()));
        }
        stack = {std::move(arguments[next_argument++])};
      } else if (node->kind() == NodeKind::kGetAttr) {
        stack = {*AttributeValue(*node->result())};
      } else {
        ABSL_RETURN_IF_ERROR(Call(*node, operands, stack));
      }
      ABSL_RETURN_IF_ERROR(Finish(*node, stack));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Call(const Node& node, const Stack& operands, Stack& results) {
    if (watcher_ != nullptr) {
      ABSL_RETURN_IF_ERROR(watcher_->Before(node, operands));
    }
    return steps_[node.id()].call->Run(
        operands, results, [this](const Block& block, Stack& stack) {
          return RunBlock(block, stack);
        });
  }

  absl::Status Finish(const Node& node, Stack& results) {
    if (watcher_ != nullptr && node.kind() != NodeKind::kOutput) {
      ABSL_RETURN_IF_ERROR(watcher_->After(node, absl::MakeSpan(results)));
    }
    for (const Value* result : node.results()) {
      values_[result->id()] = std::move(results[result->index()]);
    }
    for (const Value* value : steps_[node.id()].dead)
      values_[value->id()] = c10::IValue();
    return absl::OkStatus();
  }

  absl::Span<const Step> steps_;
  Watcher* watcher_;
  Stack values_;  // By value id.
};

}  // namespace

class Interpreter::Impl {
 public:
  const Model& model;
  const Graph& graph;
  std::vector<Step> steps;  // By node id.
};

absl::StatusOr<Interpreter> Interpreter::Create(const Model& model,
                                                absl::string_view method) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(method));
  ABSL_RETURN_IF_ERROR(Verify(*graph));
  std::vector<Step> steps(graph->node_id_limit());
  for (const Node* node : graph->AllNodes()) {
    for (const Value* result : node->results()) {
      steps[LastReader(*result).id()].dead.push_back(result);
    }
    if (node->kind() == NodeKind::kGetAttr) {
      if (AttributeValue(*node->result()) != nullptr) continue;
      return absl::FailedPreconditionError(
          absl::StrCat("the attribute '", node->target(), "' has no value"));
    }
    if (node->kind() == NodeKind::kPlaceholder ||
        node->kind() == NodeKind::kOutput)
      continue;
    ABSL_ASSIGN_OR_RETURN(steps[node->id()].call,
                          NodeCall::Prepare(*node, model.source()));
  }
  return Interpreter(std::make_unique<Impl>(model, *graph, std::move(steps)));
}

Interpreter::Interpreter(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Interpreter::Interpreter(Interpreter&& other) noexcept = default;
Interpreter& Interpreter::operator=(Interpreter&& other) noexcept = default;
Interpreter::~Interpreter() = default;

absl::StatusOr<Values> Interpreter::Run(Values inputs, Watcher* watcher) const {
  return CheckedCall(impl_->model, impl_->graph, std::move(inputs),
                     [&](Stack& stack) {
                       return Frame(impl_->graph, impl_->steps, watcher)
                           .RunBlock(impl_->graph.body(), stack);
                     });
}

}  // namespace graft
