#include "graft/runtime/tuned/lowering/precision.h"

#include <ranges>
#include <vector>

#include "graft/runtime/tuned/lowering/layer_kernel.h"

namespace graft::tuned {
namespace {

bool OnlyPicks(const Operation& operation) {
  return operation.kernel() != nullptr && operation.kernel()->OnlyPicks();
}

// Whether rounding its first input beforehand would change nothing.
bool RoundsItsSource(const Dataflow& dataflow, const Operation& operation) {
  if (const auto* layer = operation.As<Layer>()) {
    return layer->bfloat16 && !layer->gate_input;
  }
  return OnlyPicks(operation) &&
         dataflow.arrays[operation.outputs.front()].in_bfloat16;
}

}  // namespace

void UseBfloat16(Dataflow& dataflow, bool everywhere, bool allow_winograd) {
  std::vector<bool> needs_floats;
  for (const Array& array : dataflow.arrays) {
    needs_floats.push_back(array.escapes || !IsFloat(array.dtype));
  }
  for (Operation& operation : std::views::reverse(dataflow.operations)) {
    auto* layer = operation.As<Layer>();
    if (layer != nullptr) {
      const Operand& source = operation.inputs.front();
      const bool as_modelled =
          layer->slides.empty() && layer->factors.empty() &&
          layer->weight.values.scalar_type() == at::kBFloat16 &&
          dataflow.arrays[source.array].dtype == at::kBFloat16;
      layer->bfloat16 = (everywhere || as_modelled) &&
                        GainsByBfloat16(*layer, source, allow_winograd);
    }
    if ((layer != nullptr || OnlyPicks(operation)) &&
        !needs_floats[operation.outputs.front()]) {
      dataflow.arrays[operation.outputs.front()].in_bfloat16 = true;
    }
    for (const Operand& input : operation.inputs) {
      if (&input != &operation.inputs.front() ||
          !RoundsItsSource(dataflow, operation)) {
        needs_floats[input.array] = true;
      }
    }
  }
  // Memory bounds a depthwise layer, so it gains only if it reads less.
  for (Operation& operation : dataflow.operations) {
    auto* layer = operation.As<Layer>();
    if (layer == nullptr || !IsDepthwise(*layer)) continue;
    layer->bfloat16 &=
        dataflow.arrays[operation.inputs.front().array].in_bfloat16;
  }
}

}  // namespace graft::tuned
