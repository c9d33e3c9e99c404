#include "graft/numeric_suite/pairing/dataflow.h"

#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/numeric_suite/pairing/operators.h"
#include "graft/numeric_suite/pairing/weights.h"
#include "graft/ops/quantization.h"

namespace graft::pairing {

Dataflow::Dataflow(const Graph& graph, const PatternTable& patterns)
    : graph_(&graph),
      patterns_(&patterns),
      effects_(graph),
      data_(graph.value_id_limit()),
      returned_(graph.value_id_limit()),
      weighted_(graph.value_id_limit()),
      readers_(graph.value_id_limit()),
      weights_(graph.node_id_limit()) {
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kOutput) {
      for (const Value* value : InputsOf(*node)) returned_[value->id()] = true;
      continue;
    }
    const bool is_state = node->kind() == NodeKind::kGetAttr &&
                          node->result()->type().is_tensor() &&
                          effects_.IsWritten(*node->result());
    weights_[node->id()] = WeightsOf(*node, patterns);
    if (node->kind() != NodeKind::kPlaceholder && !is_state &&
        weights(*node).empty() && InputsOf(*node).empty()) {
      continue;
    }
    for (const Value* result : node->results()) {
      data_[result->id()] = MayHoldTensors(*result);
      weighted_[result->id()] = !weights(*node).empty() ||
                                !node->blocks().empty() ||
                                FollowsWeights(*node);
    }
    // A list or a blank tensor holds data once some is written into it.
    for (const Value* written : EffectsOf(*node).writes) {
      if (IsData(*written)) continue;
      for (const Value* alias : effects_.Aliases(*written)) {
        data_[alias->id()] = MayHoldTensors(*alias);
      }
    }
    if (node->kind() == NodeKind::kPlaceholder ||
        node->kind() == NodeKind::kGetAttr || IsConversion(*node) ||
        ChoosesRange(*node) ||
        absl::c_none_of(node->results(), [](const Value* result) {
          return MayHoldTensors(*result);
        })) {
      continue;
    }
    calls_.push_back(node);
    for (const std::string& layer : node->layers()) {
      by_layer_[layer].push_back(node);
    }
    for (const Value* input : InputsOf(*node)) {
      Nodes& readers = readers_[input->id()];
      if (readers.empty() || readers.back() != node) readers.push_back(node);
    }
  }
}

const Value* Dataflow::Origin(const Value* value) {
  while (IsConversion(*value->node())) value = value->node()->arg(0).value();
  return value;
}

std::vector<const Value*> Dataflow::InputsOf(const Node& call) const {
  std::vector<Value*> reads = CapturedValues(call);
  reads.insert(reads.begin(), call.operands().begin(), call.operands().end());
  std::vector<const Value*> inputs;
  for (const Value* value : reads) {
    if (IsData(*value)) inputs.push_back(Origin(value));
  }
  return inputs;
}

absl::Span<const Node* const> Dataflow::ReadersOf(const Value& origin) const {
  return readers_[origin.id()];
}

const Node* Dataflow::SoleReader(const Node& call) const {
  const Node* sole = nullptr;
  for (const Value* result : call.results()) {
    if (returned_[result->id()]) return nullptr;
    for (const Node* reader : ReadersOf(*result)) {
      if (sole != nullptr && sole != reader) return nullptr;
      sole = reader;
    }
  }
  return sole;
}

bool Dataflow::FollowsWeights(const Node& node) const {
  return absl::c_any_of(node.operands(), [&](const Value* operand) {
    return weighted_[operand->id()];
  });
}

absl::Span<const Node* const> Dataflow::CallsOfLayer(
    absl::string_view layer) const {
  const auto found = by_layer_.find(layer);
  if (found == by_layer_.end()) return {};
  return found->second;
}

}  // namespace graft::pairing
