#include "graft/ops/attention.h"

namespace graft {

std::optional<Attention> AsAttention(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction ||
      node.op() != "aten.scaled_dot_product_attention") {
    return std::nullopt;
  }
  return Attention{.query = node.arg("query"),
                   .key = node.arg("key"),
                   .value = node.arg("value"),
                   .mask = node.arg("attn_mask"),
                   .dropout = node.arg("dropout_p"),
                   .causal = node.arg("is_causal"),
                   .scale = node.arg("scale")};
}

}  // namespace graft
