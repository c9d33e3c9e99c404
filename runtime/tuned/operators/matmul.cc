// The product of two batches of matrices, neither of which is a constant
// weight.

#include <algorithm>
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
#include "graft/runtime/kernels/matrix.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

struct BatchedMatmul final : Kernel {
  absl::Status Lower(Lowering& lowering) const override;
};

// The matrix of `place` that has the row-major number `index`.
kernels::Matrix MatrixOf(const Format& format, const void* data,
                         int64_t index) {
  const Geometry& geometry = format.geometry;
  const int64_t batch_axes = geometry.rank() - 2;
  return {
      static_cast<const char*>(data) + OffsetOf(geometry, batch_axes, index) *
                                           kernels::SizeOf(format.element),
      geometry.sizes[batch_axes],
      geometry.sizes.back(),
      geometry.strides[batch_axes],
      geometry.strides.back(),
      format.element};
}

absl::Status BatchedMatmul::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const Geometry& result = lowering.result();
  const int64_t last = result.rank() - 1;
  const auto is_dense_along = [](const Place& place, int64_t axis) {
    return place.geometry.strides[axis] == 1 || place.geometry.sizes[axis] == 1;
  };
  Place left = lowering.Input(0);
  Place right = builder.Find(lowering.operation().inputs[1]);
  if (!is_dense_along(left, last)) left = builder.Rows(left, last);
  if (!is_dense_along(right, last) && !is_dense_along(right, last - 1)) {
    right = builder.Rows(right, last);
  }
  const Place output = builder.Allocate(lowering.output(), RowMajor(last + 1));
  PlanStep step = lowering.Describe("matmul", "batched");
  step.flops = 2 * result.count() * left.geometry.sizes.back();
  builder.Emit(
      std::move(step), {left, right}, {output},
      [first = left.format(), second = right.format(), count = result.count(),
       each = result.sizes[last - 1] * result.sizes[last]](void* const* data) {
        kernels::MultiplyMatrices(count / each, [&](int64_t index) {
          return kernels::MatrixProduct{
              MatrixOf(first, data[0], index), MatrixOf(second, data[1], index),
              static_cast<float*>(data[2]) + index * each};
        });
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

bool Multiplies(const Call& call) {
  return call.name() == "matmul" || call.name() == "bmm" || call.name() == "mm";
}

}  // namespace

std::optional<Forecast> ForecastMatmul(const Call& call) {
  if (!Multiplies(call)) return std::nullopt;
  const Dims left = call.SizesOf(call.node().arg(size_t{0}));
  const Dims right = call.SizesOf(call.node().arg(1));
  if (left.size() < 2 || left.size() != right.size() ||
      left.back() != right.end()[-2]) {
    return Forecast();
  }
  // Which sizes are 1 is known to be the same as when LibTorch took such a
  // call.
  std::optional<Dims> sizes =
      BroadcastSizes(absl::MakeConstSpan(left).first(left.size() - 2),
                     absl::MakeConstSpan(right).first(left.size() - 2));
  if (!sizes) return Forecast();
  sizes->insert(sizes->end(), {left.end()[-2], right.back()});
  return Forecast{{*std::move(sizes)}};
}

Recognized RecognizeMatmul(const Call& call, const at::Tensor& result) {
  if (!Multiplies(call)) return std::nullopt;
  Operation operation{.what = std::make_shared<BatchedMatmul>()};
  for (const size_t index : {0, 1}) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.arg(index)));
    const Dims& own = operand.geometry.sizes;
    if (own.size() < 2) return Decline("its operands are not matrices");
    Dims sizes(result.sizes().begin(), result.sizes().end());
    if (sizes.size() < own.size())
      return Decline("its operands are not matrices");
    std::copy(own.end() - 2, own.end(), sizes.end() - 2);
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    operation.AddInput(std::move(operand));
  }
  return operation;
}

}  // namespace graft::tuned
