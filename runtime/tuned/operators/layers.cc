#include "graft/runtime/tuned/operators/layers.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/ops/weighted_layer.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

// Far above any real stride or padding, and far below any overflow.
constexpr int64_t kMaxSlide = 1 << 20;

std::optional<at::Tensor> ConstantOf(const MethodFacts& facts,
                                     const Argument& argument) {
  if (argument.value() == nullptr) return std::nullopt;
  const absl::StatusOr<c10::IValue> value = facts.Constant(*argument.value());
  if (!value.ok() || !value->isTensor() || !IsPlain(value->toTensor())) {
    return std::nullopt;
  }
  return value->toTensor();
}

std::optional<EncodedWeight> WidenedBy(const MethodFacts& facts,
                                       const Node& node) {
  return ReadEncodedWeight(node, [&](const Argument& argument) {
    return ConstantOf(facts, argument);
  });
}

bool TransposesMatrix(const Node& node) {
  return node.op() == "aten.t" || (node.op() == "aten.permute" &&
                                   node.arg("dims") == Argument::Ints({1, 0}));
}

absl::Status ReadBias(const Call& call, const WeightedLayer& view,
                      Layer& layer) {
  if (call.Evaluate(view.bias()).isNone()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(at::Tensor bias,
                        call.ConstantFloats(view.bias(), "bias"));
  if (view.is(WeightedLayer::Kind::kMatrixProduct) && bias.dim() == 2)
    bias = bias.squeeze(0);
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
                                               const WeightedLayer& view,
                                               EncodedWeight weight) {
  const c10::IValue input = call.Evaluate(view.input());
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(input));
  const int64_t axes = weight.values.dim() - 2;
  const int64_t rank = source.geometry.rank();
  // conv2d and its kin name their axes, and take a single image too.
  const bool names_axes = view.layout.weight_rank.has_value();
  if (axes < 1 || axes > 3 ||
      (names_axes && view.layout.weight_rank != axes + 2) ||
      (rank != axes + 2 && !(names_axes && rank == axes + 1))) {
    return Decline("its input and weight have the wrong ranks");
  }
  ABSL_ASSIGN_OR_RETURN(const Dims groups, call.Ints("groups", 1));
  Layer layer{
      .weight = std::move(weight),
      .groups = groups.front(),
      .transposed = view.is(WeightedLayer::Kind::kTransposedConvolution)};
  ABSL_RETURN_IF_ERROR(ReadSlides(call, layer));
  const at::Tensor& values = layer.weight.values;
  const int64_t channel_axis = layer.channel_axis(rank);
  Dims sizes = source.geometry.sizes;
  if (layer.groups < 1 || values.size(0) % layer.groups != 0 ||
      sizes[channel_axis] !=
          (layer.transposed ? values.size(0) : values.size(1) * layer.groups)) {
    return Decline("its input and weight disagree on the channels");
  }
  ABSL_RETURN_IF_ERROR(ReadBias(call, view, layer));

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
                                          const WeightedLayer& view,
                                          const EncodedWeight& weight) {
  ABSL_ASSIGN_OR_RETURN(Operand source,
                        call.Floats(call.Evaluate(view.input())));
  Dims sizes = source.geometry.sizes;
  if (weight.values.dim() != 2 || sizes.empty() ||
      (view.layout.weight_rank && sizes.size() != 2)) {
    return Decline("its operands are not matrices");
  }
  if (view.scales_product || view.scales_bias)
    return Decline("its alpha or beta is not 1");
  Layer layer{.weight =
                  view.output_axis() == 0 ? weight : weight.Permuted({1, 0})};
  if (sizes.back() != layer.weight.values.size(1)) {
    return Decline("its input and weight disagree on the features");
  }
  ABSL_RETURN_IF_ERROR(ReadBias(call, view, layer));
  sizes.back() = layer.out_channels();
  return LayerCall{
      .operation = {.what = std::move(layer), .inputs = {std::move(source)}},
      .contiguous_sizes = sizes};
}

}  // namespace

const Value* WeightOperand(const Node& node) {
  const std::optional<WeightedLayer> view = AsWeightedLayer(node);
  return view && (view->convolves() || view->is_linear())
             ? view->weight().value()
             : nullptr;
}

std::optional<EncodedWeight> NarrowWeight(const MethodFacts& facts,
                                          const Value& value) {
  const Node& node = *value.node();
  if (!TransposesMatrix(node) || node.operands().size() != 1) {
    return WidenedBy(facts, node);
  }
  const std::optional<EncodedWeight> weight =
      WidenedBy(facts, *node.operands().front()->node());
  if (!weight || weight->values.dim() != 2) return std::nullopt;
  return weight->Permuted({1, 0});
}

absl::StatusOr<LayerCall> RecognizeLayer(
    const Call& call, const std::optional<EncodedWeight>& narrow) {
  const WeightedLayer view = *AsWeightedLayer(call.node());
  EncodedWeight weight = narrow.value_or(EncodedWeight());
  if (!narrow) {
    ABSL_ASSIGN_OR_RETURN(weight.values,
                          call.ConstantFloats(view.weight(), "weight"));
  }
  if (weight.values.numel() == 0) return Decline("its weight is empty");
  return view.convolves() ? RecognizeConvolution(call, view, std::move(weight))
                          : RecognizeLinear(call, view, weight);
}

}  // namespace graft::tuned
