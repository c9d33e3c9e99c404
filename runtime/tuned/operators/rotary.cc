#include "graft/runtime/tuned/operators/rotary.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/simd/rotary.h"

namespace graft::tuned {
namespace {

struct RotaryEmbedding final : Kernel {
  absl::Status Lower(Lowering& lowering) const override;
  std::vector<int> InputsAlong(const Operation& /*operation*/,
                               const Geometry& result,
                               int64_t axis) const override {
    return axis + 1 < result.rank() ? std::vector{0, 1, 2} : std::vector<int>();
  }
};

absl::Status RotaryEmbedding::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const int64_t last = lowering.result().rank() - 1;
  std::vector<Place> inputs;
  for (const Operand& input : lowering.operation().inputs) {
    inputs.push_back(builder.As(at::kFloat, builder.FindAlong(input, last)));
  }
  AxisOrder order = inputs.front().geometry.order();
  absl::c_stable_partition(order, [&](int64_t axis) { return axis != last; });
  const Place output = builder.Allocate(lowering.output(), order);
  builder.Emit(lowering.Describe("rotary", "rows"), inputs, {output},
               [kernel = RotaryKernel{{inputs[0].geometry, inputs[1].geometry,
                                       inputs[2].geometry, output.geometry}}](
                   void* const* data) {
                 kernel.Run(data);
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Operation> Rotary(const Operand& x, const Operand& cos,
                                 const Operand& sin) {
  const Dims& sizes = x.geometry.sizes;
  Operation operation{.what = std::make_shared<RotaryEmbedding>(),
                      .inputs = {x, cos, sin}};
  for (Operand& input : operation.inputs) {
    if (BroadcastSizes(sizes, input.geometry.sizes) != sizes) {
      return Decline("its angles do not broadcast to its rows");
    }
    input.geometry = input.geometry.BroadcastTo(sizes);
  }
  return operation;
}

}  // namespace graft::tuned
