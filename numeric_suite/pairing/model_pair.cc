#include "graft/numeric_suite/pairing/model_pair.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/graph.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/layer.h"
#include "graft/numeric_suite/observers.h"
#include "graft/numeric_suite/pairing/dataflow.h"
#include "graft/numeric_suite/pairing/operators.h"
#include "graft/numeric_suite/pairing/shadow_plan.h"
#include "graft/numeric_suite/pairing/steps.h"
#include "graft/numeric_suite/pairing/weights.h"
#include "graft/numeric_suite/unfusing/unfuse.h"
#include "graft/ops/quantization.h"
#include "graft/ops/stems.h"
#include "graft/ops/weighted_layer.h"
#include "graft/quant_patterns/fused_groups.h"

namespace graft::pairing {
namespace {

using WeightsByLayer = absl::flat_hash_map<std::string, Weights>;

// Weights that are less alike than this were not made from one another.
constexpr double kRelatedWeights = 0.5;

bool IsQuantized(const Graph& graph) {
  return absl::c_any_of(graph.AllNodes(), [](const Node* node) {
    return IsQuantizedKernel(*node) || IsDequantize(*node) || IsRounding(*node);
  });
}

// A copy in eval mode with constant weights, and as yet no folds.
absl::StatusOr<Model> FrozenCopy(const Model& model) {
  if (model.methods().empty()) {
    return absl::InvalidArgumentError("the model has no method to call");
  }
  ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
  RemoveObservers(copy.graph());
  ABSL_RETURN_IF_ERROR(OptimizeForInference(copy, {.fold = false}).status());
  return copy;
}

// A quantized model is measured as it is, so its arithmetic must not change.
absl::Status Fold(Model& model, const std::optional<Values>& example) {
  FoldOptions options = {.optimize_numerics = !IsQuantized(model.graph())};
  if (options.optimize_numerics) options.example_inputs = example;
  ABSL_RETURN_IF_ERROR(RunFrozenPasses(model, options).status());
  ABSL_RETURN_IF_ERROR(UnfuseTransformers(model, options));
  return DequantizeWeights(model);
}

WeightsByLayer UnfoldedWeights(const Graph& graph,
                               const PatternTable& patterns) {
  WeightsByLayer found;
  for (const Node* node : graph.AllNodes()) {
    Weights weights = WeightsOf(*node, patterns);
    if (!weights.empty()) found.emplace(node->label(), std::move(weights));
  }
  return found;
}

// Joins the steps that run as one fused group in the other model.
std::vector<Step> JoinSteps(const Dataflow& reference, const Dataflow& other,
                            std::vector<Step> steps) {
  absl::flat_hash_map<const Node*, const Node*> previous;
  for (const FusedGroup& group :
       FindFusedGroups(other.graph(), other.patterns())) {
    for (size_t i = 1; i < group.nodes.size(); ++i) {
      previous[group.nodes[i]] = group.nodes[i - 1];
    }
  }
  absl::flat_hash_map<const Node*, Step*> ending_at;
  for (Step& step : steps) {
    Step* head = ending_at[previous[step.other.front()]];
    if (head != nullptr &&
        reference.SoleReader(*head->reference.back()) == step.reference[0]) {
      const Step moved = std::exchange(*head, {});
      step.reference.insert(step.reference.begin(), moved.reference.begin(),
                            moved.reference.end());
      step.other.insert(step.other.begin(), moved.other.begin(),
                        moved.other.end());
    }
    ending_at[step.other.back()] = &step;
  }
  std::erase_if(steps, [](const Step& step) { return step.other.empty(); });
  return steps;
}

// The one call of `nodes` that has weights, or null.
const Node* WeightedCall(const Dataflow& flow, const Nodes& nodes) {
  const auto weighted = [&](const Node* node) {
    return !flow.weights(*node).empty();
  };
  return absl::c_count_if(nodes, weighted) == 1
             ? *absl::c_find_if(nodes, weighted)
             : nullptr;
}

// Smoothing scales the channels of a layer's input before it is rounded, and
// the weight's columns by the inverse. Returns that multiplication.
const Node* SmoothingOf(const Node& call) {
  for (const Value* operand : call.operands()) {
    const Node* mul = Dataflow::Origin(operand)->node();
    if (mul != operand->node() && ScalesChannels(*mul)) return mul;
  }
  return nullptr;
}

// `weight`, [out, in / groups, ...], times a factor for each input channel.
// Undefined if there are not that many.
at::Tensor Unsmoothed(const at::Tensor& weight, const at::Tensor& factors,
                      int64_t groups) {
  if (factors.numel() != weight.size(1) * groups ||
      weight.size(0) % groups != 0) {
    return {};
  }
  return weight.reshape({groups, weight.size(0) / groups, weight.size(1), -1})
      .mul(factors.reshape({groups, 1, -1, 1}))
      .reshape(weight.sizes());
}

bool DoesAny(const Nodes& nodes, absl::string_view stem) {
  return absl::c_any_of(
      nodes, [&](const Node* node) { return Stems(*node).front() == stem; });
}

std::string OperatorName(const Node& node, const Weights& weights) {
  const std::optional<WeightedLayer> layer = AsWeightedLayer(node);
  if (layer && layer->convolves() && !weights.empty()) {
    return absl::StrCat(layer->is(WeightedLayer::Kind::kConvolution)
                            ? "conv"
                            : "conv_transpose",
                        weights.matrices[0].dim() - 2, "d");
  }
  return std::string(absl::StripPrefix(FunctionalName(node.op()), "aten."));
}

std::string PyTorchKey(const Node& node, absl::string_view layer,
                       size_t matrix) {
  if (AsRecurrent(node).value_or(Recurrent()).layers) {
    return absl::StrCat(layer, "._all_weight_values.", matrix / 2, ".param");
  }
  return absl::StrCat(layer, Stems(node).front() == "linear"
                                 ? "._packed_params._packed_params"
                                 : ".weight");
}

// The rounding of a model's output has no reader to be charged to, so it counts
// as part of the last layer.
const Value* FinalForm(const Value* result) {
  const Value* value = result;
  for (const Node* user = value->sole_user(); user != nullptr;
       user = value->sole_user()) {
    if (user->kind() == NodeKind::kOutput) {
      return MayBeRealTensor(*value) ? value : result;
    }
    if (!IsConversion(*user)) break;
    value = user->result();
  }
  return result;
}

// The call that rounds an input of `step`, or null.
const Node* InputRounding(const Step& step) {
  for (const Node* call : step.other) {
    for (const Value* value : call->operands()) {
      for (; IsConversion(*value->node());
           value = value->node()->operands()[0]) {
        if (IsRounding(*value->node())) return value->node();
      }
    }
  }
  return nullptr;
}

Layer::Precision PrecisionOf(const Step& step, const Weights* weights) {
  using enum Layer::Precision;
  if (weights != nullptr && weights->grouped_bits > 0) {
    return weights->grouped_bits == 4 ? kGroupedInt4 : kGroupedInt8;
  }
  if (weights != nullptr && IsFloatingPoint(weights->stored)) {
    return weights->stored == DType::kFloat16 ? kFloat16 : kFloat;
  }
  const Node& first = *step.other.front();
  if (IsQuantizedKernel(first)) {
    if (absl::StrContains(first.op(), "embedding")) return kInt8Weights;
    return absl::StrContains(first.op(), "dynamic") ||
                   (weights != nullptr && weights->matrices.size() > 1)
               ? kDynamicInt8
               : kInt8;
  }
  const Node* rounding = InputRounding(step);
  if (rounding == nullptr) return weights == nullptr ? kFloat : kInt8Weights;
  return absl::c_any_of(rounding->operands().subspan(1),
                        [](const Value* parameter) {
                          return AttributeValue(*parameter) == nullptr;
                        })
             ? kDynamicInt8
             : kInt8;
}

// Fills in the layers of a pair whose models are folded.
class LayerPairer {
 public:
  LayerPairer(ModelPair& pair, WeightsByLayer unfolded,
              const PatternTable& patterns)
      : pair_(pair),
        reference_(
            pair.reference_flow.emplace(pair.reference.graph(), patterns)),
        other_(pair.other_flow.emplace(pair.other.graph(), patterns)),
        unfolded_(std::move(unfolded)) {}

