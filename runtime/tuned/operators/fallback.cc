#include "graft/runtime/tuned/operators/fallback.h"

#include <ATen/ops/from_blob.h>

#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

at::Tensor Wrap(const Place& place, void* data) {
  return at::from_blob(data, place.geometry.sizes, place.geometry.strides,
                       place.dtype);
}

struct FallbackStep {
  absl::Status operator()(void* const* data) const {
    void* const* results_data = data + inputs.size();
    size_t next = 0;
    const auto take_input = [&](const at::Tensor& /*placeholder*/) {
      const size_t index = next++;
      at::Tensor input = Wrap(inputs[index], data[index]);
      if (index > 0 || !fallback.overwrites_first_input) return input;
      return Wrap(outputs.front(), results_data[0]).copy_(input);
    };
    Stack operands;
    for (const c10::IValue& operand : fallback.operands) {
      operands.push_back(MapTensors(operand, take_input));
    }
    Stack results;
    ABSL_RETURN_IF_ERROR(fallback.call.Run(operands, results));
    if (fallback.overwrites_first_input) return absl::OkStatus();

    const Tensors tensors = TensorsIn(results);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const at::Tensor& result = tensors.at(fallback.result_positions[i]);
      const at::Tensor output = Wrap(outputs[i], results_data[i]);
      if (result.sizes() != output.sizes()) {
        return absl::InternalError(absl::StrCat(
            node->label(), ": its result does not have the planned shape"));
      }
      output.copy_(result);
    }
    return absl::OkStatus();
  }

  const Node* node;
  Fallback fallback;
  std::vector<Place> inputs = {};
  std::vector<Place> outputs = {};
};

// True if its kernel fails on some layouts of an operand of `rank`, so that
// only the strides that the interpreter gives that will do.
bool NeedsTracedStrides(const Node& node, int64_t rank) {
  // These take channels-last for a batch of their own rank alone.
  if (absl::StartsWith(node.op(), "aten.pixel_")) return rank != 4;
  if (absl::StrContains(node.op(), "pool3d")) return rank != 5;
  return node.op() == "aten.native_group_norm";
}

bool IsChannelsLast(const Place& place) {
  const Geometry& geometry = place.geometry;
  return geometry.rank() >= 4 && !geometry.IsContiguous() &&
         geometry.RowStride(1);
}

}  // namespace

PlanStep DescribeFallback(const Node& node, std::string reason) {
  PlanStep step{.kind = PlanStep::Kind::kFallback,
                .kernel = "libtorch",
                .reason = std::move(reason)};
  NameNodes({&node}, step);
  return step;
}

// It reads its inputs in whatever layout they are.
absl::Status AddSteps(const Fallback& fallback, Lowering& lowering) {
  const Operation& operation = lowering.operation();
  ProgramBuilder& builder = lowering.builder();
  FallbackStep step{operation.nodes.front(), fallback};
  for (const Operand& input : operation.inputs) {
    Place place = builder.As(builder.dataflow().arrays[input.array].dtype,
                             builder.Find(input));
    // LibTorch tells layouts apart by the strides of axes of size 1 too.
    if (NeedsTracedStrides(*step.node, input.geometry.rank())) {
      place = builder.Dense(place, input.geometry.order());
      if (input.geometry.IsDense())
        place.geometry.strides = input.geometry.strides;
    } else if (IsChannelsLast(place) && place.geometry.IsDense()) {
      place.geometry.strides =
          Geometry::Dense(place.geometry.sizes,
                          WithInnermost(place.geometry.rank(), 1))
              .strides;
    } else if (place.geometry.IsContiguous()) {
      place.geometry.strides =
          Geometry::Dense(place.geometry.sizes, RowMajor(place.geometry.rank()))
              .strides;
    }
    step.inputs.push_back(std::move(place));
  }
  // Most operators give channels-last results for such an input.
  const auto image = absl::c_find_if(step.inputs, IsChannelsLast);
  for (const int output : operation.outputs) {
    const Array& array = builder.dataflow().arrays[output];
    const Geometry& geometry = array.geometry;
    const bool follows =
        image != step.inputs.end() && image->geometry.rank() == geometry.rank();
    step.outputs.push_back(builder.Allocate(
        output, follows ? WithInnermost(geometry.rank(), 1) : geometry.order(),
        array.dtype));
  }
  builder.Emit(DescribeFallback(*step.node, step.fallback.reason), step.inputs,
               step.outputs, step);
  builder.MarkForeign();
  return absl::OkStatus();
}

}  // namespace graft::tuned
