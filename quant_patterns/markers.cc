#include "graft/quant_patterns/markers.h"

#include "absl/strings/match.h"
#include "graft/quant_patterns/operator.h"

namespace graft {
namespace {

bool Calls(const Node& node, absl::string_view prefix) {
  return node.kind() == NodeKind::kCallFunction &&
         absl::StartsWith(node.target(), prefix);
}

}  // namespace

bool IsObserver(const Node& node) {
  if (node.kind() == NodeKind::kCallModule) {
    return Operator::Module(kObserverClass).Matches(node) ||
           Operator::Module(kFakeQuantizeClass).Matches(node);
  }
  return Calls(node, "aten.alias.") && node.metadata().contains(kObserverKey);
}

bool IsQuantize(const Node& node) {
  return Calls(node, "quantized_decomposed.quantize_");
}

bool IsDequantize(const Node& node) {
  return Calls(node, "quantized_decomposed.dequantize_") ||
         Calls(node, "quantized_decomposed.convert_element_type.");
}

}  // namespace graft
