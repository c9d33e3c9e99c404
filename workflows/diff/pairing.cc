#include "graft/workflows/diff/pairing.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/workflows/diff/node_sets.h"

namespace graft::diffing {
namespace {

std::vector<std::string> LayersOf(const Node& node) {
  if (node.kind() == NodeKind::kOutput) {
    const Node* owner = node.parent()->owner();
    return {owner ? owner->label() : "(outputs)"};
  }
  if (node.layers().empty()) return {node.label()};
  return {node.layers().begin(), node.layers().end()};
}

// Disjoint sets of layers, each known by the member that was seen first.
class LayerSets {
 public:
  size_t Join(const std::vector<std::string>& layers) {
    size_t root = SIZE_MAX;
    std::vector<size_t> roots;
    for (const std::string& layer : layers) {
      const auto [entry, added] = indices_.try_emplace(layer, names_.size());
      if (added) {
        names_.push_back(layer);
        parents_.push_back(entry->second);
      }
      root = std::min(root, roots.emplace_back(Root(entry->second)));
    }
    for (const size_t other : roots) parents_[other] = root;
    return root;
  }

  size_t Root(size_t index) {
    while (parents_[index] != index)
      index = parents_[index] = parents_[parents_[index]];
    return index;
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  absl::flat_hash_map<std::string, size_t> indices_;
  std::vector<std::string> names_;
  std::vector<size_t> parents_;
};

}  // namespace

Pairing::Pairing(Both<const Graph*> graphs) {
  LayerSets sets;
  Both<std::vector<std::pair<const Node*, size_t>>> calls;
  for (const int side : {0, 1}) {
    constants_.merge(ConstantNodes(*graphs[side]));
    coding_.merge(CodingNodes(*graphs[side]));
    for (const Node* node : graphs[side]->AllNodes()) {
      if (node->kind() == NodeKind::kPlaceholder ||
          node->kind() == NodeKind::kGetAttr || IsCoding(*node))
        continue;
      calls[side].emplace_back(node, sets.Join(LayersOf(*node)));
    }
  }
  std::vector<Group> groups(sets.names().size());
  std::vector<Both<std::vector<const Node*>>> members(groups.size());
  for (const int side : {0, 1}) {
    for (const auto& [node, layer] : calls[side])
      members[sets.Root(layer)][side].push_back(node);
  }
  for (size_t i = 0; i < groups.size(); ++i)
    groups[sets.Root(i)].layers.push_back(sets.names()[i]);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].layers.empty()) continue;
    Pair(members[i], groups_.emplace_back(std::move(groups[i])));
  }
}

void Pairing::Pair(const Both<std::vector<const Node*>>& calls, Group& group) {
  absl::flat_hash_map<absl::string_view, std::deque<const Node*>> waiting;
  for (const Node* call : calls[1]) waiting[call->target()].push_back(call);
  absl::flat_hash_set<const Node*> paired;
  for (const Node* call : calls[0]) {
    std::deque<const Node*>& partners = waiting[call->target()];
    if (partners.empty()) continue;
    group.pairs.push_back({call, partners.front()});
    paired.insert({call, partners.front()});
    partners.pop_front();
  }
  for (const int side : {0, 1}) {
    for (const Node* call : calls[side]) {
      if (!paired.contains(call)) group.unpaired[side].push_back(call);
    }
  }
  if (calls[0].empty() || calls[1].empty()) return;
  const bool intact = group.unpaired[0].empty() && group.unpaired[1].empty();
  for (const int side : {0, 1}) {
    for (const Node* call : calls[side])
      sources_[call] = {group.layers.front(), intact};
  }
}

std::string Pairing::SourceOf(const Value* value) const {
  while (true) {
    const Node& node = *value->node();
    if (node.kind() == NodeKind::kPlaceholder) {
      const std::vector<Value*> inputs = node.parent()->parameters();
      return absl::StrCat(node.parent()->owner() ? "parameter " : "input ",
                          std::ranges::find(inputs, value) - inputs.begin());
    }
    if (const auto found = sources_.find(&node); found != sources_.end()) {
      const auto& [layer, intact] = found->second;
      return intact && value->index() > 0
                 ? absl::StrCat(layer, ":", value->index())
                 : layer;
    }
    const auto next = std::ranges::find_if(
        node.operands(),
        [&](const Value* operand) { return !IsConstant(*operand->node()); });
    if (next == node.operands().end()) return "";
    value = *next;
  }
}

}  // namespace graft::diffing
