// Linear, bilinear and bicubic resizing. LibTorch's own functions say where
// each output lies among the inputs.

#include "graft/runtime/tuned/operators/resize.h"

#include <ATen/native/UpSample.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/simd/resize.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

using Taps = ResizeKernel::Taps;

struct Resize final : Kernel {
  absl::Status Lower(Lowering& lowering) const override;

  ResizeKernel kernel;
};

absl::Status Resize::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  Place source = lowering.Input(0);
  if (source.geometry.strides[1] != 1) source = builder.Rows(source, 1);
  const Place output = builder.Result(WithInnermost(source.geometry.rank(), 1));
  ResizeKernel placed = kernel;
  placed.input = source.geometry.rank() == 4 ? source.geometry
                                             : source.geometry.WithAxis(2);
  placed.output_stride = *output.geometry.RowStride(1);
  builder.Emit(lowering.Describe("resize", "taps"), {source}, {output},
               [placed = std::move(placed)](void* const* data) {
                 placed.Run(static_cast<float*>(data[0]),
                            static_cast<float*>(data[1]));
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

std::vector<Taps> TapsOf(int64_t from, int64_t to, std::optional<double> scale,
                         bool aligned, bool cubic) {
  const auto ratio =
      at::native::area_pixel_compute_scale<float>(from, to, aligned, scale);
  std::vector<Taps> all(to, {.count = cubic ? 4 : 2});
  for (int64_t i = 0; i < to; ++i) {
    auto& [indices, weights, count] = all[i];
    if (!cubic) {
      at::native::compute_source_index_and_lambda(indices[0], indices[1],
                                                  weights[0], weights[1], ratio,
                                                  i, from, to, aligned);
      continue;
    }
    int64_t before = 0;
    float fraction = 0;
    at::native::guard_index_and_lambda(
        at::native::area_pixel_compute_source_index(ratio, i, aligned, cubic),
        from, before, fraction);
    at::native::get_cubic_upsample_coefficients(weights.data(), fraction);
    for (int tap = 0; tap < count; ++tap) {
      indices[tap] = std::clamp<int64_t>(before + tap - 1, 0, from - 1);
    }
  }
  return all;
}

}  // namespace

absl::StatusOr<std::optional<double>> ScaleAlong(const Call& call, int64_t axis,
                                                 int64_t from, int64_t to) {
  const c10::IValue factors = call.arg("scale_factors");
  // The other overloads end in an argument for each axis.
  const int64_t axes_after = call.arg(size_t{0}).toTensor().dim() - axis;
  const c10::IValue factor =
      factors.isList() ? factors.toListRef()[axis - 2]
                       : call.arg(call.node().args().size() - axes_after);
  if (call.node().target().ends_with(".vec") ? !factors.isList()
                                             : factor.isNone()) {
    return std::nullopt;
  }
  const double scale = factor.toScalar().toDouble();
  // LibTorch's kernels do not agree on whether these sizes override the factor.
  if ((to == from && scale != 1) || (to == 2 * from && scale != 2)) {
    return Decline("its scale factor disagrees with its sizes");
  }
  return scale;
}

Recognized RecognizeResize(const Call& call, const at::Tensor& result) {
  const bool cubic = call.name() == "upsample_bicubic2d";
  if (!cubic && call.name() != "upsample_bilinear2d" &&
      call.name() != "upsample_linear1d") {
    return std::nullopt;
  }
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg(size_t{0})));
  auto resize = std::make_shared<Resize>();
  for (int64_t axis = 2; axis < result.dim(); ++axis) {
    const int64_t from = source.geometry.sizes[axis];
    ABSL_ASSIGN_OR_RETURN(const std::optional<double> scale,
                          ScaleAlong(call, axis, from, result.size(axis)));
    (axis + 1 < result.dim() ? resize->kernel.down : resize->kernel.across) =
        TapsOf(from, result.size(axis), scale,
               call.Flag(call.node().arg("align_corners")), cubic);
  }
  return Operation{.what = std::move(resize), .inputs = {std::move(source)}};
}

}  // namespace graft::tuned