  absl::Status Run() {
    const std::vector<Step> steps =
        JoinSteps(reference_, other_, MatchSteps(reference_, other_));
    for (const Step& step : steps) {
      paired_.insert(step.reference.begin(), step.reference.end());
      paired_.insert(step.other.begin(), step.other.end());
      exits_.insert(step.other.back());
    }
    const ShadowPlanner planner(reference_, other_, steps);
    for (const Step& step : steps) {
      const bool plain_view =
          InputRounding(step) == nullptr &&
          absl::c_all_of(step.reference,
                         [](const Node* node) { return IsView(*node); });
      if (plain_view || !MayBeRealTensor(*step.reference.back()->result())) {
        continue;
      }
      pair_.layers.push_back(Describe(step));
      pair_.layers.back().shadow = planner.Plan(step);
      pair_.layers.back().roundings = planner.Roundings(step);
    }
    ListUnmatched(reference_, UnmatchedLayer::Side::kReference);
    ListUnmatched(other_, UnmatchedLayer::Side::kOther);
    return CheckRelated(steps.size());
  }

 private:
  LayerPair Describe(const Step& step) {
    const Node* x = WeightedCall(reference_, step.reference);
    const Node* y = WeightedCall(other_, step.other);
    LayerPair pair = {
        .layer = {.name = (x == nullptr ? step.reference[0] : x)->label(),
                  .fused = MergedLayers(step.reference),
                  .other_fused = MergedLayers(step.other),
                  .precision = PrecisionOf(
                      step, y == nullptr ? nullptr : &other_.weights(*y))},
        .reference_output = step.reference.back()->result(),
        .other_output = FinalForm(step.other.back()->result())};
    for (const Node* node : step.reference) {
      pair.layer.operators.push_back(
          OperatorName(*node, reference_.weights(*node)));
    }
    if (x != nullptr && y != nullptr) pair.weights = PairWeights(step, *x, *y);
    return pair;
  }

