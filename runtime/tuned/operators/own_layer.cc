#include "graft/runtime/tuned/operators/own_layer.h"

#include <algorithm>
#include <utility>

#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/tuned/lowering/layer_kernel.h"

namespace graft::tuned {
namespace {

using kernels::Arithmetic;

// With no more channels than a photograph, any layout is read as it lies.
constexpr int64_t kFewChannels = 4;

double ReadNumber(const void* data, at::ScalarType dtype) {
  switch (dtype) {
    case at::kDouble:
      return *static_cast<const double*>(data);
    case at::kFloat:
      return *static_cast<const float*>(data);
    case at::kInt:
      return *static_cast<const int32_t*>(data);
    default:
      return static_cast<double>(*static_cast<const int64_t*>(data));
  }
}

template <typename Rows>
Rows RowsOf(const Place& place, int64_t axis) {
  const Format format = place.format();
  return {.stride = *place.geometry.RowStride(axis),
          .element = format.element,
          .quantization = format.quantization};
}

const Geometry& ResultOf(const Operation& operation,
                         const ProgramBuilder& builder) {
  return builder.dataflow().arrays[operation.outputs.front()].geometry;
}

}  // namespace

Arithmetic ArithmeticOf(const Operation& operation) {
  const Layer& layer = *operation.As<Layer>();
  if ((operation.inputs.front().quantization || layer.dynamic_range) &&
      !layer.integer_scales.empty()) {
    return Arithmetic::kInt8;
  }
  return layer.bfloat16 ? Arithmetic::kBfloat16 : Arithmetic::kFloat;
}

PlanStep DescribeLayer(const Operation& operation, std::string implementation,
                       Arithmetic arithmetic, const ProgramBuilder& builder) {
  const Layer& layer = *operation.As<Layer>();
  PlanStep step = builder.Describe(layer.transposed       ? "deconvolution"
                                   : layer.slides.empty() ? "matmul"
                                                          : "convolution",
                                   std::move(implementation));
  step.swapped = operation.swapped;
  step.int8 = arithmetic == Arithmetic::kInt8 || layer.block_size > 0;
  step.bfloat16 = arithmetic == Arithmetic::kBfloat16;
  const Geometry& pixels = layer.transposed ? operation.inputs.front().geometry
                                            : ResultOf(operation, builder);
  step.flops =
      2 * layer.size() *
      (pixels.count() / pixels.sizes[layer.channel_axis(pixels.rank())]);
  return step;
}

LayerEnding::LayerEnding(const Operation& operation, ProgramBuilder& builder) {
  const Layer& layer = *operation.As<Layer>();
  const int64_t rank = ResultOf(operation, builder).rank();
  channel_axis = layer.channel_axis(rank);
  order = WithInnermost(rank, channel_axis);
  for (const Stage& stage : operation.stages) {
    if (stage.has_input()) {
      residual = builder.Rows(builder.FindWide(operation.inputs[stage.input]),
                              channel_axis);
    } else {
      activation = stage.activation;
    }
  }
  if (!layer.gains.empty()) {
    gains = std::make_shared<std::vector<float>>(layer.gains.values());
    gains->resize(gains->size() + kernels::kSpareColumns);
  }
}

kernels::Epilogue LayerEnding::Into(const Place& output) const {
  return {.output = RowsOf<kernels::OutputRows>(output, channel_axis),
          .residual = residual
                          ? RowsOf<kernels::InputRows>(*residual, channel_axis)
                          : kernels::InputRows(),
          .activation = activation,
          .gains = gains ? gains->data() : nullptr};
}

std::optional<OwnLayer> OwnLayer::Create(const Operation& operation,
                                         Place& source, Arithmetic arithmetic,
                                         Lowering& lowering) {
  const Layer& layer = *operation.As<Layer>();
  if (!FilterOf(layer)) return std::nullopt;
  const int64_t axis = layer.channel_axis(source.geometry.rank());
  if (layer.slides.empty() || (source.geometry.sizes[axis] > kFewChannels &&
                               source.geometry.strides[axis] != 1)) {
    source = lowering.builder().Rows(source, axis);
  }
  OwnLayer own;
  own.unbound_.input = ImagesOf(layer, source.format());
  own.kernel_ = OwnKernel(layer, own.unbound_.input, arithmetic,
                          lowering.options(), lowering.cache());
  if (own.kernel_ == nullptr) return std::nullopt;
  own.unbound_.layer = own.kernel_.get();
  return own;
}

void OwnLayer::AddInputs(const Operation& operation, const LayerEnding& ending,
                         ProgramBuilder& builder, std::vector<Place>& inputs) {
  const Layer& layer = *operation.As<Layer>();
  const auto add = [&](Place place) {
    inputs.push_back(std::move(place));
    return static_cast<int>(inputs.size()) - 1;
  };
  if (ending.residual) residual_ = add(*ending.residual);
  if (layer.gate_input) {
    gate_ = add(builder.Dense(
        builder.FindWide(operation.inputs[*layer.gate_input]), RowMajor(4)));
  }
  if (const auto& dynamic = layer.dynamic_range) {
    range_ = add(builder.Find(operation.inputs[dynamic->scale_input]));
    add(builder.Find(operation.inputs[dynamic->zero_point_input]));
    range_dtypes_ = {inputs[range_].dtype, inputs[range_ + 1].dtype};
    unbound_.input.quantization = {.min = dynamic->min, .max = dynamic->max};
  }
}

void OwnLayer::Connect(int source, int result, const LayerEnding& ending,
                       const Place& output) {
  source_ = source;
  result_ = result;
  unbound_.epilogue = ending.Into(output);
  gains_ = ending.gains;
}

kernels::BoundLayer OwnLayer::Bind(void* const* data) const {
  const auto find = [data](int operand) {
    return operand == kNoOperand ? nullptr : data[operand];
  };
  kernels::BoundLayer bound = unbound_;
  bound.input.data = find(source_);
  bound.input.factors = static_cast<const float*>(find(gate_));
  bound.epilogue.residual.data = find(residual_);
  bound.epilogue.output.data = find(result_);
  if (range_ != kNoOperand) {
    kernels::Quantization& chosen = bound.input.quantization;
    chosen.scale = ReadNumber(data[range_], range_dtypes_[0]);
    // It is out of range only beside a scale that is NaN.
    chosen.zero_point = static_cast<int32_t>(
        std::clamp<double>(ReadNumber(data[range_ + 1], range_dtypes_[1]),
                           chosen.min, chosen.max));
  }
  return bound;
}

}  // namespace graft::tuned
