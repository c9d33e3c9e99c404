#include "graft/freezing/ranks.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "graft/ops/reshaping.h"
#include "graft/ops/weighted_layer.h"

namespace graft {
namespace {

// A rank: a number, or else that of `root`.
struct Rank {
  bool operator==(const Rank&) const = default;

  std::optional<int64_t> known = {};
  Value* root = nullptr;
};

class Inference {
 public:
  explicit Inference(Graph& graph) : graph_(graph) {}

  // The queries that have become literals.
  absl::Span<Node* const> answered() const { return answered_; }

  void Visit(const Block& block) {
    std::vector<const Value*> checked_here;
    for (Node* node : block) {
      for (const Block* nested : node->blocks()) Visit(*nested);
      if (AsksForRank(*node)) {
        SimplifyQuery(node);
      } else if (const Value* checked = LearnFromCheck(*node)) {
        checked_here.push_back(checked);
      } else if (node->results().size() == 1 &&
                 node->result()->type().is_tensor()) {
        State(node->result(), ResultRank(*node));
      }
    }
    // What a check proves holds only where the check has run.
    for (const Value* root : checked_here) checked_.erase(root);
  }

 private:
  Rank RankOf(const Argument& argument) const {
    Value* value = argument.value();
    if (value == nullptr) return argument.AsNumber() ? Rank{0} : Rank{};
    if (!value->type().may_be_mutable()) return {0};
    if (value->type().rank()) return {value->type().rank()};
    if (auto root = roots_.find(value); root != roots_.end())
      value = root->second;
    if (auto rank = checked_.find(value); rank != checked_.end())
      return {rank->second};
    return {.root = value};
  }

  static Rank Broadcast(Rank a, Rank b) {
    if (a.known && b.known) return {std::max(*a.known, *b.known)};
    if (a.known == 0) return b;
    return b.known == 0 || a == b ? a : Rank{};
  }

  Rank ResultRank(const Node& node) const {
    if (node.schema() == nullptr) return {};
    if (node.Has(Trait::kPointwise)) {
      Rank rank = {0};
      for (size_t i = 0; i < node.schema()->parameters.size(); ++i) {
        if (!absl::StartsWith(node.schema()->parameters[i].type, "Tensor") ||
            node.arg(i).is_none())
          continue;
        rank = Broadcast(rank, RankOf(node.arg(i)));
      }
      return rank;
    }
    if (const std::optional<WeightedLayer> layer = AsWeightedLayer(node)) {
      if (layer->convolves()) return RankOf(layer->input());
      if (layer->is_linear() && layer->layout.weight_rank)
        return {layer->layout.weight_rank};
      return layer->is_linear() && RankOf(layer->weight()).known == 2
                 ? RankOf(layer->input())
                 : Rank{};
    }
    const Rank input = RankOf(node.arg(0));
    return node.Has(Trait::kKeepsRank) ? input
                                       : Rank{ChangedRank(node, input.known)};
  }

  void State(Value* value, Rank rank) {
    if (value->type().rank()) return;
    if (rank.root != nullptr) roots_[value] = rank.root;
    if (!rank.known) return;
    Type type = value->type();
    type.shape.emplace(*rank.known);
    value->set_type(std::move(type));
  }

  void SimplifyQuery(Node* dim) {
    const Rank rank = RankOf(dim->arg(0));
    if (rank.known) {
      graph_.ReplaceUses(dim->result(), *rank.known);
      answered_.push_back(dim);
    } else if (rank.root != nullptr) {
      graph_.SetArgument(dim, 0, rank.root);
    }
  }

  // Takes in `if x.dim() != n: raise`, and returns x.
  const Value* LearnFromCheck(const Node& node) {
    const std::optional<RankCheck> check = AsRankCheck(node);
    return check && checked_.emplace(check->tensor, check->rank).second
               ? check->tensor
               : nullptr;
  }

  Graph& graph_;
  absl::flat_hash_map<const Value*, Value*> roots_;
  absl::flat_hash_map<const Value*, int64_t> checked_;
  std::vector<Node*> answered_;
};

}  // namespace

bool InferRanks(Graph& graph) {
  if (ReshapesInPlace(graph)) return false;
  Inference inference(graph);
  inference.Visit(graph.body());
  for (Node* query : inference.answered()) graph.Erase(query);
  return !inference.answered().empty();
}

bool ReshapesInPlace(const Graph& graph) {
  return std::ranges::any_of(graph.AllNodes(), [](const Node* node) {
    // An `out` argument is resized to fit.
    return node->Has(Trait::kReshapesInPlace) || !node->arg("out").is_none();
  });
}

}  // namespace graft
