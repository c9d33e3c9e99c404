#include "graft/rewriter/lineage.h"

#include <cstddef>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

constexpr size_t kLongestList = 64;
constexpr absl::string_view kReference = "\x01layers of rewrite ";

}  // namespace

std::vector<std::string> Lineage::Shorten(std::vector<std::string> layers) {
  if (layers.size() <= kLongestList) return layers;
  std::vector<std::string> brief = {layers.front(),
                                    absl::StrCat(kReference, lists_.size())};
  lists_.push_back(std::move(layers));
  return brief;
}

void Lineage::Restore(const Graph& graph) const {
  if (lists_.empty()) return;
  for (Node* node : graph.AllNodes()) {
    std::vector<absl::string_view> pending(node->layers().rbegin(),
                                           node->layers().rend());
    absl::flat_hash_set<absl::string_view> seen;
    std::vector<std::string> layers;
    while (!pending.empty()) {
      const absl::string_view layer = pending.back();
      pending.pop_back();
      if (!seen.insert(layer).second) continue;
      absl::string_view number = layer;
      size_t list = 0;
      if (absl::ConsumePrefix(&number, kReference) &&
          absl::SimpleAtoi(number, &list) && list < lists_.size()) {
        pending.insert(pending.end(), lists_[list].rbegin(),
                       lists_[list].rend());
      } else {
        layers.emplace_back(layer);
      }
    }
    node->set_layers(std::move(layers));
  }
}

}  // namespace graft
