#include "graft/runtime/tuned/tracing/recognize.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

constexpr int64_t kMaxMatmulRank = 6;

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
                       call.Flag("count_include_pad")));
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

absl::StatusOr<Operation> RecognizePooling(const Call& call,
                                           const at::Tensor& result) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("self")));
  const absl::string_view name = call.name();
  Pooling pooling{.axes = name[name.find("pool") + 4] - '0',
                  .windows = {.maximum = absl::StrContains(name, "max")}};
  const Geometry& geometry = source.geometry;
  if (absl::StrContains(name, "adaptive")) {
    for (int64_t axis = -pooling.axes; axis < 0; ++axis) {
      pooling.windows.windows[3 + axis] = AdaptiveWindows(
          geometry.sizes[geometry.rank() + axis], result.size(axis));
    }
  } else {
    ABSL_RETURN_IF_ERROR(ReadSlidingWindows(call, geometry, result, pooling));
  }
  return Operation{.what = std::move(pooling), .inputs = {std::move(source)}};
}

// A mean over the pixels of each image is a pooling.
absl::StatusOr<Operation> RecognizeMean(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("self")));
  const int64_t rank = source.geometry.rank();
  Pooling pooling{.axes = rank - 2};
  constexpr absl::string_view kReason = "it is not over the pixels of images";
  if (rank != 4 && rank != 5) return Decline(kReason);
  ABSL_ASSIGN_OR_RETURN(Dims axes, call.Ints("dim", rank - 2));
  for (int64_t& axis : axes) axis = (axis + rank) % rank;
  absl::c_sort(axes);
  if (axes.front() != 2 || absl::c_adjacent_find(axes) != axes.end()) {
    return Decline(kReason);
  }
  for (const int64_t axis : axes) {
    pooling.windows.windows[3 - rank + axis] =
        AdaptiveWindows(source.geometry.sizes[axis], 1);
  }
  return Operation{.what = std::move(pooling), .inputs = {std::move(source)}};
}

absl::StatusOr<Operation> RecognizeLayerNorm(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("input")));
  ABSL_ASSIGN_OR_RETURN(const double epsilon, call.Number("eps"));
  const c10::IValue shape = call.arg("normalized_shape");
  const size_t axes = shape.isList() ? shape.toListRef().size() : 1;
  LayerNorm norm{.columns = 1, .epsilon = static_cast<float>(epsilon)};
  for (size_t i = 1; i <= axes; ++i) {
    norm.columns *= *(source.geometry.sizes.end() - i);
  }
  Operation operation{.inputs = {std::move(source)}};
  for (const auto& [name, input] : {std::pair("weight", &norm.weight_input),
                                    std::pair("bias", &norm.bias_input)}) {
    if (!call.has(name)) continue;
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.arg(name)));
    *input = operation.AddInput(std::move(operand));
  }
  operation.what = norm;
  return operation;
}

absl::StatusOr<Operation> RecognizeAttention(const Call& call,
                                             const at::Tensor& result) {
  Operation operation;
  for (const char* name : {"query", "key", "value"}) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.arg(name)));
    const Dims& sizes = operand.geometry.sizes;
    if (sizes.size() != 4 || result.dim() != 4 || sizes[0] != result.size(0) ||
        sizes[1] != result.size(1)) {
      return Decline("its operands differ in batch or heads, or are not 4-D");
    }
    operation.AddInput(std::move(operand));
  }
  const Dims key = operation.inputs[1].geometry.sizes;
  if (key[2] != operation.inputs[2].geometry.sizes[2]) {
    return Decline("its keys and values differ in number");
  }
  if (call.has("attn_mask")) {
    const at::Tensor mask = call.arg("attn_mask").toTensor();
    if ((mask.scalar_type() != at::kBool && mask.scalar_type() != at::kFloat) ||
        mask.dim() > 4 || call.Flag("is_causal")) {
      return Decline("its mask is of an unusual kind");
    }
    const bool is_static = call.storages().IsStatic(mask);
    // Vision transformers pass a mask that hides nothing.
    if (!is_static || mask.scalar_type() != at::kBool ||
        !mask.all().item<bool>()) {
      Operand operand = call.storages().OperandOf(mask);
      operand.geometry = operand.geometry.BroadcastTo(
          {key[0], key[1], result.size(2), key[2]});
      operation.AddInput(std::move(operand));
    }
  }
  operation.what =
      Attention{.scale = static_cast<float>(call.Number("scale").value_or(
                    1 / std::sqrt(static_cast<double>(key[3])))),
                .causal = call.Flag("is_causal")};
  return operation;
}

absl::StatusOr<Operation> RecognizeBatchedMatmul(const Call& call,
                                                 const at::Tensor& result) {
  Operation operation{.what = BatchedMatmul()};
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

absl::StatusOr<Operation> RecognizeConcat(const Call& call,
                                          const at::Tensor& result) {
  ABSL_ASSIGN_OR_RETURN(const Dims axis, call.Ints("dim", 1));
  Operation operation{
      .what = Concat{.axis = (axis.front() + result.dim()) % result.dim()}};
  for (const at::Tensor& part : TensorsIn({call.arg("tensors")})) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(part));
    operation.AddInput(std::move(operand));
  }
  return operation;
}

bool IsCopy(const Call& call, const at::Tensor& result) {
  const absl::string_view name = call.name();
  // Windowed attention pads its images even where they need none.
  const c10::IValue widths = call.arg("pad");
  const bool pads_nothing =
      name == "pad" && widths.isList() &&
      absl::c_all_of(widths.toListRef(), [](const c10::IValue& width) {
        return width.isInt() && width.toInt() == 0;
      });
  const bool reshapes =
      name == "reshape" || name == "reshape_as" || name == "flatten";
  if (!pads_nothing && !reshapes && name != "clone" && name != "contiguous" &&
      name != "to" && name != "_to_copy") {
    return false;
  }
  const c10::IValue source = call.arg(size_t{0});
  return source.isTensor() &&
         source.toTensor().scalar_type() == result.scalar_type() &&
         (result.is_contiguous() ||
          source.toTensor().sizes() == result.sizes());
}

}  // namespace

absl::StatusOr<Operation> Recognize(const Call& call,
                                    const at::Tensor& result) {
  const absl::string_view name = call.name();
  if (result.numel() == 0) return Decline("its result is empty");
  if (IsCopy(call, result)) {
    return Operation{
        .what = Copy(),
        .inputs = {call.storages().OperandOf(call.arg(size_t{0}).toTensor())}};
  }
  if (auto pointwise = RecognizePointwise(call, result)) return *pointwise;
  if (result.scalar_type() != at::kFloat) {
    return Decline("its result is not float32");
  }
  if (absl::StrContains(name, "_pool")) return RecognizePooling(call, result);
  if (name == "mean") return RecognizeMean(call);
  if (name.ends_with("layer_norm")) return RecognizeLayerNorm(call);
  if (name == "scaled_dot_product_attention") {
    return RecognizeAttention(call, result);
  }
  if (name == "matmul" || name == "bmm" || name == "mm") {
    return RecognizeBatchedMatmul(call, result);
  }
  if (name == "cat" || name == "concat") return RecognizeConcat(call, result);
  return Decline("no tuned kernel does this");
}

}  // namespace graft::tuned
