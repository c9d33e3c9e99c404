// The calls that only move elements, in a way that a view can describe.

#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>

#include <cstddef>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

bool Reshapes(const Call& call) {
  return call.name() == "reshape" || call.name() == "reshape_as" ||
         call.name() == "flatten";
}

bool KeepsSizes(const Call& call) {
  return IsCast(call) || call.name() == "clone" || call.name() == "contiguous";
}

// Windowed attention pads its images even where they need none.
bool PadsNothing(const Call& call) {
  return (call.name() == "pad" || call.name() == "constant_pad_nd") &&
         absl::c_all_of(call.Ints("pad").value_or(Dims{1}),
                        [](int64_t width) { return width == 0; });
}

// A view of `source` that has the elements of the result in row-major order, if
// `call` only repeats or shuffles them.
std::optional<Geometry> Rearranged(const Call& call, Geometry source) {
  const absl::string_view name = call.name();
  const int64_t rank = source.rank();
  if (name == "repeat") {
    const Dims repeats = call.Ints("repeats").value();
    while (source.rank() < std::ssize(repeats)) source = source.WithAxis(0);
    for (int64_t axis = source.rank() - 1; axis >= 0; --axis) {
      source = source.WithAxis(axis, repeats[axis]);
    }
    return source;
  }
  if (name == "repeat_interleave" && call.arg("repeats").isInt()) {
    return source.WithAxis(call.Axis("dim", rank).value_or(rank - 1) + 1,
                           call.arg("repeats").toInt());
  }
  if (name == "pixel_shuffle") {
    const int64_t factor = call.arg("upscale_factor").toInt();
    // From [c, i, j, h, w] to [c, h, i, w, j].
    return source.Split(rank - 3, factor)
        .Split(rank - 3, factor)
        .Transposed(rank - 2, rank)
        .Transposed(rank - 1, rank)
        .Transposed(rank, rank + 1);
  }
  return std::nullopt;
}

}  // namespace

bool IsCast(const Call& call) {
  return call.name() == "to" || call.name() == "_to_copy" ||
         call.name() == "type_as" || call.name() == "copy";
}

at::Tensor CastSource(const Call& call) {
  const c10::IValue source = call.arg(call.name() == "copy" ? 1 : 0);
  return source.isTensor() ? source.toTensor() : at::Tensor();
}

std::optional<Forecast> ForecastCopy(const Call& call) {
  const absl::string_view name = call.name();
  // The two commonest views are worth a rule too.
  const bool transposes = call.node().target() == "aten.transpose.int";
  const bool views = call.node().target() == "aten.view.default";
  if (!transposes && !views && name != "reshape" && !KeepsSizes(call))
    return std::nullopt;
  const c10::IValue first = call.arg(size_t{0});
  if (!first.isTensor()) return Forecast();
  const at::Tensor& tensor = first.toTensor();
  const Dims sizes(tensor.sizes().begin(), tensor.sizes().end());
  if (transposes) {
    const absl::StatusOr<int64_t> one = call.Axis("dim0", tensor.dim());
    const absl::StatusOr<int64_t> other = call.Axis("dim1", tensor.dim());
    if (!one.ok() || !other.ok()) return Forecast();
    const Geometry view = GeometryOf(tensor).Transposed(*one, *other);
    return Forecast{{view.sizes}, Forecast::Layout::kView, view.strides};
  }
  if (name == "copy") {
    return BroadcastSizes(sizes, call.SizesOf(call.node().arg(1))) == sizes
               ? Forecast{{sizes}}
               : Forecast();
  }
  if (!views && name != "reshape") return Forecast{{sizes}};
  const at::DimVector wanted = at::infer_size_dv(
      call.Ints(views ? "size" : "shape").value(), tensor.numel());
  Forecast forecast{{Dims(wanted.begin(), wanted.end())},
                    Forecast::Layout::kRowMajor};
  if (const auto strides =
          at::detail::computeStride(tensor.sizes(), tensor.strides(), wanted)) {
    forecast.layout = Forecast::Layout::kView;
    forecast.strides.assign(strides->begin(), strides->end());
  }
  return views && forecast.layout != Forecast::Layout::kView ? Forecast()
                                                             : forecast;
}

Recognized RecognizeCopy(const Call& call, const at::Tensor& result) {
  const at::Tensor source = CastSource(call);
  if (!source.defined() || source.scalar_type() != result.scalar_type()) {
    return std::nullopt;
  }
  std::optional<Geometry> view;
  if (KeepsSizes(call) || PadsNothing(call)) {
    view = GeometryOf(source).BroadcastTo(result.sizes());
  } else if (result.is_contiguous()) {
    view = Reshapes(call) ? GeometryOf(source)
                          : Rearranged(call, GeometryOf(source));
  }
  if (!view) return std::nullopt;
  Operand operand = call.storages().OperandOf(source);
  // That of a constant is its own.
  view->offset = operand.geometry.offset;
  operand.geometry = *std::move(view);
  return Operation{.what = Copy(), .inputs = {std::move(operand)}};
}

// Nothing writes an array that is still needed, so a copy can be its source
// until a reader needs another layout.
absl::Status AddSteps(const Copy& /*copy*/, Lowering& lowering) {
  ProgramBuilder& builder = lowering.builder();
  builder.Settle(lowering.output(),
                 builder.Find(lowering.operation().inputs.front()));
  return absl::OkStatus();
}

}  // namespace graft::tuned
