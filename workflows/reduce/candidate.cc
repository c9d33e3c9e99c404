#include "graft/workflows/reduce/candidate.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"

namespace graft::reducing {
namespace {

constexpr char kCopy[] = "aten.clone.default";

// Effects would say that a write to one input may be to any other.
absl::flat_hash_set<std::string> WrittenInputs(const Graph& graph) {
  absl::flat_hash_set<const Value*> written;
  for (std::vector<Node*> nodes = graph.AllNodes(); !nodes.empty();
       nodes.pop_back()) {
    const Node& node = *nodes.back();
    const NodeEffects effects = EffectsOf(node);
    written.insert(effects.writes.begin(), effects.writes.end());
    if (std::ranges::any_of(node.results(), [&](const Value* result) {
          return written.contains(result);
        })) {
      written.insert(effects.aliases.begin(), effects.aliases.end());
    }
  }
  absl::flat_hash_set<std::string> names;
  for (const Value* input : graph.inputs()) {
    if (written.contains(input)) names.insert(input->name());
  }
  return names;
}

bool CopiesInput(const Node& node) {
  return node.target() == kCopy && node.operands().size() == 1 &&
         node.operands()[0]->node()->kind() == NodeKind::kPlaceholder;
}

absl::Status CopyFirst(Value* input, Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(
      Node * copy, graph.Insert(CallsOf(graph.body()).front(),
                                {.target = kCopy,
                                 .args = {input},
                                 .result_types = std::vector{input->type()}}));
  graph.ReplaceUsesIf(input, copy->result(),
                      [&](const Node& user) { return &user != copy; });
  return absl::OkStatus();
}

}  // namespace

Size Size::Of(const Model& model) {
  Size size = {.outputs = model.graph().outputs().size()};
  Values stored = model.sample_inputs().value_or(Values());
  for (const Node* node : model.graph().AllNodes()) {
    size.calls += IsCall(node) ? 1 : 0;
    size.own_calls += IsCall(node) && !CopiesInput(*node) ? 1 : 0;
    for (const Value* result : node->results()) {
      size.dynamic_values += result->type().static_sizes() ? 0 : 1;
      if (const c10::IValue* weight = AttributeValue(*result)) {
        stored.push_back(*weight);
      }
    }
  }
  for (const c10::IValue& value : stored) {
    size.elements += value.isTensor() ? value.toTensor().numel() : 1;
  }
  return size;
}

bool IsCall(const Node* node) {
  return node->kind() != NodeKind::kPlaceholder &&
         node->kind() != NodeKind::kGetAttr &&
         node->kind() != NodeKind::kOutput;
}

std::vector<Node*> CallsOf(const Block& block) {
  std::vector<Node*> calls;
  std::ranges::copy_if(block, std::back_inserter(calls), IsCall);
  return calls;
}

Model Draft(const Model& model) {
  Model draft(model.graph().Clone());
  draft.set_sample_inputs(model.sample_inputs());
  return draft;
}

Value* AddInput(Model& draft, absl::string_view name, Type type,
                c10::IValue sample) {
  Values samples = draft.sample_inputs().value_or(Values());
  samples.push_back(std::move(sample));
  draft.set_sample_inputs(std::move(samples));
  return draft.graph().AddParameter(draft.graph().body(), name,
                                    std::move(type));
}

absl::StatusOr<Model> Finish(Model draft, const Model& original) {
  Graph& graph = draft.graph();
  if (CallsOf(graph.body()).empty() || graph.outputs().empty()) {
    return absl::FailedPreconditionError("it would compute nothing");
  }
  for (Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kGetAttr && node->result()->uses().empty()) {
      graph.Erase(node);
    }
  }
  const auto written = WrittenInputs(graph);
  const auto always_written = WrittenInputs(original.graph());
  const std::vector<Value*> inputs = graph.inputs();
  Values samples;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->uses().empty()) {
      graph.Erase(inputs[i]->node());
      continue;
    }
    samples.push_back((*draft.sample_inputs())[i]);
    if (written.contains(inputs[i]->name()) &&
        !always_written.contains(inputs[i]->name())) {
      ABSL_RETURN_IF_ERROR(CopyFirst(inputs[i], graph));
    }
  }
  draft.set_sample_inputs(std::move(samples));
  return draft;
}

}  // namespace graft::reducing
