#include "graft/numeric_suite/pairing/shadow_plan.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/numeric_suite/pairing/dataflow.h"
#include "graft/numeric_suite/pairing/operators.h"
#include "graft/numeric_suite/pairing/steps.h"
#include "graft/ops/quantization.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {
namespace {

constexpr size_t kMaxCalls = 128;

// A view or a max pooling hands on the rounding of its input, which only does
// harm in the layer after it. That layer's shadow therefore starts before it.
bool OnlyRearranges(const Dataflow& flow, const Node& node) {
  const std::optional<Role> role = flow.patterns().RoleOf(node);
  return (IsView(node) || (role && role->kind == Role::Kind::kRearrangement)) &&
         flow.effects().WriterAfter(*node.result(), node) == nullptr;
}

bool HasBlocks(const Node* node) { return !node->blocks().empty(); }

}  // namespace

ShadowPlanner::ShadowPlanner(const Dataflow& reference, const Dataflow& other,
                             absl::Span<const Step> layers)
    : reference_(reference), other_(other) {
  const auto link = [&](absl::Span<Value* const> xs,
                        absl::Span<Value* const> ys) {
    for (size_t i = 0; i < std::min(xs.size(), ys.size()); ++i) {
      partners_[ys[i]] = xs[i];
    }
  };
  link(reference.graph().inputs(), other.graph().inputs());
  for (const Step& layer : layers) {
    link(layer.reference.back()->results(), layer.other.back()->results());
    if (layer.other.size() == 1 && OnlyRearranges(other, *layer.other[0])) {
      continue;
    }
    closed_.insert(layer.reference.begin(), layer.reference.end());
    closed_.insert(layer.other.begin(), layer.other.end());
  }
}

bool ShadowPlanner::IsOpen(const Node& node) const {
  return node.kind() == NodeKind::kCallFunction && !HasBlocks(&node) &&
         !closed_.contains(&node);
}

const Value* ShadowPlanner::Counterpart(const Value& value) const {
  const auto partner = partners_.find(Dataflow::Origin(&value));
  return partner == partners_.end() ? nullptr : partner->second;
}

std::vector<Tap> ShadowPlanner::FindInputs(Nodes& seen) const {
  std::vector<Tap> inputs;
  for (size_t next = 0; next < seen.size() && next < kMaxCalls; ++next) {
    const Node* node = seen[next];
    const size_t count = IsConversion(*node) ? 1 : node->operands().size();
    for (size_t i = 0; i < count; ++i) {
      const Value& operand = *node->operands()[i];
      const Node& producer = *operand.node();
      if (!other_.IsData(operand) || absl::c_linear_search(seen, &producer)) {
        continue;
      }
      const Value* counterpart = Counterpart(operand);
      // LibTorch's kernels round their results, not their inputs; as in
      // PyTorch, their shadows get the quantized tensor.
      const bool quantized_tensor =
          counterpart != nullptr &&
          absl::StartsWith(producer.op(), "aten.quantize_per_");
      if (IsOpen(producer) && !quantized_tensor) {
        seen.push_back(&producer);
      } else if (counterpart != nullptr) {
        inputs.push_back(
            {.node = node, .operand = i, .stands_for = counterpart});
      }
    }
  }
  return inputs;
}

std::vector<Tap> ShadowPlanner::Roundings(const Step& layer) const {
  Nodes seen = layer.other;
  FindInputs(seen);
  absl::c_sort(seen,
               [](const Node* a, const Node* b) { return a->IsBefore(*b); });
  std::vector<Tap> roundings;
  for (const Node* node : seen) {
    if (IsRounding(*node)) {
      roundings.push_back({.node = node, .operand = 0, .stands_for = nullptr});
    }
  }
  return roundings;
}

std::optional<ShadowPlan> ShadowPlanner::Plan(const Step& layer) const {
  if (absl::c_any_of(layer.reference, HasBlocks)) return std::nullopt;
  Nodes seen = layer.other;
  ShadowPlan plan = {.inputs = FindInputs(seen), .calls = layer.reference};
  for (size_t next = 0; next < plan.calls.size(); ++next) {
    if (next == kMaxCalls) return std::nullopt;
    const Node* node = plan.calls[next];
    if (EffectsOf(*node).random) return std::nullopt;
    for (size_t i = 0; i < node->operands().size(); ++i) {
      const Value* operand = node->operands()[i];
      const Node* producer = operand->node();
      if (absl::c_linear_search(plan.calls, producer) ||
          absl::c_any_of(plan.inputs, [&](const Tap& input) {
            return input.stands_for == operand;
          })) {
        continue;
      }
      const bool data = reference_.IsData(*operand);
      if (data && IsOpen(*producer) &&
          reference_.effects().WriterBetween(*operand, *producer, *node) ==
              nullptr) {
        plan.calls.push_back(producer);
      } else if (data && i == 0 && producer->kind() != NodeKind::kGetAttr) {
        // With the float model's own input, the error would not be local.
        return std::nullopt;
      } else {
        plan.captures.push_back(
            {.node = node, .operand = i, .stands_for = operand});
      }
    }
  }
  absl::c_sort(plan.calls,
               [](const Node* a, const Node* b) { return a->IsBefore(*b); });
  return plan;
}

}  // namespace graft::pairing
