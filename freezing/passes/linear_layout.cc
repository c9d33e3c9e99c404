// Other ways to lay out the weights of linear layers.

#include <ATen/ops/cat.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graft/freezing/passes/foldable_layer.h"
#include "graft/freezing/passes/rules.h"
#include "graft/ir/layers.h"
#include "graft/model/constants.h"

namespace graft {
namespace {

struct Linear {
  Node* node;
  FoldableLayer layer;
};

// True if the result is dense and new, whatever the strides of the operands.
bool IgnoresStrides(const Node& node) {
  const std::optional<WeightedLayer> layer = AsWeightedLayer(node);
  return (layer && layer->is_linear()) ||
         (node.schema() != nullptr && node.Has(Trait::kPointwise) &&
          !node.Has(Trait::kRandom) && !node.schema()->Writes() &&
          EffectsOf(node).aliases.empty());
}

bool MayJoin(const Linear& first, const Linear& next, const Effects& effects) {
  const at::Tensor& a = first.layer.weight();
  const at::Tensor& b = next.layer.weight();
  return first.node->parent() == next.node->parent() &&
         a.dtype() == b.dtype() && a.size(1) == b.size(1) &&
         effects.WriterBetween(*first.layer.input(), *first.node, *next.node) ==
             nullptr;
}

std::vector<std::vector<Linear>> GroupLinears(const Graph& graph) {
  const Effects effects(graph);
  std::vector<std::vector<Linear>> groups;
  absl::flat_hash_map<const Value*, std::vector<size_t>> by_input;
  for (Node* node : graph.AllNodes()) {
    if (node->target() != "aten.linear.default") continue;
    absl::StatusOr<FoldableLayer> layer = FoldableLayer::Of(*node, effects);
    if (!layer.ok() || layer->weight().dim() != 2) continue;
    Linear linear = {node, *std::move(layer)};
    std::vector<size_t>& candidates = by_input[linear.layer.input()];
    auto joined = std::ranges::find_if(candidates, [&](size_t group) {
      return MayJoin(groups[group].front(), linear, effects);
    });
    if (joined != candidates.end()) {
      groups[*joined].push_back(std::move(linear));
    } else {
      candidates.push_back(groups.size());
      groups.push_back({std::move(linear)});
    }
  }
  return groups;
}

absl::Status Concat(absl::Span<const Linear> group) {
  std::vector<const Node*> nodes;
  std::vector<at::Tensor> weights;
  std::vector<at::Tensor> biases;
  for (const auto& [node, layer] : group) {
    nodes.push_back(node);
    weights.push_back(layer.weight());
    biases.push_back(layer.bias().defined()
                         ? layer.bias()
                         : layer.weight().new_zeros({layer.channels()}));
  }
  Builder builder(group.front().node, MergedLayers(nodes));
  Value* weight =
      builder.Constant("concat_weight", MakePayload(at::cat(weights)));
  Value* bias = builder.Constant("concat_bias", MakePayload(at::cat(biases)));
  ABSL_ASSIGN_OR_RETURN(
      Value * merged,
      builder.Call("aten.linear.default",
                   {group.front().layer.input(), weight, bias}));

  int64_t start = 0;
  for (const auto& [node, layer] : group) {
    builder.set_position(node);
    builder.set_layers({node->layers().begin(), node->layers().end()});
    const int64_t end = start + layer.channels();
    ABSL_ASSIGN_OR_RETURN(Value * part, builder.Call("aten.slice.Tensor",
                                                     {merged, -1, start, end}));
    part->set_type(node->result()->type());
    // A slice is not contiguous, which `view` needs, and shares its memory.
    if (!std::ranges::all_of(node->result()->uses(), [](const Use& use) {
          return IgnoresStrides(*use.user);
        })) {
      ABSL_ASSIGN_OR_RETURN(
          part, builder.Call("aten.clone.default",
                             {part, Symbol{Symbol::Kind::kMemoryFormat,
                                           "contiguous_format"}}));
      part->set_type(node->result()->type());
    }
    builder.graph().ReplaceUses(node->result(), part);
    builder.graph().Erase(node);
    start = end;
  }
  return absl::OkStatus();
}

absl::StatusOr<Value*> Transpose(const Match& match, const Effects& effects,
                                 Builder& builder) {
  const Node& linear = *match.node("layer");
  ABSL_ASSIGN_OR_RETURN(const FoldableLayer layer,
                        FoldableLayer::Of(linear, effects));
  Value* weight =
      builder.Constant(linear.arg("weight").value()->node()->target(),
                       MakePayload(layer.weight().t().contiguous()));
  ABSL_ASSIGN_OR_RETURN(Value * product, builder.Call("aten.matmul.default",
                                                      {layer.input(), weight}));
  if (!layer.bias().defined()) return product;
  product->set_type(linear.result()->type());
  return builder.Call("aten.add.Tensor", {product, linear.arg("bias")});
}

// Makes the linear layers of one block that share an input into one, followed
// by slices. A group has any number of members, so this is not a rule.
absl::Status ConcatLinears(PassContext& context, Graph& graph,
                           FoldReport& report) {
  for (const std::vector<Linear>& group : GroupLinears(graph)) {
    if (group.size() < 2 ||
        !context.Admit(FrozenPass::kConcatLinear.name, *group.front().node)) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(Concat(group));
    ++report.fired[std::string(FrozenPass::kConcatLinear.name)];
  }
  return absl::OkStatus();
}

Rules TransposeLinearRules(const PassContext& /*context*/) {
  return MakeRules(
      {"graph(%x, %w, %b) { %layer = aten.linear(%x, %w, %b)  return %layer }"},
      {.repeat_inputs = true}, Transpose);
}

}  // namespace

constinit const FrozenPass FrozenPass::kConcatLinear = {
    .name = "concat_linear", .when = When::kForCuda, .edit = ConcatLinears};

constinit const FrozenPass FrozenPass::kTransposeLinear = {
    .name = "transpose_linear",
    .when = When::kOnRequest,
    .rules = TransposeLinearRules};

}  // namespace graft
