// quantized_decomposed, with the order of operations and the dtypes of
// PyTorch's reference, so that ties round the same way.

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "absl/strings/strip.h"
#include "graft/runtime/builtin_kernels.h"

namespace graft {
namespace {

using at::Tensor;
using c10::IValue;

// Some overloads pass a number as a tensor of one element.
c10::Scalar Number(const IValue& value) {
  return value.isTensor() ? value.toTensor().item() : value.toScalar();
}

Tensor FloatInput(const IValue& value) {
  const Tensor& input = value.toTensor();
  TORCH_CHECK(input.is_floating_point() && input.scalar_type() != at::kDouble,
              "the input must be float32, float16 or bfloat16, but is ",
              input.dtype());
  return input.to(at::kFloat);
}

const Tensor& QuantizedInput(const IValue& value, const IValue& dtype) {
  TORCH_CHECK(value.toTensor().scalar_type() == dtype.toScalarType(),
              "the input must be ", dtype.toScalarType(), ", but is ",
              value.toTensor().dtype());
  return value.toTensor();
}

at::ScalarType OutputType(const IValue& dtype) {
  return dtype.isNone() ? at::kFloat : dtype.toScalarType();
}

// `parameters` are quant_min, quant_max and dtype.
Tensor Saturate(const Tensor& rounded, const IValue* parameters) {
  return rounded.clamp_(Number(parameters[0]), Number(parameters[1]))
      .to(parameters[2].toScalarType());
}

Tensor AlongAxis(const IValue& values, const Tensor& input, int64_t axis) {
  std::vector<int64_t> shape(input.dim(), 1);
  shape.at(c10::maybe_wrap_dim(axis, input.dim())) = -1;
  return values.toTensor().reshape(shape);
}

Tensor AsColumn(const IValue& values) {
  return values.toTensor().reshape({-1, 1});
}

Tensor InGroups(const Stack& x) {
  const Tensor& input = x[0].toTensor();
  const bool one_group = x[1].toTensor().size(-1) == 1;
  const int64_t size = x[6].toInt();
  return input.reshape({-1, one_group ? std::min(size, input.size(-1)) : size});
}

Stack QuantizePerTensor(const Stack& x) {
  const Tensor scaled = FloatInput(x[0]).mul(1.0 / Number(x[1]).toDouble());
  return {Saturate(scaled.round_().add_(Number(x[2])), &x[3])};
}

// Not mul_(), which would round the scale to a 16-bit output's dtype first.
Stack DequantizePerTensor(const Stack& x) {
  return {QuantizedInput(x[0], x[5])
              .to(OutputType(x[6]))
              .sub(Number(x[2]))
              .mul(Number(x[1]))};
}

Stack QuantizePerChannel(const Stack& x) {
  const Tensor input = FloatInput(x[0]);
  const int64_t axis = x[3].toInt();
  const Tensor scaled = input.mul(AlongAxis(x[1], input, axis).reciprocal());
  return {Saturate(scaled.round_().add(AlongAxis(x[2], input, axis)), &x[4])};
}

Stack DequantizePerChannel(const Stack& x) {
  Tensor input = QuantizedInput(x[0], x[6]);
  const int64_t axis = x[3].toInt();
  if (!x[2].isNone()) input = input.sub(AlongAxis(x[2], input, axis));
  return {input.mul(AlongAxis(x[1], input, axis)).to(OutputType(x[7]))};
}

Stack FakeQuantizePerChannel(const Stack& x) {
  const Tensor& input = x[0].toTensor();
  TORCH_CHECK(input.scalar_type() == at::kFloat,
              "the input must be float32, but is ", input.dtype());
  const Tensor scales = AlongAxis(x[1], input, x[3].toInt()).to(at::kFloat);
  const Tensor zeros = AlongAxis(x[2], input, x[3].toInt()).to(at::kInt);
  const Tensor codes = input.mul(scales.reciprocal()).round_().add(zeros);
  return {codes.clamp(Number(x[4]), Number(x[5])).sub(zeros).mul(scales)};
}

Stack QuantizePerToken(const Stack& x) {
  const Tensor scaled = x[0].toTensor().mul(x[1].toTensor().reciprocal());
  return {Saturate(scaled.add(x[2].toTensor()).round_(), &x[3])};
}

Stack DequantizePerToken(const Stack& x) {
  return {x[0].toTensor()
              .sub(x[2].toTensor())
              .mul(x[1].toTensor())
              .to(OutputType(x[6]))};
}

Stack QuantizePerGroup(const Stack& x) {
  const Tensor scaled = InGroups(x).mul(AsColumn(x[1]).reciprocal());
  return {Saturate(scaled.add(AsColumn(x[2])).round_(), &x[3])
              .reshape_as(x[0].toTensor())};
}

Stack DequantizePerGroup(const Stack& x) {
  const Tensor groups =
      x[2].isNone() ? InGroups(x) : InGroups(x).sub(AsColumn(x[2]));
  return {groups.mul(AsColumn(x[1]))
              .reshape_as(x[0].toTensor())
              .to(OutputType(x[7]))};
}

// The range always takes in zero, so that zero is exact.
template <bool kSymmetric>
Stack ChooseParameters(const Stack& x) {
  const Tensor& input = x[0].toTensor();
  const auto [smallest, largest] =
      (input.numel() == 0 ? input.new_zeros({1}) : input).aminmax();
  const Tensor low = smallest.clamp_max(0);
  const Tensor high = largest.clamp_min(0);
  const int64_t min = x[1].toInt();
  const int64_t max = x[2].toInt();
  const double steps = static_cast<double>(max) - static_cast<double>(min);
  const Tensor step = kSymmetric ? high.maximum(low.neg()).div(steps / 2)
                                 : high.sub(low).div(steps);
  const Tensor scale =
      step.to(at::kFloat).clamp_min(x[3].toDouble()).reshape({1});
  const Tensor zero_point =
      kSymmetric ? at::zeros_like(scale).add(
                       x[4].toScalarType() == at::kByte ? 128 : 0)
                 : low.div(scale).round().neg().add(min).clamp(min, max);
  return {scale.to(at::kDouble), zero_point.to(at::kLong)};
}

Stack ChoosePerToken(const Stack& x) {
  Tensor largest = x[0].toTensor().abs().amax(-1, /*keepdim=*/true);
  if (largest.scalar_type() == at::kHalf) largest = largest.to(at::kFloat);
  return {largest.clamp_min(1e-5).div(127), at::zeros_like(largest)};
}

Stack ChoosePerTokenAsymmetric(const Stack& x) {
  const Tensor low = x[0].toTensor().amin(-1, /*keepdim=*/true).clamp_max(0);
  const Tensor high = x[0].toTensor().amax(-1, /*keepdim=*/true).clamp_min(0);
  const Tensor scale =
      high.sub(low).div(255.0).clamp_min(std::numeric_limits<float>::epsilon());
  const Tensor first = low.div(scale);
  const Tensor last = high.div(scale);
  const Tensor zero_point =
      at::where(first.sub(128).add(last.add(127)).gt(0), first.neg().sub(128),
                last.neg().add(127));
  return {scale.to(at::kDouble),
          zero_point.clamp(-128, 127).round().to(at::kLong)};
}

Stack Convert(const Stack& x) {
  return {x[0].toTensor().to(x[1].toScalarType(), /*non_blocking=*/false,
                             /*copy=*/true)};
}

struct Function {
  absl::string_view name;
  Stack (*evaluate)(const Stack&);
};

constexpr Function kFunctions[] = {
    {"_choose_qparams_per_token_asymmetric_impl", ChoosePerTokenAsymmetric},
    {"choose_qparams", ChooseParameters<false>},
    {"choose_qparams_per_token", ChoosePerToken},
    {"choose_qparams_per_token_asymmetric", ChoosePerTokenAsymmetric},
    {"choose_qparams_symmetric", ChooseParameters<true>},
    {"convert_element_type", Convert},
    {"dequantize_per_channel", DequantizePerChannel},
    {"dequantize_per_channel_group", DequantizePerGroup},
    {"dequantize_per_tensor", DequantizePerTensor},
    {"dequantize_per_token", DequantizePerToken},
    {"fake_quant_per_channel", FakeQuantizePerChannel},
    {"quantize_per_channel", QuantizePerChannel},
    {"quantize_per_channel_group", QuantizePerGroup},
    {"quantize_per_tensor", QuantizePerTensor},
    {"quantize_per_token", QuantizePerToken},
};

}  // namespace

Kernel QuantizedKernel(const Node& node) {
  absl::string_view name = node.op();
  // The schema vouches for the number of arguments.
  if (node.schema() == nullptr ||
      !absl::ConsumePrefix(&name, "quantized_decomposed.")) {
    return {};
  }
  const Function* function =
      std::ranges::find(kFunctions, name, &Function::name);
  if (function == std::end(kFunctions)) return {};
  return [function](Stack& stack, BlockRunner) {
    stack = function->evaluate(stack);
    return absl::OkStatus();
  };
}

}  // namespace graft
