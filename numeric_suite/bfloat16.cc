#include "graft/numeric_suite/bfloat16.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/costs.h"
#include "graft/numeric_suite/measure.h"
#include "graft/ops/weighted_layer.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/runtime/tuned/options.h"

namespace graft {
namespace {

using Names = absl::flat_hash_set<std::string>;

constexpr auto kBfloat16 = EnginePrecision::kBfloat16;

bool AnyOf(absl::Span<const std::string> layers, const Names& names) {
  return absl::c_any_of(
      layers, [&](const std::string& layer) { return names.contains(layer); });
}

absl::StatusOr<Model> ForInference(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
  ABSL_RETURN_IF_ERROR(
      OptimizeForInference(copy, {.folds = {.optimize_numerics = false}})
          .status());
  return copy;
}

// Rounds both factors of the products of `layers`.
absl::Status RoundFactors(const Names& layers, Graph& graph) {
  for (Node* node : graph.AllNodes()) {
    const std::optional<WeightedLayer> layer = AsWeightedLayer(*node);
    if (!layer || !AnyOf(node->layers(), layers)) continue;
    for (const size_t factor : {layer->layout.input, layer->layout.weight}) {
      Value* value = node->arg(factor).value();
      if (value == nullptr) continue;
      for (const DType dtype : {DType::kBFloat16, DType::kFloat32}) {
        ABSL_ASSIGN_OR_RETURN(
            value, Builder(node).Call("aten.to.dtype", {value, dtype}));
      }
      graph.SetArgument(node, factor, value);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<OutputError> MeasureEngine(const Model& reference,
                                          const Model& other,
                                          const Dataset& inputs,
                                          const std::optional<Metric>& metric) {
  ABSL_ASSIGN_OR_RETURN(const Model first, ForInference(reference));
  ABSL_ASSIGN_OR_RETURN(const Model second, other.Clone());
  ABSL_ASSIGN_OR_RETURN(const Engine engine,
                        Engine::Create(second, {.precision = kBfloat16}));
  return MeasureAgainst(
      first, [&](Values call) { return engine.Run(std::move(call)); }, inputs,
      metric);
}

absl::StatusOr<Plan> PlanOf(const Model& model, const Values& inputs,
                            bool timed) {
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(
      const Engine engine,
      Engine::Create(copy, {.precision = kBfloat16, .join_layers = false}));
  return timed ? engine.Profile(inputs) : engine.Describe(inputs);
}

}  // namespace

absl::StatusOr<Comparison> CompareInBfloat16(const Model& reference,
                                             const Model& other,
                                             const Dataset& inputs, bool timed,
                                             const CompareOptions& options) {
  if (!ProcessorSupports(kBfloat16)) {
    return absl::FailedPreconditionError(
        "this processor has no bfloat16 instructions, so the engine would run "
        "in float32 and show no error");
  }
  if (inputs.size() == 0) {
    return absl::InvalidArgumentError("there are no inputs to compare on");
  }
  ABSL_ASSIGN_OR_RETURN(const Model model, ForInference(other));
  ABSL_ASSIGN_OR_RETURN(const Values first, inputs.Read(0));
  ABSL_ASSIGN_OR_RETURN(const Plan plan, PlanOf(model, first, timed));
  Names rounded;
  for (const PlanStep& step : plan.steps) {
    if (step.bfloat16) rounded.insert(step.layers.begin(), step.layers.end());
  }
  ABSL_ASSIGN_OR_RETURN(Model simulated, model.Clone());
  ABSL_RETURN_IF_ERROR(RoundFactors(rounded, simulated.graph()));
  ABSL_ASSIGN_OR_RETURN(Comparison comparison,
                        Compare(reference, simulated, inputs, options));
  for (LayerComparison& layer : comparison.layers) {
    if (!layer.weights.empty() && AnyOf(layer.layer.other_fused, rounded)) {
      layer.layer.precision = Layer::Precision::kBfloat16;
    }
  }
  // A callback cannot be given the engine, so its scores are the simulation's.
  const std::optional<MetricResult> simulated_metric = comparison.output.metric;
  ABSL_ASSIGN_OR_RETURN(
      comparison.output,
      MeasureEngine(reference, model, inputs, options.metric));
  if (!comparison.output.metric) comparison.output.metric = simulated_metric;
  if (timed) AddCosts(plan, comparison);
  return comparison;
}

}  // namespace graft
