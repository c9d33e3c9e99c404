#include "graft/workflows/check/outcome.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/check/dice.h"
#include "graft/workflows/check/runner.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

bool IsFloatTensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
         value.toTensor().is_floating_point() &&
         value.toTensor().layout() == at::kStrided;
}

// Hands the example's tensors to the graph, and widens, moves and keeps values.
class Feeder : public Watcher {
 public:
  Feeder(absl::Span<const std::string> names, const Example& example,
         const RunOptions& options, Outcome& outcome)
      : names_(names),
        options_(options),
        outcome_(outcome),
        dice_(options.noise_seed) {
    outcome.inputs = MakeTensors(example, [&](at::Tensor tensor) {
      if (!tensor.is_floating_point()) return tensor;
      return Adjusted(tensor, ToDType(tensor.scalar_type()));
    });
  }

  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override {
    operands_.assign(operands.begin(), operands.end());
    return CheckSurvivable(node, operands);
  }

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    for (const Value* value : node.results()) {
      c10::IValue& result = results[value->index()];
      if (const auto* input = absl::c_find(names_, value->name());
          input != names_.end()) {
        result = outcome_.inputs[input - names_.begin()];
      } else if (node.kind() == NodeKind::kCallFunction &&
                 IsFloatTensor(result)) {
        AdjustResult(node, value->type().dtype, result);
      }
      if (absl::c_linear_search(options_.keep, value->name())) {
        outcome_.kept[value->name()] = DeepCopy({result}).front();
      }
    }
    return absl::OkStatus();
  }

 private:
  void AdjustResult(const Node& node, std::optional<DType> dtype,
                    c10::IValue& result) {
    if (!options_.widen && options_.noise == 0) return;
    const at::Tensor tensor = result.toTensor();
    if (absl::c_none_of(operands_, [&](const c10::IValue& operand) {
          return operand.isAliasOf(result);
        })) {
      result = Adjusted(tensor, dtype);
    } else if (!EffectsOf(node).writes.empty()) {
      tensor.copy_(Adjusted(tensor, dtype));
    } else if (dtype != node.operands().front()->type().dtype) {
      // A cast, which copies nothing once everything is a float64.
      result = Adjusted(tensor.clone(), dtype);
    }
  }

  at::Tensor Adjusted(const at::Tensor& tensor, std::optional<DType> dtype) {
    at::Tensor wide = options_.widen ? tensor.to(at::kDouble) : tensor;
    if (options_.noise == 0 || !dtype) return wide;
    const double relative = options_.noise * RoundingOf(*dtype);
    const double absolute = options_.noise * UnderflowOf(*dtype);
    const at::Tensor moved = at::empty(wide.sizes(), at::kDouble).copy_(wide);
    for (double& element : absl::MakeSpan(moved.data_ptr<double>(),
                                          static_cast<size_t>(moved.numel()))) {
      const double share = 2 * dice_.Fraction() - 1;
      if (element == 0 || !std::isfinite(element)) continue;
      const double magnitude = std::abs(element);
      element = std::copysign(
          std::fmax(magnitude + share * (relative * magnitude + absolute), 0),
          element);
    }
    // A clone keeps the strides, which a later view may need.
    return wide.clone().copy_(moved);
  }

  absl::Span<const std::string> names_;
  const RunOptions& options_;
  Outcome& outcome_;
  Dice dice_;
  Values operands_;
};

void ResetRandomNumbers() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(0);
}

}  // namespace

absl::StatusOr<Outcome> RunOn(const Model& model,
                              absl::Span<const std::string> inputs,
                              const Example& example,
                              const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  return CatchExceptions([&]() -> absl::StatusOr<Outcome> {
    Outcome outcome;
    Feeder feeder(inputs, example, options, outcome);
    // These only pass the interpreter's check of types.
    Values stand_ins;
    for (const Value* input : model.graph().inputs()) {
      stand_ins.emplace_back(at::empty(*input->type().static_sizes(),
                                       ToScalarType(*input->type().dtype)));
    }
    ResetRandomNumbers();
    ABSL_ASSIGN_OR_RETURN(const Values results,
                          interpreter.Run(std::move(stand_ins), &feeder));
    outcome.results = Flatten(results);
    return outcome;
  });
}

Model Widened(const Model& model) {
  Graph graph = model.graph().Clone();
  for (Node* node : graph.AllNodes()) {
    for (size_t i = 0; i < node->args().size(); ++i) {
      const DType* dtype = node->arg(i).get_if<DType>();
      if (dtype != nullptr && IsFloatingPoint(*dtype)) {
        graph.SetArgument(node, i, DType::kFloat64);
      }
    }
  }
  return Model(std::move(graph));
}

// In units in the last place. Half precision computes in float32 and rounds
// once. Float32 has vectorized functions that are good to some units. Float64
// has no wider dtype to be judged against.
double RoundingOf(DType dtype) {
  const NumberFormat* format = FormatOf(dtype);
  if (format == nullptr) return 0;
  if (dtype == DType::kFloat64) return 256 * format->unit;
  return (dtype == DType::kFloat32 ? 16 : 2) * format->unit;
}

// Kernels may flush what is below float32's or float64's normal range.
double UnderflowOf(DType dtype) {
  const NumberFormat* format = FormatOf(dtype);
  if (format == nullptr) return 0;
  return 2 * (dtype == DType::kFloat16 ? format->least : format->least_normal);
}

}  // namespace graft::checking
