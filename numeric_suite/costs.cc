#include "graft/numeric_suite/costs.h"

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/status.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/runtime/tuned/engine.h"

namespace graft {
namespace {

constexpr int kTimedRuns = 5;

std::string KernelName(const PlanStep& step) {
  return absl::StrCat(
      step.kernel, step.int8 ? " int8" : "", step.bfloat16 ? " bf16" : "",
      step.implementation.empty() ? "" : ", ", step.implementation);
}

}  // namespace

absl::Status AddCosts(const Model& other, const Values& inputs,
                      Comparison& comparison) {
  ABSL_ASSIGN_OR_RETURN(Model copy, other.Clone());
  ABSL_RETURN_IF_ERROR(
      OptimizeForInference(copy, {.folds = {.optimize_numerics = false}})
          .status());
  ABSL_ASSIGN_OR_RETURN(const Engine engine,
                        Engine::Create(copy, {.join_layers = false}));
  ABSL_ASSIGN_OR_RETURN(const Plan plan, engine.Profile(inputs, kTimedRuns));
  AddCosts(plan, comparison);
  return absl::OkStatus();
}

void AddCosts(const Plan& plan, Comparison& comparison) {
  absl::flat_hash_map<std::string, LayerComparison*> owners;
  for (LayerComparison& layer : comparison.layers) {
    layer.milliseconds.reset();
    for (const std::string& name : layer.layer.other_fused) {
      owners.emplace(name, &layer);
    }
  }
  absl::flat_hash_map<const LayerComparison*, double> slowest;
  for (const PlanStep& step : plan.steps) {
    double uncharged = step.milliseconds;
    for (const std::string& name : step.layers) {
      const auto owner = owners.find(name);
      if (owner == owners.end()) continue;
      LayerComparison& layer = *owner->second;
      layer.milliseconds = layer.milliseconds.value_or(0) + uncharged;
      uncharged = 0;
      if (step.kind != PlanStep::Kind::kReorder &&
          step.milliseconds >= slowest[&layer]) {
        slowest[&layer] = step.milliseconds;
        layer.kernel = KernelName(step);
      }
    }
  }
}

}  // namespace graft
