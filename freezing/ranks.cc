#include "graft/freezing/ranks.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

constexpr int64_t kMaxRank = 64;

using Names = absl::flat_hash_set<absl::string_view>;

// ATen's name for the call, whether in place or not: "relu".
absl::string_view AtenName(const Node& node) {
  absl::string_view name = node.op();
  if (node.schema() == nullptr || !absl::ConsumePrefix(&name, "aten."))
    return "";
  return absl::StripSuffix(name, "_");
}

// The result has the rank of the first argument.
bool KeepsRank(absl::string_view name) {
  static const absl::NoDestructor<Names> kNames(absl::StrSplit(
      "abs adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
      "alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm celu "
      "clone constant_pad_nd contiguous conv1d conv2d conv3d conv_transpose1d "
      "conv_transpose2d conv_transpose3d detach dropout elu exp "
      "feature_alpha_dropout feature_dropout gelu group_norm hardsigmoid "
      "hardswish hardtanh instance_norm layer_norm leaky_relu log_softmax "
      "max_pool1d max_pool2d max_pool3d mish neg pad permute pixel_shuffle "
      "prelu "
      "relu relu6 selu sigmoid silu slice softmax softplus sqrt tanh to "
      "transpose "
      "upsample_bilinear2d upsample_nearest2d",
      ' '));
  return kNames->contains(name);
}

bool Broadcasts(absl::string_view name) {
  return name == "add" || name == "sub" || name == "mul" || name == "div";
}

bool Raises(const Block& block) {
  return std::any_of(block.begin(), block.end(), [](const Node* node) {
    return node->op() == "prim.RaiseException";
  });
}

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
      if (node->target() == "aten.dim.default") {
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

  // For operators that add or drop dimensions, given the rank of their input.
  static std::optional<int64_t> ChangedRank(const Node& node,
                                            absl::string_view name,
                                            int64_t rank) {
    const auto axis =
        [&](absl::string_view parameter) -> std::optional<int64_t> {
      const std::optional<int64_t> index = node.arg(parameter).AsInt();
      if (!index || *index < -rank || *index >= rank) return std::nullopt;
      return *index < 0 ? *index + rank : *index;
    };
    if (name == "unsqueeze") return rank + 1;
    if (name == "select" && rank > 0) return rank - 1;
    if (name == "flatten" && axis("start_dim") &&
        axis("start_dim") <= axis("end_dim")) {
      return rank - (*axis("end_dim") - *axis("start_dim"));
    }
    const std::optional<std::vector<int64_t>> axes = node.arg("dim").AsInts();
    const std::optional<bool> keeps = node.arg("keepdim").AsBool();
    if ((name == "mean" || name == "sum") && axes && !axes->empty() && keeps &&
        std::ssize(*axes) <= rank) {
      return *keeps ? rank : rank - std::ssize(*axes);
    }
    return std::nullopt;
  }

  Rank ResultRank(const Node& node) const {
    const absl::string_view name = AtenName(node);
    const Rank input = RankOf(node.arg(0));
    if (KeepsRank(name)) return input;
    if (name == "linear" && RankOf(node.arg(1)).known == 2) return input;
    if (name == "addmm" || name == "mm") return {2};
    if (Broadcasts(name)) return Broadcast(input, RankOf(node.arg(1)));
    if ((name == "view" || name == "reshape") &&
        node.arg(1).list() != nullptr) {
      return {std::ssize(*node.arg(1).list())};
    }
    if (!input.known) return {};
    return {ChangedRank(node, name, *input.known)};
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
    if (node.op() != "prim.If" || node.blocks().size() != 2 ||
        node.arg(0).value() == nullptr) {
      return nullptr;
    }
    const Node& test = *node.arg(0).value()->node();
    const bool checks =
        (test.target() == "aten.ne.int" && Raises(*node.blocks()[0])) ||
        (test.target() == "aten.eq.int" && Raises(*node.blocks()[1]));
    if (!checks || test.arg(0).value() == nullptr) return nullptr;
    const Node& query = *test.arg(0).value()->node();
    const int64_t rank = test.arg(1).AsInt().value_or(-1);
    if (query.target() != "aten.dim.default" || rank < 0 || rank > kMaxRank) {
      return nullptr;
    }
    const Value* root = query.arg(0).value();
    return checked_.emplace(root, rank).second ? root : nullptr;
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
  static const absl::NoDestructor<Names> kOperators(
      Names{"aten.as_strided_", "aten.resize_", "aten.resize_as_", "aten.set_",
            "aten.set_data", "aten.squeeze_", "aten.swapaxes_",
            "aten.swapdims_", "aten.t_", "aten.transpose_", "aten.unsqueeze_",
            "prim.CallFunction", "prim.CallMethod", "prim.PythonOp"});
  return std::ranges::any_of(graph.AllNodes(), [](const Node* node) {
    // An `out` argument is resized to fit.
    return kOperators->contains(node->op()) || !node->arg("out").is_none();
  });
}

}  // namespace graft
