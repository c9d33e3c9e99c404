#include "graft/ir/result_layers.h"

#include <cstddef>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace graft {
namespace {

// In the node's metadata, so that it survives a save and load.
std::string KeyOf(const Value& value) {
  return absl::StrCat("result_layer:", value.index());
}

}  // namespace

bool HasStatedResultLayer(const Value& value) {
  const Node::Metadata& metadata = value.node()->metadata();
  return !metadata.empty() && metadata.contains(KeyOf(value));
}

std::string ResultLayer(const Value& value) {
  const Node& node = *value.node();
  if (HasStatedResultLayer(value)) return node.metadata().at(KeyOf(value));
  if (node.layers().empty()) return "";
  if (value.index() == 0) return node.layers().back();
  return absl::StrCat(node.layers().back(), ":", value.index());
}

void HandOnResultLayers(absl::Span<Value* const> replaced,
                        absl::Span<const Argument> replacements,
                        size_t first_new_id) {
  for (size_t i = 0; i < replaced.size(); ++i) {
    const Value* value = replacements[i].value();
    if (value == nullptr || value->node()->id() < first_new_id) continue;
    std::string layer = ResultLayer(*replaced[i]);
    // Among several outputs, the one that ends last need not be the last
    // layer's.
    const bool implied = replaced.size() == 1 &&
                         !HasStatedResultLayer(*replaced[i]) &&
                         layer == ResultLayer(*value);
    if (!implied && !layer.empty()) {
      value->node()->metadata()[KeyOf(*value)] = std::move(layer);
    }
  }
}

}  // namespace graft
