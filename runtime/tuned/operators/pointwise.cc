// Activations and arithmetic, which become chains of stages.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "graft/ir/status.h"
#include "graft/ops/batch_norm.h"
#include "graft/runtime/tuned/operators/families.h"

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

std::string FamilyOf(const Operation& pointwise) {
  if (pointwise.stages.empty()) {
    return pointwise.quantization ? "quantize" : "dequantize";
  }
  if (AsBatchNorm(*pointwise.nodes.front())) {
    return "batch_norm";
  }
  return pointwise.inputs.size() > 1 ? "binary" : "eltwise";
}

}  // namespace

Recognized RecognizePointwise(const Call& call, const at::Tensor& result) {
  const std::optional<Stage::Kind> binary = BinaryKind(call);
  std::optional<absl::StatusOr<Stages>> unary = UnaryStages(call);
  if (!binary && !unary) return std::nullopt;

  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg(size_t{0})));
  Operation operation{.inputs = {std::move(source)}};
  if (binary) {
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
  const std::vector<Place> inputs = lowering.Inputs();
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
