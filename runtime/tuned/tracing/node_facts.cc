#include "graft/runtime/tuned/tracing/node_facts.h"

#include <initializer_list>
#include <optional>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graft/ir/effects.h"
#include "graft/model/autocast.h"
#include "graft/ops/attention.h"
#include "graft/ops/batch_norm.h"
#include "graft/ops/quantization.h"
#include "graft/ops/weighted_layer.h"

namespace graft::tuned {
namespace {

bool Writes(const Node& node) {
  return node.schema() != nullptr && node.schema()->Writes();
}

// These may work in place, which changes elements and nothing else.
bool ChangesOnlyElements(const Node& node) {
  return node.Has(Trait::kRewritesElements) ||
         (node.Has(Trait::kPointwise) && !node.Has(Trait::kRandom));
}

}  // namespace

bool IsInPlace(const Node& node) {
  return node.schema() != nullptr && node.schema()->IsInPlace();
}

bool HasStaticShapes(const Node& node) {
  // A custom operator may carry PyTorch's tag, and yet keep state of its own.
  if (node.Has(Trait::kPointwise) && !absl::StartsWith(node.op(), "aten."))
    return false;
  if (Writes(node)) return IsInPlace(node) && ChangesOnlyElements(node);
  return ChangesOnlyElements(node) || node.Has(Trait::kStaticShapes) ||
         node.Has(Trait::kViewOrQuery) || node.Has(Trait::kFill) ||
         IsHeavy(node) || AsBatchNorm(node) || IsQuantizationCall(node);
}

bool IsFunction(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction || !node.blocks().empty() ||
      node.Has(Trait::kAmbient))
    return false;
  if (node.Has(Trait::kAssertion) || node.Has(Trait::kPrimitive)) return true;
  // A custom operator may keep state of its own.
  const bool known =
      HasStaticShapes(node) || absl::c_any_of(
                                   std::initializer_list<absl::string_view>{
                                       "aten.", "operator.", "torch.", "math."},
                                   [&](absl::string_view prefix) {
                                     return node.target().starts_with(prefix);
                                   });
  const NodeEffects effects = EffectsOf(node);
  return known && !node.results().empty() && !Writes(node) &&
         effects.writes.empty() && !effects.random && !effects.observable &&
         !effects.barrier;
}

bool IsBranchOrWrapper(const Node& node) {
  return node.Has(Trait::kBranch) ||
         (node.Has(Trait::kWrapper) && node.blocks().size() == 1 &&
          !IsUnderAutocast(*node.blocks().front()->output()));
}

bool IsHeavy(const Node& node) {
  const std::optional<WeightedLayer> layer = AsWeightedLayer(node);
  // The sizes of a packed sequence's results are among its elements.
  return (layer && node.arg("batch_sizes").is_none()) ||
         node.Has(Trait::kBatchedMatmul) || AsAttention(node);
}

}  // namespace graft::tuned
