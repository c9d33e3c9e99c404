#include "graft/numeric_suite/logged/watchers.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty_strided.h>

#include "graft/ir/status.h"

namespace graft::logged {

absl::Status Recorder::After(const Node& node,
                             absl::Span<c10::IValue> results) {
  for (const Value* value : node.results()) {
    const auto entry = wanted_.find(value->name());
    const c10::IValue& result = results[value->index()];
    if (entry == wanted_.end() || !result.isTensor()) continue;
    const at::Tensor& tensor = result.toTensor();
    if (!tensor.defined()) continue;
    entry->second =
        tensor.is_quantized() ? tensor.dequantize() : tensor.detach().clone();
  }
  return absl::OkStatus();
}

absl::Status Substituter::After(const Node& node,
                                absl::Span<c10::IValue> results) {
  ABSL_RETURN_IF_ERROR(Recorder::After(node, results));
  for (const Value* value : node.results()) {
    const auto entry = logged_.find(value->name());
    c10::IValue& result = results[value->index()];
    if (entry != logged_.end() && result.isTensor()) {
      Substitute(*value, entry->second, result);
    }
  }
  return absl::OkStatus();
}

// Later calls rely on the result's strides, and on what shares its memory.
void Substituter::Substitute(const Value& value, const at::Tensor& logged,
                             c10::IValue& result) const {
  const at::Tensor tensor = result.toTensor();
  // A wrong index would end the run, so integers are only compared.
  if (!tensor.defined() || !tensor.is_floating_point() ||
      tensor.layout() != at::kStrided || tensor.sizes() != logged.sizes() ||
      at::has_internal_overlap(tensor) == at::MemOverlap::Yes) {
    return;
  }
  const at::NoGradGuard no_grad;
  const NodeEffects effects = EffectsOf(*value.node());
  const bool fresh = effects.aliases.empty() && value.node()->blocks().empty();
  const bool in_place = !effects.writes.empty() && !effects.barrier;
  if (fresh || in_place) {
    tensor.copy_(logged);
  } else if (effects_.WriterAfter(value, *value.node()) == nullptr) {
    // A view may be of a weight, which other models share.
    result =
        at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options())
            .copy_(logged);
  }
}

}  // namespace graft::logged
