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

Recognized RecognizeConcat(const Call& call, const at::Tensor& result) {
  if (call.name() != "cat" && call.name() != "concat") return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const Dims axis, call.Ints("dim", 1));
  Operation operation{
      .what = Concat{.axis = (axis.front() + result.dim()) % result.dim()}};
  for (const at::Tensor& part : TensorsIn({call.arg("tensors")})) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(part));
    operation.AddInput(std::move(operand));
  }
  return operation;
}

absl::Status AddSteps(const Concat& concat, Lowering& lowering) {
  ProgramBuilder& builder = lowering.builder();
  const std::vector<Place> inputs = lowering.Inputs();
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
