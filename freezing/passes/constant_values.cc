#include "graft/freezing/passes/constant_values.h"

#include <cstddef>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graft/model/constants.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

constexpr size_t kMostNodes = 64;

// The nodes that lead to `value`, in order. Empty unless it is constant.
std::vector<const Node*> MakersOf(const Value& value, const Effects& effects) {
  std::vector<const Node*> nodes = {value.node()};
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    if (node.results().size() != 1 || nodes.size() > kMostNodes) return {};
    if (effects.IsConstant(*node.result())) continue;
    if (node.kind() != NodeKind::kCallFunction || !node.blocks().empty() ||
        node.Has(Trait::kAmbient) || !effects.IsPure(node) ||
        effects.IsWritten(*node.result())) {
      return {};
    }
    for (const Value* operand : node.operands()) {
      if (!absl::c_linear_search(nodes, operand->node())) {
        nodes.push_back(operand->node());
      }
    }
  }
  absl::c_sort(nodes,
               [](const Node* a, const Node* b) { return a->IsBefore(*b); });
  return nodes;
}

}  // namespace

std::optional<at::Tensor> ComputedConstant(const Argument& argument,
                                           const Effects& effects,
                                           const Source* source) {
  if (argument.value() == nullptr) return std::nullopt;
  absl::flat_hash_map<const Value*, c10::IValue> values;
  for (const Node* node : MakersOf(*argument.value(), effects)) {
    if (const c10::IValue* held = AttributeValue(*node->result())) {
      values[node->result()] = *held;
      continue;
    }
    Stack operands;
    for (const Value* operand : node->operands()) {
      operands.push_back(values[operand]);
    }
    const absl::StatusOr<NodeCall> call = NodeCall::Prepare(*node, source);
    Stack results;
    if (!call.ok() || !call->Run(operands, results).ok()) return std::nullopt;
    values[node->result()] = results[0];
  }
  const c10::IValue& result = values[argument.value()];
  if (!result.isTensor() || !result.toTensor().defined()) return std::nullopt;
  return result.toTensor().detach();
}

}  // namespace graft
