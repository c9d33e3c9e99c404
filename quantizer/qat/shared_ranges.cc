#include "graft/quantizer/qat/shared_ranges.h"

#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/quant_patterns/fused_groups.h"

namespace graft::qat {
namespace {

bool HasOneRange(const std::optional<Coding>& coding) {
  return coding && coding->scale.AsNumber() &&
         coding->encoding.granularity == Encoding::Granularity::kTensor;
}

class Sharer {
 public:
  Sharer(Graph& graph, const PatternTable& patterns)
      : graph_(graph), patterns_(patterns), effects_(Effects::Tracking(graph)) {
    for (const FusedGroup& group : FindFusedGroups(graph, patterns)) {
      if (!Rearranges(*group.base) &&
          absl::c_any_of(group.base->operands(), [](const Value* operand) {
            return IsDequantize(*operand->node());
          })) {
        int8_results_.insert(group.last());
      }
    }
  }

  // Rounds the result of an int8 layer that only reaches `quantize`,
  // rearranged.
  absl::Status Backward(const Node& quantize) {
    std::optional<Coding> coding = AsQuantize(quantize);
    if (!HasOneRange(coding)) return absl::OkStatus();
    Value* value = coding->input.value();
    Node* reader = nullptr;
    while (value->sole_user() != nullptr && Rearranges(*value->node())) {
      reader = value->node();
      value = reader->arg(0).value();
    }
    if (reader == nullptr || value->sole_user() == nullptr ||
        !int8_results_.contains(value->node()) ||
        effects_.WriterAfter(*value, *value->node()) != nullptr) {
      return absl::OkStatus();
    }
    coding->input = value;
    Builder builder(reader);
    ABSL_ASSIGN_OR_RETURN(Value * rounded, InsertRoundTrip(builder, *coding));
    graph_.SetArgument(reader, 0, rounded);
    return absl::OkStatus();
  }

  // Rounds the result of a call that rearranges a rounded tensor.
  absl::Status Forward(Node& call) {
    if (!Rearranges(call)) return absl::OkStatus();
    std::optional<Coding> coding = AsDequantize(*call.arg(0).value()->node());
    Value* result = call.result();
    absl::flat_hash_set<const Node*> readers;
    for (const Use& use : result->uses()) {
      if (patterns_.RoleOf(*use.user)) readers.insert(use.user);
    }
    if (!HasOneRange(coding) || readers.empty() ||
        effects_.IsWritten(*result)) {
      return absl::OkStatus();
    }
    coding->input = result;
    Builder builder(call.next());
    ABSL_ASSIGN_OR_RETURN(Value * rounded, InsertRoundTrip(builder, *coding));
    graph_.ReplaceUsesIf(result, rounded, [&](const Node& user) {
      return readers.contains(&user);
    });
    return absl::OkStatus();
  }

 private:
  bool Rearranges(const Node& node) const {
    const std::optional<Role> role = patterns_.RoleOf(node);
    return role && role->kind == Role::Kind::kRearrangement &&
           node.results().size() == 1 && node.arg(0).value() != nullptr &&
           node.result()->type().dtype == node.arg(0).value()->type().dtype;
  }

  Graph& graph_;
  const PatternTable& patterns_;
  const Effects effects_;
  absl::flat_hash_set<const Node*> int8_results_;
};

}  // namespace

absl::StatusOr<Value*> InsertRoundTrip(Builder& builder, Coding coding) {
  ABSL_ASSIGN_OR_RETURN(const Node* quantize, InsertQuantize(builder, coding));
  coding.input = quantize->result();
  ABSL_ASSIGN_OR_RETURN(const Node* floats, InsertDequantize(builder, coding));
  return floats->result();
}

absl::Status ShareRanges(Graph& graph, const PatternTable& patterns) {
  Sharer sharer(graph, patterns);
  const std::vector<Node*> nodes = graph.AllNodes();
  for (const Node* node : nodes) ABSL_RETURN_IF_ERROR(sharer.Backward(*node));
  for (Node* node : nodes) ABSL_RETURN_IF_ERROR(sharer.Forward(*node));
  return absl::OkStatus();
}

}  // namespace graft::qat
