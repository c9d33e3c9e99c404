#include "graft/freezing/passes/fold_chains.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "graft/freezing/passes/channel_steps.h"
#include "graft/freezing/passes/foldable_layer.h"
#include "graft/freezing/passes/guard.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/ops/weighted_layer.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

class ChainFolder {
 public:
  ChainFolder(absl::Span<const FrozenPass> passes, const PassContext& context,
              Graph& graph, FoldReport& report)
      : passes_(passes),
        context_(context),
        graph_(graph),
        report_(report),
        effects_(Effects::Tracking(graph)) {}

  absl::Status FoldAfter(Node* call) {
    if (!AsWeightedLayer(*call) || IsFallback(*call)) return absl::OkStatus();
    const absl::StatusOr<FoldableLayer> layer =
        FoldableLayer::Of(*call, effects_);
    if (!layer.ok()) return absl::OkStatus();

    std::vector<Node*> chain = {call};
    std::vector<absl::string_view> fired;
    ChannelMap map;
    while (Node* next = SoleReaderOfValues(*chain.back()->result())) {
      Value* value = chain.back()->result();
      const FrozenPass* pass = nullptr;
      absl::StatusOr<ChannelStep> step = Skip();
      for (const FrozenPass& tried : passes_) {
        if (tried.chain == nullptr || step.ok()) continue;
        pass = &tried;
        step = tried.chain->step(*next, *value, *layer, effects_);
      }
      if (!step.ok() || step->may_add_axis || !PassQueriesOn(value, next) ||
          step->assumes_batch)
        break;
      chain.push_back(next);
      fired.push_back(pass->name);
      map = Compose(map, step->map);
    }
    if (fired.size() < 2) return absl::OkStatus();
    const std::string label = call->label();
    const absl::Status status = Replace(chain, *layer, map);
    if (!status.ok()) return IsRefusal(status) ? absl::OkStatus() : status;
    for (const absl::string_view pass : fired)
      ++report_.fired[std::string(pass)];
    if (context_.log != nullptr) {
      const std::set<absl::string_view> passes(fired.begin(), fired.end());
      context_.log->Admit(absl::StrJoin(passes, " with "), label);
    }
    return absl::OkStatus();
  }

 private:
  // The one call, in its own block, that reads more of `value` than its shape,
  // if nothing reads any other result of that call than the first.
  static Node* SoleReaderOfValues(const Value& value) {
    Node* reader = nullptr;
    for (const Use& use : value.uses()) {
      if (use.user->Has(Trait::kAsksForShape)) continue;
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

  absl::Status Replace(std::vector<Node*> chain, const FoldableLayer& layer,
                       const ChannelMap& map) {
    Builder builder(chain.front(), MergedLayers(std::vector<const Node*>(
                                       chain.begin(), chain.end())));
    const absl::StatusOr<Value*> folded = layer.BuildFolded(
        builder, layer.input(), map, context_.may_round_half_weights);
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
  const PassContext& context_;
  Graph& graph_;
  FoldReport& report_;
  const Effects effects_;
};

}  // namespace

absl::Status FoldChains(absl::Span<const FrozenPass> passes,
                        const PassContext& context, Graph& graph,
                        FoldReport& report) {
  ChainFolder folder(passes, context, graph, report);
  for (Node* node : graph.AllNodes()) {
    if (context.log != nullptr && context.log->full()) break;
    if (node->erased()) continue;
    ABSL_RETURN_IF_ERROR(folder.FoldAfter(node));
  }
  return absl::OkStatus();
}

}  // namespace graft
