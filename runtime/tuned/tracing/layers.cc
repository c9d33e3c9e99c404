#include "graft/runtime/tuned/tracing/layers.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/tracing/operators.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

// Far above any real stride or padding, and far below any overflow.
constexpr int64_t kMaxSlide = 1 << 20;

bool IsConvolution(absl::string_view name) {
  return name.starts_with("conv") || name == "_convolution";
}

absl::string_view WeightName(absl::string_view name) {
  if (name == "matmul") return "other";
  return name == "mm" || name == "addmm" ? "mat2" : "weight";
}

std::optional<at::Tensor> ConstantOf(const MethodFacts& facts,
                                     const Argument& argument) {
  if (argument.value() == nullptr) return std::nullopt;
  const absl::StatusOr<c10::IValue> value = facts.Constant(*argument.value());
  if (!value.ok() || !value->isTensor() || !IsPlain(value->toTensor())) {
    return std::nullopt;
  }
  return value->toTensor();
}

bool Is(const Argument& argument, DType dtype) {
  return argument == Argument(dtype);
}

std::optional<Weight> PerChannelWeight(const MethodFacts& facts,
                                       const Node& node, Weight weight) {
  const int64_t rank = weight.values.dim();
  const int64_t axis = node.arg("axis").AsInt().value_or(rank);
  if (axis < 0 || axis >= rank) return std::nullopt;
  Dims shape(rank, 1);
  shape[axis] = weight.values.size(axis);
  for (const auto& [name, part] :
       {std::pair("scales", &weight.scales),
        std::pair("zero_points", &weight.zero_points)}) {
    if (node.arg(name).is_none()) continue;
    const std::optional<at::Tensor> tensor = ConstantOf(facts, node.arg(name));
    if (!tensor || tensor->numel() != shape[axis]) return std::nullopt;
    *part = tensor->reshape(shape);
  }
  return weight;
}

std::optional<Weight> PerTensorWeight(const Node& node, Weight weight) {
  const Dims shape(weight.values.dim(), 1);
  const std::optional<double> scale = node.arg("scale").AsNumber();
  const std::optional<double> zero_point = node.arg("zero_point").AsNumber();
  if (!scale || !zero_point) return std::nullopt;
  weight.scales = at::scalar_tensor(*scale, at::kFloat).reshape(shape);
  weight.zero_points =
      at::scalar_tensor(*zero_point, at::kFloat).reshape(shape);
  return weight;
}

// The weight that `node` widens to float32.
std::optional<Weight> WidenedBy(const MethodFacts& facts, const Node& node) {
  const absl::string_view name = BaseName(node);
  const bool per_channel =
      name == "quantized_decomposed.dequantize_per_channel";
  const bool dequantizes =
      per_channel || name == "quantized_decomposed.dequantize_per_tensor";
  const bool converts = name == "quantized_decomposed.convert_element_type";
  if (!dequantizes && !converts) return std::nullopt;
  const std::optional<at::Tensor> values =
      ConstantOf(facts, node.arg(size_t{0}));
  if (!values) return std::nullopt;
  if (converts) {
    if (!Is(node.arg("dtype"), DType::kFloat32)) return std::nullopt;
    return Weight{.values = *values};
  }
  const Argument& result_dtype = node.arg("out_dtype");
  if (!(result_dtype.is_none() || Is(result_dtype, DType::kFloat32)) ||
      (values->scalar_type() != at::kChar &&
       values->scalar_type() != at::kByte)) {
    return std::nullopt;
  }
  return per_channel ? PerChannelWeight(facts, node, {.values = *values})
                     : PerTensorWeight(node, {.values = *values});
}

bool TransposesMatrix(const Node& node) {
  return BaseName(node) == "t" || (BaseName(node) == "permute" &&
                                   node.arg("dims") == Argument::Ints({1, 0}));
}

