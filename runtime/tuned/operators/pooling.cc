// Maximum and average pooling, and the mean of an image.

#include "graft/runtime/tuned/simd/pooling.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

// Over the last `axes` axes of input 0, before which are the channels.
struct Pooling final : Kernel {
  explicit Pooling(int64_t axes) : axes(axes) {}

  absl::Status Lower(Lowering& lowering) const override;
  std::vector<int> InputsAlong(const Operation& /*operation*/,
                               const Geometry& result,
                               int64_t axis) const override {
    // A mean may leave out the axes that it pools.
    const bool is_batch = axis == 0 && result.rank() == axes + 2;
    return is_batch ? std::vector{0} : std::vector<int>();
  }
  bool TakesIntegers() const override { return true; }
  bool OnlyPicks() const override { return windows.maximum; }

  int64_t axes;
  PoolingWindows windows;
};

absl::Status Pooling::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  Place source = lowering.Input(0);
  const int64_t rank = source.geometry.rank();
  const int64_t axis = rank - axes - 1;
  if (source.geometry.strides[axis] != 1) source = builder.Rows(source, axis);
  const Place output =
      builder.Result(WithInnermost(lowering.result().rank(), axis));

  PoolingKernel kernel{windows, source.format(), output.format()};
  Geometry& images = kernel.input.geometry;
  if (axis == 0) images = images.WithAxis(0);
  while (images.rank() < 5) images = images.WithAxis(2);
  const int64_t channels = images.sizes[1];
  kernel.output.geometry = {{lowering.result().count() / channels, channels},
                            {*output.geometry.RowStride(axis), 1}};
  builder.Emit(
      lowering.Describe("pooling", windows.maximum ? "maximum" : "average"),
      {source}, {output}, [kernel](void* const* data) {
        kernel.Run(data[0], data[1]);
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

std::vector<Window> AdaptiveWindows(int64_t input, int64_t outputs) {
  std::vector<Window> windows;
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t first = output * input / outputs;
    const int64_t end = ((output + 1) * input + outputs - 1) / outputs;
    windows.push_back({first, end - first, end - first});
  }
  return windows;
}

// With ceil_mode the last window may overhang even the padding, and that part
// of it never counts.
absl::StatusOr<std::vector<Window>> SlidingWindows(const kernels::Slide& slide,
                                                   int64_t input,
                                                   int64_t outputs,
                                                   bool count_padding) {
  std::vector<Window> windows;
  for (int64_t output = 0; output < outputs; ++output) {
    int64_t first = output * slide.stride - slide.pad_before;
    const int64_t end =
        std::min(first + slide.extent(), input + slide.pad_after);
    const int64_t padded_count = end - first;
    while (first < 0) first += slide.dilation;
    const int64_t count =
        (std::min(end, input) - first + slide.dilation - 1) / slide.dilation;
    if (count < 1) return Decline("a window holds nothing but padding");
    windows.push_back({first, count, count_padding ? padded_count : count});
  }
  return windows;
}

absl::Status ReadSlidingWindows(const Call& call, const Geometry& source,
                                const at::Tensor& result, Pooling& pooling) {
  const int64_t axes = pooling.axes;
  ABSL_ASSIGN_OR_RETURN(const Dims sizes, call.Ints("kernel_size", axes));
  ABSL_ASSIGN_OR_RETURN(const Dims strides, call.Ints("stride", axes, sizes));
  ABSL_ASSIGN_OR_RETURN(const Dims paddings, call.Ints("padding", axes));
  ABSL_ASSIGN_OR_RETURN(const Dims dilations, call.Ints("dilation", axes, {1}));
  for (int64_t axis = 0; axis < axes; ++axis) {
    pooling.windows.dilations[3 - axes + axis] = dilations[axis];
    ABSL_ASSIGN_OR_RETURN(
        pooling.windows.windows[3 - axes + axis],
        SlidingWindows({sizes[axis], strides[axis], dilations[axis],
                        paddings[axis], paddings[axis]},
                       source.sizes[source.rank() - axes + axis],
                       result.size(axis - axes),
                       call.Flag(call.node().arg("count_include_pad"))));
  }
  if (call.has("divisor_override")) {
    int64_t divisor = call.arg("divisor_override").toInt();
    for (std::vector<Window>& windows : pooling.windows.windows) {
      for (Window& window : windows) window.divisor = divisor;
      divisor = 1;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Operation> RecognizeWindows(const Call& call,
                                           const at::Tensor& result) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("self")));
  const absl::string_view name = call.name();
  Pooling pooling(name[name.find("pool") + 4] - '0');
  pooling.windows.maximum = absl::StrContains(name, "max");
  const Geometry& geometry = source.geometry;
  if (absl::StrContains(name, "adaptive")) {
    for (int64_t axis = -pooling.axes; axis < 0; ++axis) {
      pooling.windows.windows[3 + axis] = AdaptiveWindows(
          geometry.sizes[geometry.rank() + axis], result.size(axis));
    }
  } else {
    ABSL_RETURN_IF_ERROR(ReadSlidingWindows(call, geometry, result, pooling));
  }
  return Operation{.what = std::make_shared<Pooling>(std::move(pooling)),
                   .inputs = {std::move(source)}};
}

// A mean over the pixels of each image is a pooling.
Recognized RecognizeMean(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("self")));
  ABSL_ASSIGN_OR_RETURN(Dims axes, call.Ints("dim"));
  const int64_t rank = source.geometry.rank();
  if ((rank != 4 && rank != 5) || std::ssize(axes) != rank - 2)
    return std::nullopt;
  Pooling pooling(rank - 2);
  for (int64_t& axis : axes) axis = (axis + rank) % rank;
  absl::c_sort(axes);
  if (axes.front() != 2 || absl::c_adjacent_find(axes) != axes.end()) {
    return std::nullopt;
  }
  for (const int64_t axis : axes) {
    pooling.windows.windows[3 - rank + axis] =
        AdaptiveWindows(source.geometry.sizes[axis], 1);
  }
  return Operation{.what = std::make_shared<Pooling>(std::move(pooling)),
                   .inputs = {std::move(source)}};
}

}  // namespace

Recognized RecognizePooling(const Call& call, const at::Tensor& result) {
  if (absl::StrContains(call.name(), "_pool"))
    return RecognizeWindows(call, result);
  if (call.name() == "mean") return RecognizeMean(call);
  return std::nullopt;
}

}  // namespace graft::tuned
