// Activations and arithmetic, which become chains of stages.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

using ActivationKind = kernels::Activation::Kind;
using Stages = std::vector<Stage>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr auto kPlainStages =
    std::to_array<std::pair<absl::string_view, Stage::Kind>>({
        {"abs", Stage::Kind::kAbsolute},
        {"cos", Stage::Kind::kCosine},
        {"exp", Stage::Kind::kExponential},
        {"log", Stage::Kind::kLogarithm},
        {"reciprocal", Stage::Kind::kReciprocal},
        {"sin", Stage::Kind::kSine},
        {"sqrt", Stage::Kind::kSqrt},
    });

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
  for (const auto& [known, kind] : kernels::kPlainActivations) {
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
  if (name == "elu" && call.Number("scale").value_or(0) == 1 &&
      call.Number("input_scale").value_or(0) == 1) {
    ABSL_ASSIGN_OR_RETURN(const float alpha, AsFloat(call.Number("alpha")));
    return Activate({.kind = ActivationKind::kElu, .slope = alpha});
  }
  const double exponent = call.AsNumber(call.arg("exponent")).value_or(0);
  for (const auto& [known, kind] : kPlainStages) {
    if (name == known) return Stages{{kind}};
  }
  if (name == "square" || (name == "pow" && exponent == 2)) {
    return Stages{{Stage::Kind::kSquare}};
  }
  if (name == "pow" && exponent == 3) return Stages{{Stage::Kind::kCube}};
  if (name == "rsqrt") {
    return Stages{{Stage::Kind::kSqrt}, {Stage::Kind::kReciprocal}};
  }
  if (name == "neg") {
    return Stages{{.kind = Stage::Kind::kMultiply, .scalar = -1}};
  }
  if (name == "rsub") {
    ABSL_ASSIGN_OR_RETURN(const float alpha, AsFloat(call.Number("alpha")));
    ABSL_ASSIGN_OR_RETURN(const float from, AsFloat(call.Number("other")));
    return Stages{{.kind = Stage::Kind::kMultiply, .scalar = -alpha},
                  {.kind = Stage::Kind::kAdd, .scalar = from}};
  }
  return std::nullopt;
}

// A change from one width of floats to another. What the model rounds on
// purpose is rounded.
std::optional<Operation> RecognizeCast(const Call& call,
                                       const at::Tensor& result) {
  if (!IsCast(call)) return std::nullopt;
  const at::Tensor source = CastSource(call);
  if (!source.defined() || !IsFloat(source.scalar_type())) return std::nullopt;
  Operation operation{.inputs = {call.storages().OperandOf(source)}};
  if (IsHalf(result.scalar_type()))
    operation.stages = {RoundingTo(result.scalar_type())};
  return operation;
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
  const c10::IValue given = call.arg("other");
  if (const std::optional<double> number = call.AsNumber(given)) {
    scalar *= *number;
  } else {
    ABSL_ASSIGN_OR_RETURN(Operand other, ConvertedToFloats(call, given));
    stage.input = operation.AddInput(std::move(other));
  }
  ABSL_ASSIGN_OR_RETURN(stage.scalar, AsFloat(scalar));
  operation.stages.push_back(stage);
  return absl::OkStatus();
}

std::string FamilyOf(const Operation& pointwise) {
  if (pointwise.stages.empty()) {
    if (pointwise.quantization) return "quantize";
    return pointwise.inputs.front().quantization ? "dequantize" : "eltwise";
  }
  if (pointwise.nodes.front()->Has(Trait::kKeepsStatistics)) {
    return "batch_norm";
  }
  return pointwise.inputs.size() > 1 ? "binary" : "eltwise";
}

}  // namespace

std::optional<Forecast> ForecastPointwise(const Call& call) {
  const Node& node = call.node();
  if (!node.Has(Trait::kPointwise) || node.Has(Trait::kConverts) ||
      node.Has(Trait::kViewOrQuery)) {
    return std::nullopt;
  }
  std::optional<Dims> sizes = Dims();
  for (const at::Tensor& tensor : TensorsIn(call.operands())) {
    sizes = BroadcastSizes(*sizes, tensor.sizes());
    if (!sizes) return Forecast();
  }
  return Forecast{{*std::move(sizes)}, Forecast::Layout::kElementwise};
}

Recognized RecognizePointwise(const Call& call, const at::Tensor& result) {
  if (!IsFloat(result.scalar_type())) return std::nullopt;
  const std::optional<Stage::Kind> binary = BinaryKind(call);
  std::optional<absl::StatusOr<Stages>> unary =
      binary ? std::nullopt : UnaryStages(call);
  std::optional<Operation> cast =
      binary || unary ? std::nullopt : RecognizeCast(call, result);
  if (!binary && !unary && !cast) return std::nullopt;

  Operation operation;
  if (!cast) {
    ABSL_ASSIGN_OR_RETURN(operation.inputs.emplace_back(),
                          ConvertedToFloats(call, call.arg(size_t{0})));
  }
  if (cast) {
    operation = *std::move(cast);
  } else if (binary) {
    ABSL_RETURN_IF_ERROR(AddBinaryStage(call, *binary, operation));
  } else {
    ABSL_ASSIGN_OR_RETURN(operation.stages, *std::move(unary));
  }
  for (Operand& input : operation.inputs)
    input.geometry = input.geometry.BroadcastTo(result.sizes());
  return operation;
}

absl::Status AddSteps(const Pointwise& /*pointwise*/, Lowering& lowering) {
  const Operation& operation = lowering.operation();
  ProgramBuilder& builder = lowering.builder();
  const std::vector<Place> inputs = lowering.InputsAsStored();
  if (operation.stages.empty() && !operation.quantization &&
      inputs.front().dtype == at::kFloat) {
    // It widens 16-bit floats that were never rounded.
    builder.Settle(lowering.output(), inputs.front());
    return absl::OkStatus();
  }
  const Place output =
      builder.Result(lowering.OrderLike(inputs), inputs, inputs);
  PlanStep step = lowering.Describe(FamilyOf(operation), "");
  const Stage* first =
      operation.stages.empty() ? nullptr : &operation.stages.front();
  step.swapped =
      operation.swapped || (first != nullptr && first->commutes() &&
                            inputs.front().buffer != output.buffer &&
                            inputs[first->input].buffer == output.buffer);
  builder.EmitPointwise(std::move(step), inputs, output, operation.stages);
  return absl::OkStatus();
}

}  // namespace graft::tuned