absl::Status ReadBias(const Call& call, absl::string_view name, Layer& layer) {
  if (!call.has(name)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(at::Tensor bias, call.ConstantFloats(name));
  if (name == "self" && bias.dim() == 2) bias = bias.squeeze(0);
  if (bias.dim() != 1 || bias.size(0) != layer.out_channels()) {
    return Decline("its bias is not one number for each output channel");
  }
  layer.bias = ToFloats(bias);
  return absl::OkStatus();
}

absl::Status ReadSlides(const Call& call, Layer& layer) {
  const at::Tensor& weight = layer.weight.values;
  const int64_t axes = weight.dim() - 2;
  ABSL_ASSIGN_OR_RETURN(const Dims strides, call.Ints("stride", axes));
  ABSL_ASSIGN_OR_RETURN(const Dims dilations, call.Ints("dilation", axes));
  ABSL_ASSIGN_OR_RETURN(const Dims extra,
                        call.Ints("output_padding", axes, {0}));
  const c10::IValue mode = call.arg("padding");
  const bool same = mode.isString() && mode.toStringRef() == "same";
  const bool named = same || (mode.isString() && mode.toStringRef() == "valid");
  ABSL_ASSIGN_OR_RETURN(const Dims paddings,
                        call.Ints("padding", axes, named ? Dims{0} : Dims{}));
  for (int64_t axis = 0; axis < axes; ++axis) {
    kernels::Slide slide{.size = weight.size(2 + axis),
                         .stride = strides[axis],
                         .dilation = dilations[axis],
                         .pad_before = paddings[axis],
                         .pad_after = paddings[axis]};
    if (std::min(slide.stride, slide.dilation) < 1 ||
        std::max({slide.stride, slide.dilation, paddings[axis]}) > kMaxSlide ||
        std::min(paddings[axis], extra[axis]) < 0 ||
        extra[axis] >= (layer.transposed ? slide.stride : 1) ||
        (same && slide.stride != 1)) {
      return Decline("its stride, dilation or padding is out of range");
    }
    if (same) {
      slide.pad_before = (slide.extent() - 1) / 2;
      slide.pad_after = slide.extent() - 1 - slide.pad_before;
    }
    slide.pad_after -= extra[axis];
    layer.slides.push_back(slide);
  }
  return absl::OkStatus();
}

bool IsPlainlyRowMajor(const at::Tensor& tensor) {
  return tensor.is_contiguous() &&
         tensor.suggest_memory_format() == at::MemoryFormat::Contiguous;
}

absl::StatusOr<LayerCall> RecognizeConvolution(const Call& call,
                                               Weight weight) {
  const c10::IValue input = call.arg("input");
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(input));
  const int64_t axes = weight.values.dim() - 2;
  const int64_t rank = source.geometry.rank();
  // conv2d and its kin name their axes, and take a single image too.
  const bool names_axes = call.name().ends_with("d");
  if (axes < 1 || axes > 3 ||
      (names_axes && call.name().end()[-2] != '0' + axes) ||
      (rank != axes + 2 && !(names_axes && rank == axes + 1))) {
    return Decline("its input and weight have the wrong ranks");
  }
  ABSL_ASSIGN_OR_RETURN(const Dims groups, call.Ints("groups", 1));
  Layer layer{.weight = std::move(weight),
              .groups = groups.front(),
              .transposed = call.Flag("transposed") ||
                            call.name().starts_with("conv_transpose")};
  ABSL_RETURN_IF_ERROR(ReadSlides(call, layer));
  const at::Tensor& values = layer.weight.values;
  const int64_t channel_axis = layer.channel_axis(rank);
  Dims sizes = source.geometry.sizes;
  if (layer.groups < 1 || values.size(0) % layer.groups != 0 ||
      sizes[channel_axis] !=
          (layer.transposed ? values.size(0) : values.size(1) * layer.groups)) {
    return Decline("its input and weight disagree on the channels");
  }
  ABSL_RETURN_IF_ERROR(ReadBias(call, "bias", layer));

  sizes[channel_axis] = layer.out_channels();
  for (int64_t axis = 0; axis < axes; ++axis) {
    const kernels::Slide& slide = layer.slides[axis];
    int64_t& size = sizes[channel_axis + 1 + axis];
    const int64_t padding = slide.pad_before + slide.pad_after;
    if (layer.transposed) {
      size = (size - 1) * slide.stride + slide.extent() - padding;
    } else {
      size = size + padding < slide.extent() ? 0 : slide.OutputSize(size);
    }
    if (size < 1) return Decline("its result is empty");
  }
  const bool row_major =
      IsPlainlyRowMajor(values) &&
      IsPlainlyRowMajor(rank == axes + 2 ? input.toTensor()
                                         : input.toTensor().unsqueeze(0));
  return LayerCall{
      .operation = {.what = std::move(layer), .inputs = {std::move(source)}},
      .contiguous_sizes = row_major ? std::optional(sizes) : std::nullopt};
}

absl::StatusOr<LayerCall> RecognizeLinear(const Call& call,
                                          const Weight& weight) {
  const bool linear = call.name() == "linear";
  const bool addmm = call.name() == "addmm";
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg(addmm ? 1U : 0U)));
  Dims sizes = source.geometry.sizes;
  if (weight.values.dim() != 2 || sizes.empty() ||
      (call.name().ends_with("mm") && sizes.size() != 2)) {
    return Decline("its operands are not matrices");
  }
  if (addmm && (call.Number("alpha").value_or(0) != 1 ||
                call.Number("beta").value_or(0) != 1)) {
    return Decline("its alpha or beta is not 1");
  }
  Layer layer{.weight = linear ? weight : weight.Permuted({1, 0})};
  if (sizes.back() != layer.weight.values.size(1)) {
    return Decline("its input and weight disagree on the features");
  }
  if (linear || addmm) {
    ABSL_RETURN_IF_ERROR(ReadBias(call, linear ? "bias" : "self", layer));
  }
  sizes.back() = layer.out_channels();
  return LayerCall{
      .operation = {.what = std::move(layer), .inputs = {std::move(source)}},
      .contiguous_sizes = sizes};
}

}  // namespace

const Value* WeightOperand(const Node& node) {
  return IsHeavy(node) ? node.arg(WeightName(BaseName(node))).value() : nullptr;
}

std::optional<Weight> NarrowWeight(const MethodFacts& facts,
                                   const Value& value) {
  const Node& node = *value.node();
  if (!TransposesMatrix(node) || node.operands().size() != 1) {
    return WidenedBy(facts, node);
  }
  const std::optional<Weight> weight =
      WidenedBy(facts, *node.operands().front()->node());
  if (!weight || weight->values.dim() != 2) return std::nullopt;
  return weight->Permuted({1, 0});
}

absl::StatusOr<LayerCall> RecognizeLayer(const Call& call,
                                         const std::optional<Weight>& narrow) {
  Weight weight = narrow.value_or(Weight());
  if (!narrow) {
    ABSL_ASSIGN_OR_RETURN(weight.values,
                          call.ConstantFloats(WeightName(call.name())));
  }
  if (weight.values.numel() == 0) return Decline("its weight is empty");
  return IsConvolution(call.name())
             ? RecognizeConvolution(call, std::move(weight))
             : RecognizeLinear(call, weight);
}

}  // namespace graft::tuned
