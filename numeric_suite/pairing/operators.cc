#include "graft/numeric_suite/pairing/operators.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "graft/ir/effects.h"
#include "graft/ir/node.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/ops/stems.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {
namespace {

// True for a call that cuts a tensor into blocks to be rounded, or joins them.
bool ReshapesForRounding(const Node& node) {
  if (AsBlockRounding(node)) return true;
  if (node.op() != "aten.unflatten" && node.op() != "aten.constant_pad_nd") {
    return false;
  }
  // At most an unflatten, a quantize, a dequantize, a flatten and a slice.
  const Node* reader = &node;
  for (int step = 0; step < 5; ++step) {
    const absl::Span<const Use> uses = reader->result()->uses();
    const auto next = absl::c_find_if(
        uses, [](const Use& use) { return use.user->results().size() == 1; });
    if (next == uses.end()) return false;
    reader = next->user;
    const std::optional<BlockRounding> rounding = AsBlockRounding(*reader);
    if (rounding && rounding->input == node.arg(0).value()) return true;
  }
  return false;
}

}  // namespace

bool AreRelated(const Node& a, const Node& b, const PatternTable& patterns) {
  return Stems(a).front() == Stems(b).front() || patterns.AreRelated(a, b);
}

bool IsConversion(const Node& node) {
  return node.results().size() == 1 && node.arg(0).value() != nullptr &&
         (IsRounding(node) || IsDequantize(node) ||
          node.Has(Trait::kConverts) || ReshapesForRounding(node));
}

bool ScalesChannels(const Node& node) {
  const Value* factors = node.arg(1).value();
  if (node.op() != "aten.mul" || factors == nullptr ||
      factors->node()->kind() != NodeKind::kGetAttr) {
    return false;
  }
  const std::vector<int64_t> sizes =
      factors->type().static_sizes().value_or(std::vector<int64_t>());
  return !sizes.empty() &&
         std::ranges::count(sizes, 1) + 1 >= std::ssize(sizes);
}

bool IsView(const Node& node) {
  const NodeEffects effects = EffectsOf(node);
  return node.blocks().empty() && !effects.aliases.empty() &&
         effects.writes.empty() && !effects.barrier && !effects.random;
}

bool MayHoldTensors(const Value& value) {
  const Type& type = value.type();
  return type.is_tensor() || (type.may_be_mutable() &&
                              (type.annotation.empty() ||
                               absl::StrContains(type.annotation, "Tensor")));
}

bool MayBeRealTensor(const Value& value) {
  const Type& type = value.type();
  if (!type.is_tensor()) return type.kind == Type::Kind::kUnknown;
  return !type.dtype || IsFloatingPoint(*type.dtype) ||
         *type.dtype == DType::kQUInt8 || *type.dtype == DType::kQInt8;
}

}  // namespace graft::pairing
