// The product of two batches of matrices, neither of which is a constant
// weight.

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/lowering/onednn.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

constexpr int64_t kMaxMatmulRank = 6;

struct BatchedMatmul final : Kernel {
  absl::Status Lower(Lowering& lowering) const override;
};

absl::Status BatchedMatmul::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const int64_t rank = lowering.result().rank();
  AxisOrder transposed = RowMajor(rank);
  std::swap(transposed[rank - 2], transposed[rank - 1]);
  std::vector<Place> inputs = lowering.Inputs();
  std::vector<Geometry> layouts;
  for (Place& input : inputs) {
    const AxisOrder order =
        !input.geometry.IsContiguous() && input.geometry.IsDense(transposed)
            ? transposed
            : RowMajor(rank);
    input = builder.Dense(input, order);
    layouts.push_back(Geometry::Dense(input.geometry.sizes, order));
  }
  const Place output = builder.Allocate(lowering.output(), RowMajor(rank));
  ABSL_ASSIGN_OR_RETURN(const OneDnnKernel kernel,
                        OneDnnMatmul(layouts[0], layouts[1], output.geometry));
  PlanStep step = lowering.Describe("matmul", kernel.implementation);
  step.flops = 2 * lowering.result().count() * layouts[0].sizes.back();
  builder.Emit(
      std::move(step), inputs, {output},
      [kernel](void* const* data) {
        kernel.run(data[0], data[1], data[2],
                   kernel.scratch_bytes > 0 ? data[3] : nullptr);
        return absl::OkStatus();
      },
      kernel.scratch_bytes);
  return absl::OkStatus();
}

}  // namespace

Recognized RecognizeMatmul(const Call& call, const at::Tensor& result) {
  const absl::string_view name = call.name();
  if (name != "matmul" && name != "bmm" && name != "mm") return std::nullopt;
  Operation operation{.what = std::make_shared<BatchedMatmul>()};
  for (const size_t index : {0, 1}) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.arg(index)));
    Dims sizes = operand.geometry.sizes;
    if (sizes.size() < 2 || result.dim() > kMaxMatmulRank) {
      return Decline("its operands are not matrices");
    }
    while (std::ssize(sizes) < result.dim()) sizes.insert(sizes.begin(), 1);
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    operation.AddInput(std::move(operand));
  }
  return operation;
}

}  // namespace graft::tuned
