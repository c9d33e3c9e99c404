#include "graft/runtime/tuned/operators/layers.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/ops/groups.h"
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

// A layer, whatever its input, with the dtype that this must have.
struct TypedLayer {
  Layer layer;
  at::ScalarType dtype;
  WeightedLayer view;
};

absl::StatusOr<TypedLayer> ReadLayer(const Call& call,
                                     const EncodedWeight* narrow) {
  const WeightedLayer view = *AsWeightedLayer(call.node());
  EncodedWeight weight = narrow != nullptr ? *narrow : EncodedWeight();
  if (narrow == nullptr) {
    ABSL_ASSIGN_OR_RETURN(weight.values,
                          call.ConstantFloats(view.weight(), "weight"));
  }
  const at::ScalarType dtype =
      narrow != nullptr ? at::kFloat : weight.values.scalar_type();
  if (weight.values.numel() == 0) return Decline("its weight is empty");
  const int64_t rank = std::ssize(weight.sizes());
  if (view.convolves() ? rank < 3 || rank > 5 : rank != 2) {
    return Decline("its weight has the wrong rank");
  }
  if (view.scales_product || view.scales_bias) {
    return Decline("its alpha or beta is not 1");
  }
  if (view.is(WeightedLayer::Kind::kMatrixProduct))
    weight = weight.Permuted({1, 0});
  if (weight.is_grouped() && weight.transposed) {
    return Decline("its groups do not lie along its sums");
  }

  at::Tensor bias;
  if (!call.Evaluate(view.bias()).isNone()) {
    ABSL_ASSIGN_OR_RETURN(bias, call.ConstantFloats(view.bias(), "bias"));
    if (view.is(WeightedLayer::Kind::kMatrixProduct) && bias.dim() == 2) {
      bias = bias.squeeze(0);
    }
  }
  Layer layer = LayerOf(std::move(weight), bias);
  if (view.convolves()) {
    ABSL_ASSIGN_OR_RETURN(const Dims groups, call.Ints("groups", 1));
    layer.groups = groups.front();
    layer.transposed = view.is(WeightedLayer::Kind::kTransposedConvolution);
    if (layer.transposed) layer.integer_scales = {};
    ABSL_RETURN_IF_ERROR(ReadSlides(call, layer));
  }
  if (bias.defined() &&
      (bias.dim() != 1 || bias.size(0) != layer.out_channels() ||
       bias.scalar_type() != dtype)) {
    return Decline("its bias is not one number for each output channel");
  }
  return TypedLayer{std::move(layer), dtype, view};
}

absl::Status SizeConvolution(const WeightedLayer& view, const at::Tensor& input,
                             LayerCall& result) {
  const Layer& layer = *result.operation.As<Layer>();
  const int64_t axes = std::ssize(layer.slides);
  const int64_t rank = input.dim();
  // conv2d and its kin name their axes, and take a single image too.
  const bool names_axes = view.layout.weight_rank.has_value();
  if ((names_axes && view.layout.weight_rank != axes + 2) ||
      (rank != axes + 2 && !(names_axes && rank == axes + 1))) {
    return Decline("its input and weight have the wrong ranks");
  }
  const at::Tensor& values = layer.weight.values;
  const int64_t channel_axis = layer.channel_axis(rank);
  Dims& sizes = result.sizes;
  if (layer.groups < 1 || values.size(0) % layer.groups != 0 ||
      sizes[channel_axis] !=
          (layer.transposed ? values.size(0) : values.size(1) * layer.groups)) {
    return Decline("its input and weight disagree on the channels");
  }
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
  result.is_row_major =
      IsPlainlyRowMajor(values) &&
      IsPlainlyRowMajor(rank == axes + 2 ? input : input.unsqueeze(0));
  return absl::OkStatus();
}

absl::Status SizeLinear(const WeightedLayer& view, LayerCall& result) {
  const Layer& layer = *result.operation.As<Layer>();
  Dims& sizes = result.sizes;
  if (sizes.empty() || (view.layout.weight_rank && sizes.size() != 2)) {
    return Decline("its operands are not matrices");
  }
  if (sizes.back() * layer.out_channels() != layer.size()) {
    return Decline("its input and weight disagree on the features");
  }
  sizes.back() = layer.out_channels();
  return absl::OkStatus();
}

}  // namespace

Layer LayerOf(EncodedWeight weight, const at::Tensor& bias) {
  Channels scales(weight.SymmetricScales().value_or(std::vector<float>()));
  return {.weight = std::move(weight),
          .integer_scales = std::move(scales),
          .bias = bias.defined() ? Channels(ToFloats(bias)) : Channels()};
}

bool HasOtherKernel(const Node& node) {
  // A product of two variables.
  return node.args().size() == 2 || AsLookup(node);
}

const Value* WeightOperand(const Node& node) {
  if (const std::optional<Lookup> lookup = AsLookup(node)) {
    return lookup->table.value();
  }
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
  if (!weight || weight->sizes().size() != 2) return std::nullopt;
  return weight->Permuted({1, 0});
}

absl::StatusOr<LayerCall> RecognizeLayer(const Call& call,
                                         const EncodedWeight* narrow) {
  const auto* known = std::any_cast<TypedLayer>(&call.memory().derived);
  const std::optional<WeightedLayer> view =
      known != nullptr ? known->view : AsWeightedLayer(call.node());
  if (!view) {
    return narrow != nullptr ? RecognizeLookup(call, *narrow)
                             : Decline("its table is not narrow");
  }
  const c10::IValue input = call.Evaluate(view->input());
  ABSL_ASSIGN_OR_RETURN(TypedLayer typed,
                        call.Derived<TypedLayer>({&view->input()}, [&] {
                          return ReadLayer(call, narrow);
                        }));
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(input));
  if (input.toTensor().scalar_type() != typed.dtype) {
    return Decline("its input and weight differ in dtype");
  }
  LayerCall result{.operation = {.what = std::move(typed.layer)},
                   .sizes = source.geometry.sizes,
                   .dtype = typed.dtype};
  result.operation.AddInput(std::move(source));
  ABSL_RETURN_IF_ERROR(view->convolves()
                           ? SizeConvolution(*view, input.toTensor(), result)
                           : SizeLinear(*view, result));
  return result;
}

}  // namespace graft::tuned
