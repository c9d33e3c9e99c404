#include "graft/freezing/fold_chains.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "graft/freezing/channel_steps.h"
#include "graft/freezing/guard.h"
#include "graft/freezing/weighted_layer.h"
#include "graft/ir/layers.h"

namespace graft {
namespace {

// A step keeps all that these ask for.
bool AsksForShape(const Node& node) {
  constexpr absl::string_view kQueries[] = {
      "aten.dim",   "aten.is_floating_point", "aten.len",      "aten.numel",
      "aten.size",  "aten.sym_numel",         "aten.sym_size", "prim.device",
      "prim.dtype", "prim.is_cuda",           "prim.shape"};
  return std::ranges::find(kQueries, node.op()) != std::end(kQueries);
}

// `first`, and then `second`.
ChannelMap Compose(const ChannelMap& first, const ChannelMap& second) {
  ChannelMap map = first;
  if (second.scale.defined()) {
    map.scale =
        map.scale.defined() ? map.scale.mul(second.scale) : second.scale;
    if (map.shift.defined()) map.shift = map.shift.mul(second.scale);
  }
  if (second.shift.defined()) {
    map.shift =
        map.shift.defined() ? map.shift.add(second.shift) : second.shift;
  }
  return map;
}

class ChainFolder {
 public:
  ChainFolder(absl::Span<const FrozenPass> passes, const RuleContext& context,
              Graph& graph, FoldReport& report)
      : passes_(passes),
        context_(context),
        graph_(graph),
        report_(report),
        effects_(Effects::Tracking(graph)) {}

  absl::Status FoldAfter(Node* call) {
    const bool is_convolution = IsOf(convolutions_, *call);
    if ((!is_convolution && !IsOf(linears_, *call)) || IsFallback(*call)) {
      return absl::OkStatus();
    }
    const absl::StatusOr<WeightedLayer> layer =
        WeightedLayer::Of(*call, effects_);
    if (!layer.ok()) return absl::OkStatus();

    std::vector<Node*> chain = {call};
    std::vector<FrozenPass> fired;
    ChannelMap map;
    while (Node* next = SoleReaderOfValues(*chain.back()->result())) {
      Value* value = chain.back()->result();
      const std::optional<FrozenPass> pass = PassOf(*next, is_convolution);
      if (!pass || std::ranges::count(passes_, *pass) == 0) break;
      const absl::StatusOr<ChannelStep> step =
          IsOf(norms_, *next) ? BatchNormStep(*next, *value, *layer, effects_)
                              : ArithmeticStep(*next, *value, *layer, effects_);
      if (!step.ok()) break;
      // The layer's result may gain a dimension from arithmetic.
      if (step->assumes_batch && !IsOf(norms_, *next)) break;
      if (!PassQueriesOn(value, next) || step->assumes_batch) break;
      chain.push_back(next);
      fired.push_back(*pass);
      map = Compose(map, step->map);
    }
    if (fired.size() < 2) return absl::OkStatus();
    const absl::Status status = Replace(chain, *layer, map);
    if (!status.ok()) return IsRefusal(status) ? absl::OkStatus() : status;
    for (const FrozenPass pass : fired) {
      ++report_.fired[std::string(FrozenPassName(pass))];
    }
    return absl::OkStatus();
  }

 private:
  std::optional<FrozenPass> PassOf(const Node& step,
                                   bool after_convolution) const {
    if (IsOf(norms_, step)) {
      return after_convolution ? FrozenPass::kFoldConvBatchNorm
                               : FrozenPass::kFoldLinearBatchNorm;
    }
    if (!after_convolution) return std::nullopt;
    if (IsOf(shifts_, step)) return FrozenPass::kFoldConvAddOrSub;
    if (IsOf(scalings_, step) || IsOf(negations_, step)) {
      return FrozenPass::kFoldConvMulOrDiv;
    }
    return std::nullopt;
  }

  // The one call, in its own block, that reads more of `value` than its shape,
  // if nothing reads any other result of that call than the first.
  static Node* SoleReaderOfValues(const Value& value) {
    Node* reader = nullptr;
    for (const Use& use : value.uses()) {
      if (AsksForShape(*use.user)) continue;
      if (reader != nullptr) return nullptr;
      reader = use.user;
    }
    const bool is_link =
        reader != nullptr && reader->parent() == value.node()->parent() &&
        std::ranges::all_of(reader->results(), [](const Value* result) {
          return result->index() == 0 || result->uses().empty();
        });
    return is_link ? reader : nullptr;
  }

  // Makes `step` the sole reader of `value`, if it can go before the others.
  bool PassQueriesOn(Value* value, Node* step) {
    if (value->uses().size() == 1) return true;
    Node* place = value->node()->next();
    if (context_.reshapes_in_place ||
        !std::ranges::all_of(step->operands(), [&](const Value* operand) {
          return IsVisibleAt(*operand, *place);
        })) {
      return false;
    }
    if (place != step) graph_.Move(step, place);
    graph_.ReplaceUsesIf(value, step->result(),
                         [&](const Node& user) { return &user != step; });
    return true;
  }

  absl::Status Replace(std::vector<Node*> chain, const WeightedLayer& layer,
                       const ChannelMap& map) {
    Builder builder(chain.front(), MergedLayers(std::vector<const Node*>(
                                       chain.begin(), chain.end())));
    const absl::StatusOr<Value*> folded =
        layer.BuildFolded(builder, layer.input(), map, context_.rounding);
    if (!folded.ok()) {
      builder.Rollback();
      return folded.status();
    }
    Value* last = chain.back()->result();
    if (!(*folded)->type().rank()) (*folded)->set_type(last->type());
    graph_.ReplaceUses(last, *folded);
    for (; !chain.empty(); chain.pop_back()) graph_.Erase(chain.back());
    return absl::OkStatus();
  }

  const absl::Span<const FrozenPass> passes_;
  const RuleContext& context_;
  Graph& graph_;
  FoldReport& report_;
  const Effects effects_;
  const Family convolutions_ = Convolutions();
  const Family linears_ = Linears();
  const Family norms_ = BatchNorms();
  const Family shifts_ = Shifts();
  const Family scalings_ = Scalings();
  const Family negations_ = Negations();
};

}  // namespace

absl::Status FoldChains(absl::Span<const FrozenPass> passes,
                        const RuleContext& context, Graph& graph,
                        FoldReport& report) {
  ChainFolder folder(passes, context, graph, report);
  for (Node* node : graph.AllNodes()) {
    if (node->erased()) continue;
    ABSL_RETURN_IF_ERROR(folder.FoldAfter(node));
  }
  return absl::OkStatus();
}

}  // namespace graft
