#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "graft/ir/status.h"
#include "graft/runtime/tuned/tracing/recognize.h"

namespace graft::tuned {
namespace {

using ActivationKind = kernels::Activation::Kind;
using Stages = std::vector<Stage>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Stages Activate(const kernels::Activation& activation) {
  return {{.kind = Stage::Kind::kActivation, .activation = activation}};
}

absl::StatusOr<float> AsFloat(absl::StatusOr<double> number) {
  if (!number.ok()) return number.status();
  if (std::isnan(*number) ||
      (std::isfinite(*number) &&
       std::abs(*number) > std::numeric_limits<float>::max())) {
    return Decline("a number is NaN, or too large for float32");
  }
  return static_cast<float>(*number);
}

absl::StatusOr<Stages> Clamp(const Call& call, absl::string_view low,
                             absl::string_view high) {
  ABSL_ASSIGN_OR_RETURN(const float min,
                        AsFloat(call.has(low) ? call.Number(low) : -kInfinity));
  ABSL_ASSIGN_OR_RETURN(
      const float max, AsFloat(call.has(high) ? call.Number(high) : kInfinity));
  return Activate({.min = std::min(min, max), .max = max});
}

std::optional<absl::StatusOr<Stages>> UnaryStages(const Call& call) {
  const absl::string_view name = call.name();
  if (name == "relu") return Activate({.min = 0});
  if (name == "relu6") return Activate({.min = 0, .max = 6});
  if (name == "hardtanh") return Clamp(call, "min_val", "max_val");
  if (name.starts_with("clamp") || name == "clip") {
    return Clamp(call, "min", "max");
  }
  for (const auto& [known, kind] :
       {std::pair("hardsigmoid", ActivationKind::kHardsigmoid),
        std::pair("hardswish", ActivationKind::kHardswish),
        std::pair("sigmoid", ActivationKind::kSigmoid),
        std::pair("silu", ActivationKind::kSilu),
        std::pair("tanh", ActivationKind::kTanh)}) {
    if (name == known) return Activate({.kind = kind});
  }
  if (name == "gelu") {
    return Activate({.kind = call.arg("approximate").toStringRef() == "tanh"
                                 ? ActivationKind::kGeluTanh
                                 : ActivationKind::kGelu});
  }
  if (name == "leaky_relu") {
    ABSL_ASSIGN_OR_RETURN(const float slope,
                          AsFloat(call.Number("negative_slope")));
    return Activate({.kind = ActivationKind::kLeakyRelu, .slope = slope});
  }
  const double exponent = call.Number("exponent").value_or(0);
  if (name == "square" || (name == "pow" && exponent == 2)) {
    return Stages{{Stage::Kind::kSquare}};
  }
  if (name == "pow" && exponent == 3) return Stages{{Stage::Kind::kCube}};
  if (name == "sqrt") return Stages{{Stage::Kind::kSqrt}};
  if (name == "reciprocal") return Stages{{Stage::Kind::kReciprocal}};
  if (name == "rsqrt") {
    return Stages{{Stage::Kind::kSqrt}, {Stage::Kind::kReciprocal}};
  }
  if (name == "neg") {
    return Stages{{.kind = Stage::Kind::kMultiply, .scalar = -1}};
  }
  return std::nullopt;
}

std::optional<Stage::Kind> BinaryKind(const Call& call) {
  const absl::string_view name = call.name();
  if (!call.has("other")) return std::nullopt;
  if (name == "add" || name == "sub") return Stage::Kind::kAdd;
  if (name == "mul") return Stage::Kind::kMultiply;
  if (name == "div" && !call.has("rounding_mode")) return Stage::Kind::kDivide;
  if (name == "maximum" || name == "max") return Stage::Kind::kMaximum;
  if (name == "minimum" || name == "min") return Stage::Kind::kMinimum;
  return std::nullopt;
}

absl::Status AddBinaryStage(const Call& call, Stage::Kind kind,
                            Operation& operation) {
  double scalar = 1;
  if (call.has("alpha")) {
    ABSL_ASSIGN_OR_RETURN(scalar, call.Number("alpha"));
  }
  if (call.name() == "sub") scalar = -scalar;
  Stage stage{.kind = kind};
  if (const absl::StatusOr<double> number = call.Number("other"); number.ok()) {
    scalar *= *number;
  } else {
    ABSL_ASSIGN_OR_RETURN(Operand other, call.Floats(call.arg("other")));
    stage.input = operation.AddInput(std::move(other));
  }
  ABSL_ASSIGN_OR_RETURN(stage.scalar, AsFloat(scalar));
  operation.stages.push_back(stage);
  return absl::OkStatus();
}

// x * scale + shift, along axis 1.
absl::Status AddBatchNormStages(const Call& call, Operation& operation) {
  if (call.Flag("training")) return Decline("it uses the batch's statistics");
  ABSL_ASSIGN_OR_RETURN(const at::Tensor mean,
                        call.ConstantFloats("running_mean"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor variance,
                        call.ConstantFloats("running_var"));
  ABSL_ASSIGN_OR_RETURN(const double epsilon, call.Number("eps"));
  at::Tensor scale = variance.to(at::kDouble).add(epsilon).rsqrt();
  if (call.has("weight")) {
    ABSL_ASSIGN_OR_RETURN(const at::Tensor weight,
                          call.ConstantFloats("weight"));
    scale = scale.mul(weight);
  }
  at::Tensor shift = scale.mul(mean).neg();
  if (call.has("bias")) {
    ABSL_ASSIGN_OR_RETURN(const at::Tensor bias, call.ConstantFloats("bias"));
    shift = shift.add(bias);
  }
  const Geometry& source = operation.inputs.front().geometry;
  Dims shape(source.rank() - 1, 1);
  shape.front() = source.sizes[1];
  for (const auto& [kind, values] : {std::pair(Stage::Kind::kMultiply, scale),
                                     std::pair(Stage::Kind::kAdd, shift)}) {
    operation.stages.push_back(
        {.kind = kind,
         .input = operation.AddInput(
             call.storages().OperandOf(values.to(at::kFloat).reshape(shape)))});
  }
  return absl::OkStatus();
}

// The parameters of `call`, with the whole range of `dtype` as bounds.
absl::StatusOr<kernels::Quantization> ReadQuantization(const Call& call,
                                                       at::ScalarType dtype) {
  if (dtype != at::kByte && dtype != at::kChar) {
    return Decline("its integers do not have 8 bits");
  }
  const int32_t lowest = dtype == at::kByte ? 0 : -128;
  ABSL_ASSIGN_OR_RETURN(const double scale, call.Number("scale"));
  ABSL_ASSIGN_OR_RETURN(const double zero_point, call.Number("zero_point"));
  if (!std::isnormal(static_cast<float>(scale)) || scale < 0 ||
      !(zero_point >= lowest && zero_point <= lowest + 255)) {
    return Decline("its scale or zero point is out of range");
  }
  return kernels::Quantization{.scale = scale,
                               .zero_point = static_cast<int32_t>(zero_point),
                               .min = lowest,
                               .max = lowest + 255};
}

absl::StatusOr<Operation> RecognizeQuantize(const Call& call,
                                            const at::Tensor& result) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("input")));
  ABSL_ASSIGN_OR_RETURN(kernels::Quantization quantization,
                        ReadQuantization(call, result.scalar_type()));
  ABSL_ASSIGN_OR_RETURN(const double min, call.Number("quant_min"));
  ABSL_ASSIGN_OR_RETURN(const double max, call.Number("quant_max"));
  if (min < quantization.min || max > quantization.max || min > max) {
    return Decline("its bounds are out of range");
  }
  quantization.min = static_cast<int32_t>(min);
  quantization.max = static_cast<int32_t>(max);
  return Operation{.inputs = {std::move(source)}, .quantization = quantization};
}

