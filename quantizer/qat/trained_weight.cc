#include "graft/quantizer/qat/trained_weight.h"

#include <ATen/ops/where.h>

#include "absl/status/status.h"
#include "graft/model/constants.h"

namespace graft::qat {
namespace {

using Granularity = Encoding::Granularity;

// Folding rounds to float32, and so may training's own undoing of a fold.
bool AreClose(const at::Tensor& a, const at::Tensor& b) {
  return a.allclose(b, /*rtol=*/1e-5, /*atol=*/0);
}

}  // namespace

absl::StatusOr<EncodedWeight> EncodeAsTrained(const at::Tensor& weight,
                                              const FakeQuantization& call) {
  Encoding encoding = call.encoding;
  IntegerGrid& grid = encoding.grid;
  if (!weight.isfinite().all().item<bool>()) {
    return absl::InvalidArgumentError(
        "its weight is not finite; the training has diverged");
  }
  if (encoding.axis < 0 || encoding.axis >= weight.dim() ||
      call.scales.numel() != (encoding.granularity == Granularity::kChannel
                                  ? weight.size(encoding.axis)
                                  : 1)) {
    return absl::InvalidArgumentError("its scales do not fit its weight");
  }
  at::Tensor scales = call.scales;
  at::Tensor zero_points = call.zero_points;
  // PyTorch's symmetric observer gives a zero point to a channel of one sign,
  // and its own conversion drops that. So does this, as int8 kernels need.
  if (grid.symmetric && grid.min < 0) {
    const at::Tensor reach =
        zero_points.sub(grid.min).maximum(zero_points.neg().add(grid.max));
    scales =
        at::where(zero_points.eq(0), scales, scales.mul(reach).div(grid.max));
    zero_points = zero_points.mul(0);
  }
  grid.symmetric = grid.min < 0 && !zero_points.any().item<bool>();
  EncodedWeight encoded = {
      .scales = AlongAxis(scales, weight.dim(), encoding.axis),
      .zero_points = AlongAxis(zero_points, weight.dim(), encoding.axis),
      .encoding = encoding};
  // The order of operations is PyTorch's, so that ties round the same way.
  encoded.values = weight.mul(encoded.scales.reciprocal())
                       .round_()
                       .add_(encoded.zero_points)
                       .clamp_(grid.min, grid.max)
                       .to(ToScalarType(grid.dtype))
                       .contiguous();
  return encoded;
}

absl::StatusOr<EncodedWeight> EncodeFolded(const at::Tensor& folded,
                                           const EncodedWeight& trained,
                                           int64_t axis) {
  const at::Tensor before = trained.ToFloat();
  if (AreClose(before, folded)) return trained;
  const auto rows = [&](const at::Tensor& weight) {
    return weight.movedim(axis, 0).flatten(1).to(at::kDouble);
  };
  const at::Tensor factors = AlongAxis(rows(folded)
                                           .mul(rows(before))
                                           .sum(1)
                                           .div(rows(before).square().sum(1))
                                           .nan_to_num(0)
                                           .to(at::kFloat),
                                       folded.dim(), axis);
  EncodedWeight scaled = trained;
  const IntegerGrid& grid = trained.encoding.grid;
  scaled.encoding = {grid, Granularity::kChannel, axis};
  // A scale is positive, so the integers take the factor's sign.
  scaled.scales = trained.scales.mul(factors.abs().add(factors.eq(0)));
  scaled.zero_points =
      trained.zero_points.expand_as(scaled.scales).contiguous();
  scaled.values = trained.values.sub(trained.zero_points)
                      .mul(factors.sign())
                      .add_(trained.zero_points)
                      .clamp_(grid.min, grid.max)
                      .to(trained.values.scalar_type());
  if (scaled.scales.numel() == factors.numel() &&
      AreClose(scaled.ToFloat(), folded)) {
    return scaled;
  }
  return Encode(folded,
                {{DType::kInt8, -127, 127, true}, Granularity::kChannel, axis});
}

}  // namespace graft::qat