  std::vector<WeightPair> PairWeights(const Step& step, const Node& x,
                                      const Node& y) {
    Weights expected = reference_.weights(x);
    Weights actual = other_.weights(y);
    const auto unfolded = unfolded_.find(x.label());
    const auto only_other_does = [&](absl::string_view stem) {
      const Nodes after(absl::c_find(step.other, &y) + 1, step.other.end());
      return DoesAny(after, stem) && !DoesAny(step.reference, stem);
    };
    // Training for quantization rounds the folded weight, and divides by the
    // fold's scale before the batch norm.
    const bool divides = only_other_does("div");
    const bool refolds = divides && DoesAny(step.other, "batch_norm");
    if (unfolded != unfolded_.end() && !refolds &&
        (only_other_does("batch_norm") || only_other_does("mul") || divides)) {
      expected = unfolded->second;
    }
    if (const Node* mul = SmoothingOf(y);
        mul != nullptr && !exits_.contains(mul)) {
      const std::optional<WeightedLayer> layer = AsWeightedLayer(y);
      const at::Tensor weight = Unsmoothed(
          actual.matrices[0], AttributeValue(*mul->operands()[1])->toTensor(),
          layer ? std::max<int64_t>(layer->groups.value_or(1), 1) : 1);
      if (weight.defined()) {
        actual.matrices[0] = weight;
        paired_.insert(mul);
      }
    }
    const std::optional<double> likeness = Likeness(expected, actual);
    if (!likeness) {
      if (PrunedLikeness(expected, actual) > kPrunedFromOneAnother) ++alike_;
      if (!AreComparable(expected, actual)) resized_.insert({&x, &y});
      return {};
    }
    // The other side folded a batch norm that could not be proved safe to fold.
    const bool incomparable = DoesAny(step.reference, "batch_norm") &&
                              (refolds || !DoesAny(step.other, "batch_norm"));
    if (incomparable || likeness > kRelatedWeights) ++alike_;
    if (incomparable) return {};

    const size_t count = expected.matrices.size();
    const std::vector<std::string> names =
        count == 1 ? std::vector<std::string>{"weight"}
                   : AsRecurrent(x).value_or(Recurrent()).MatrixNames(count);
    std::vector<WeightPair> pairs;
    for (size_t i = 0; i < names.size(); ++i) {
      pairs.push_back({.name = absl::StrCat(x.label(), ".", names[i]),
                       .pytorch_key = PyTorchKey(x, x.label(), i),
                       .reference = expected.matrices[i],
                       .other = actual.matrices[i]});
    }
    return pairs;
  }

