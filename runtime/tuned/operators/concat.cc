// Concatenation. A part that its kernel has put in place costs nothing.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {

namespace {

bool Joins(const Call& call) {
  return call.name() == "cat" || call.name() == "concat";
}

}  // namespace

std::optional<Forecast> ForecastConcat(const Call& call) {
  if (!Joins(call)) return std::nullopt;
  const Tensors parts = TensorsIn({call.arg("tensors")});
  if (parts.empty()) return Forecast();
  const absl::StatusOr<int64_t> axis = call.Axis("dim", parts.front().dim());
  Dims sizes = GeometryOf(parts.front()).sizes;
  int64_t length = 0;
  for (const at::Tensor& part : parts) {
    if (!axis.ok() || part.dim() != std::ssize(sizes)) return Forecast();
    length += sizes[*axis] = part.size(*axis);
    if (!part.sizes().equals(sizes)) return Forecast();
  }
  sizes[*axis] = length;
  return Forecast{{sizes}};
}

Recognized RecognizeConcat(const Call& call, const at::Tensor& result) {
  const bool stacks = call.name() == "stack";
  if (!Joins(call) && !stacks) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, call.Axis("dim", result.dim()));
  Operation operation{.what = Concat{.axis = axis}};
  for (const at::Tensor& part : TensorsIn({call.arg("tensors")})) {
    if (part.numel() == 0) continue;
    if (part.scalar_type() != result.scalar_type() &&
        !(IsFloat(part.scalar_type()) && IsFloat(result.scalar_type()))) {
      return Decline("its parts differ in dtype");
    }
    Operand operand = call.storages().OperandOf(part);
    if (stacks) operand.geometry = operand.geometry.WithAxis(axis);
    operation.AddInput(std::move(operand));
  }
  return operation;
}

absl::Status AddSteps(const Concat& concat, Lowering& lowering) {
  ProgramBuilder& builder = lowering.builder();
  const std::vector<Place> inputs = lowering.InputsAsStored();
  Place whole = builder.Allocate(lowering.output(), lowering.OrderLike(inputs));
  whole.quantization = lowering.operation().quantization;
  int64_t start = 0;
  for (const Place& input : inputs) {
    const int64_t length = input.geometry.sizes[concat.axis];
    Place part = whole;
    part.geometry = whole.geometry.Narrowed(concat.axis, start, length);
    start += length;
    if (input.dtype != part.dtype ||
        !SameMeaning(input.quantization, part.quantization)) {
      builder.EmitPointwise(lowering.Describe("concat", ""), {input}, part, {});
    } else if (input.buffer != part.buffer ||
               !input.geometry.SameAs(part.geometry)) {
      builder.EmitCopy(lowering.Describe("concat", "copy"), input, part);
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::tuned
