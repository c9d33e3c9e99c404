#ifndef GRAFT_NUMERIC_SUITE_PAIRING_MODEL_PAIR_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_MODEL_PAIR_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/layer.h"
#include "graft/numeric_suite/pairing/dataflow.h"
#include "graft/numeric_suite/pairing/shadow_plan.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {

// A fused group of one model, and the same work in the other.
struct LayerPair {
  Layer layer;
  const Value* reference_output = nullptr;
  const Value* other_output = nullptr;
  std::optional<ShadowPlan> shadow = {};
  std::vector<Tap> roundings = {};
  std::vector<WeightPair> weights = {};
};

// Frozen copies of two models, and how their layers correspond.
struct ModelPair {
  // `example` is one call's inputs, if any are at hand; it lets more be folded.
  // `patterns` must outlive the result. Fails if the models are unrelated.
  static absl::StatusOr<std::unique_ptr<const ModelPair>> Create(
      const Model& reference, const Model& other,
      const std::optional<Values>& example,
      const PatternTable& patterns = PatternTable::Default());

  Model reference;
  Model other;
  std::optional<Dataflow> reference_flow = {};
  std::optional<Dataflow> other_flow = {};
  std::vector<LayerPair> layers = {};  // In the order in which they end.
  std::vector<UnmatchedLayer> unmatched = {};
};

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_MODEL_PAIR_H_