  void ListUnmatched(const Dataflow& flow, UnmatchedLayer::Side side) {
    for (const Node* call : flow.calls()) {
      if (paired_.contains(call) || !MayBeRealTensor(*call->result())) continue;
      pair_.unmatched.push_back(
          {.name = call->label(),
           .op = OperatorName(*call, flow.weights(*call)),
           .side = side,
           .reason = side == UnmatchedLayer::Side::kReference
                         ? "only in the float model"
                         : "only in the other model"});
    }
  }

  // How many layers of `flow` have weights that could show the models to be
  // related. One whose sizes all differ from its counterpart's shows nothing.
  int64_t Witnesses(const Dataflow& flow, const Dataflow& opposite) const {
    return absl::c_count_if(flow.calls(), [&](const Node* call) {
      const Weights& weights = flow.weights(*call);
      return !weights.empty() && !resized_.contains(call) &&
             absl::c_any_of(opposite.calls(), [&](const Node* counterpart) {
               return AreComparable(weights, opposite.weights(*counterpart));
             });
    });
  }

  absl::Status CheckRelated(size_t steps) const {
    const int64_t fewest =
        std::min(Witnesses(reference_, other_), Witnesses(other_, reference_));
    if (2 * alike_ < fewest) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the models are unrelated: ", alike_, " of ", fewest,
          " layers have weights that resemble the other's; compare a model "
          "with one that was made from it"));
    }
    if (steps == 0 && !reference_.calls().empty() && !other_.calls().empty()) {
      return absl::InvalidArgumentError(
          "the models are unrelated: they have no layer in common; compare a "
          "model with one that was made from it");
    }
    return absl::OkStatus();
  }

  ModelPair& pair_;
  const Dataflow& reference_;
  const Dataflow& other_;
  const WeightsByLayer unfolded_;
  absl::flat_hash_set<const Node*> paired_;
  absl::flat_hash_set<const Node*> exits_;  // The other side's last calls.
  // Paired calls whose weights differ in size along several axes.
  absl::flat_hash_set<const Node*> resized_;
  int64_t alike_ = 0;  // Layers whose weights resemble one another.
};

}  // namespace

absl::StatusOr<std::unique_ptr<const ModelPair>> ModelPair::Create(
    const Model& reference, const Model& other,
    const std::optional<Values>& example, const PatternTable& patterns) {
  return CatchExceptions(
      [&]() -> absl::StatusOr<std::unique_ptr<const ModelPair>> {
        ABSL_ASSIGN_OR_RETURN(Model first, FrozenCopy(reference));
        ABSL_ASSIGN_OR_RETURN(Model second, FrozenCopy(other));
        if (example) {
          ABSL_RETURN_IF_ERROR(
              CheckInputs(first, first.graph(), *example).status());
          ABSL_RETURN_IF_ERROR(InContext(
              "the models take different inputs",
              CheckInputs(second, second.graph(), *example).status()));
        }
        WeightsByLayer unfolded = UnfoldedWeights(first.graph(), patterns);
        ABSL_RETURN_IF_ERROR(Fold(first, example));
        ABSL_RETURN_IF_ERROR(Fold(second, example));
        auto pair =
            std::make_unique<ModelPair>(std::move(first), std::move(second));
        ABSL_RETURN_IF_ERROR(
            LayerPairer(*pair, std::move(unfolded), patterns).Run());
        return pair;
      });
}

}  // namespace graft::pairing
