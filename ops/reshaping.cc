#include "graft/ops/reshaping.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/strings/string_view.h"

namespace graft {
namespace {

constexpr int64_t kMaxRank = 64;

bool Raises(const Block& block) {
  return std::any_of(block.begin(), block.end(), [](const Node* node) {
    return node->op() == "prim.RaiseException";
  });
}

}  // namespace

std::optional<int64_t> ChangedRank(const Node& node,
                                   std::optional<int64_t> rank) {
  const absl::string_view op = node.op();
  if ((op == "aten.view" || op == "aten.reshape") &&
      node.arg(1).list() != nullptr) {
    return std::ssize(*node.arg(1).list());
  }
  if (!rank) return std::nullopt;
  const auto axis = [&](absl::string_view parameter) -> std::optional<int64_t> {
    const std::optional<int64_t> index = node.arg(parameter).AsInt();
    if (!index || *index < -*rank || *index >= *rank) return std::nullopt;
    return *index < 0 ? *index + *rank : *index;
  };
  if (op == "aten.unsqueeze") return *rank + 1;
  if (op == "aten.select" && rank > 0) return *rank - 1;
  if (op == "aten.flatten" && axis("start_dim") &&
      axis("start_dim") <= axis("end_dim")) {
    return *rank - (*axis("end_dim") - *axis("start_dim"));
  }
  const std::optional<std::vector<int64_t>> axes = node.arg("dim").AsInts();
  const std::optional<bool> keeps = node.arg("keepdim").AsBool();
  if ((op == "aten.mean" || op == "aten.sum") && axes && !axes->empty() &&
      keeps && std::ssize(*axes) <= rank) {
    return *keeps ? *rank : *rank - std::ssize(*axes);
  }
  return std::nullopt;
}

bool AsksForRank(const Node& node) {
  return node.target() == "aten.dim.default";
}

std::optional<RankCheck> AsRankCheck(const Node& node) {
  if (!node.Has(Trait::kBranch) || node.blocks().size() != 2 ||
      node.arg(0).value() == nullptr)
    return std::nullopt;
  const Node& test = *node.arg(0).value()->node();
  const bool checks =
      (test.target() == "aten.ne.int" && Raises(*node.blocks()[0])) ||
      (test.target() == "aten.eq.int" && Raises(*node.blocks()[1]));
  if (!checks || test.arg(0).value() == nullptr) return std::nullopt;
  const Node& query = *test.arg(0).value()->node();
  const int64_t rank = test.arg(1).AsInt().value_or(-1);
  if (!AsksForRank(query) || rank < 0 || rank > kMaxRank) return std::nullopt;
  return RankCheck{query.arg(0).value(), rank};
}

}  // namespace graft
