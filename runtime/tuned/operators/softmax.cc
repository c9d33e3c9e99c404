// Softmax and its logarithm.

#include "graft/runtime/kernels/softmax.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

using Kind = kernels::Softmax::Kind;

struct SoftmaxKernel final : Kernel {
  SoftmaxKernel(Kind kind, int64_t axis) : kind(kind), axis(axis) {}

  absl::Status Lower(Lowering& lowering) const override;
  std::vector<int> InputsAlong(const Operation& /*operation*/,
                               const Geometry& /*result*/,
                               int64_t other) const override {
    return other == axis ? std::vector<int>() : std::vector{0};
  }

  Kind kind;
  int64_t axis;
};

absl::Status SoftmaxKernel::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const Geometry& result = lowering.result();
  const Place source = builder.Rows(lowering.Input(0), axis);
  const Place output =
      builder.Result(WithInnermost(result.rank(), axis), {source}, {source});
  const kernels::Softmax prepared{
      .kind = kind,
      .rows = result.count() / result.sizes[axis],
      .columns = result.sizes[axis],
      .input_stride = *source.geometry.RowStride(axis),
      .output_stride = *output.geometry.RowStride(axis)};
  builder.Emit(lowering.Describe("softmax", "rows"), {source}, {output},
               [prepared](void* const* data) {
                 kernels::Softmax call = prepared;
                 call.input = static_cast<float*>(data[0]);
                 call.output = static_cast<float*>(data[1]);
                 kernels::ApplySoftmax(call);
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

}  // namespace

std::optional<Forecast> ForecastSoftmax(const Call& call) {
  if (!call.node().Has(Trait::kSoftmax)) return std::nullopt;
  return Forecast{{call.SizesOf(call.node().arg(size_t{0}))},
                  Forecast::Layout::kElementwise};
}

Recognized RecognizeSoftmax(const Call& call, const at::Tensor& result) {
  if (!call.node().Has(Trait::kSoftmax)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg(size_t{0})));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, call.Axis("dim", result.dim()));
  const Kind kind = absl::StrContains(call.name(), "log")    ? Kind::kLogarithm
                    : absl::StrContains(call.name(), "safe") ? Kind::kSafe
                                                             : Kind::kPlain;
  return Operation{.what = std::make_shared<SoftmaxKernel>(kind, axis),
                   .inputs = {std::move(source)}};
}

}  // namespace graft::tuned
