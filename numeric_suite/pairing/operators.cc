#include "graft/numeric_suite/pairing/operators.h"

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "graft/ir/effects.h"
#include "graft/ir/node.h"
#include "graft/ops/quantization.h"
#include "graft/ops/stems.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {

bool AreRelated(const Node& a, const Node& b, const PatternTable& patterns) {
  return Stems(a).front() == Stems(b).front() || patterns.AreRelated(a, b);
}

bool IsConversion(const Node& node) {
  return node.results().size() == 1 && node.arg(0).value() != nullptr &&
         (IsRounding(node) || IsDequantize(node) || node.Has(Trait::kConverts));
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