absl::StatusOr<Operation> RecognizeDequantize(const Call& call) {
  const at::Tensor input = call.arg("input").toTensor();
  Operand source = call.storages().OperandOf(input);
  ABSL_ASSIGN_OR_RETURN(source.quantization,
                        ReadQuantization(call, input.scalar_type()));
  return Operation{.inputs = {std::move(source)}};
}

std::optional<absl::StatusOr<Operation>> RecognizeArithmetic(const Call& call) {
  const bool batch_norm = call.name().find("batch_norm") != std::string::npos;
  const std::optional<Stage::Kind> binary = BinaryKind(call);
  std::optional<absl::StatusOr<Stages>> unary = UnaryStages(call);
  if (!batch_norm && !binary && !unary) return std::nullopt;

  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg(size_t{0})));
  Operation operation{.inputs = {std::move(source)}};
  if (batch_norm) {
    ABSL_RETURN_IF_ERROR(AddBatchNormStages(call, operation));
  } else if (binary) {
    ABSL_RETURN_IF_ERROR(AddBinaryStage(call, *binary, operation));
  } else {
    ABSL_ASSIGN_OR_RETURN(operation.stages, *std::move(unary));
  }
  return operation;
}

}  // namespace

std::optional<absl::StatusOr<Operation>> RecognizePointwise(
    const Call& call, const at::Tensor& result) {
  if (call.name() == "quantized_decomposed.quantize_per_tensor") {
    return RecognizeQuantize(call, result);
  }
  std::optional<absl::StatusOr<Operation>> operation =
      call.name() == "quantized_decomposed.dequantize_per_tensor"
          ? RecognizeDequantize(call)
          : RecognizeArithmetic(call);
  if (!operation || !operation->ok()) return operation;
  if (result.scalar_type() != at::kFloat) {
    return Decline("its result is not float32");
  }
  for (Operand& input : (*operation)->inputs) {
    input.geometry = input.geometry.BroadcastTo(result.sizes());
  }
  return operation;
}

}  // namespace graft::tuned
