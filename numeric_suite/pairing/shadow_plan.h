// How to run the float form of a layer on what the other model gives it.

#ifndef GRAFT_NUMERIC_SUITE_PAIRING_SHADOW_PLAN_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_SHADOW_PLAN_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/numeric_suite/pairing/dataflow.h"
#include "graft/numeric_suite/pairing/steps.h"

namespace graft::pairing {

// An operand that is taken just before `node` reads it.
struct Tap {
  const Node* node;
  size_t operand;
  const Value* stands_for;  // In the reference.
};

struct ShadowPlan {
  // From the other model. A tensor is taken before it is rounded for the layer,
  // so that the rounding counts as the layer's error.
  std::vector<Tap> inputs;
  // From the reference: weights, sizes and the like.
  std::vector<Tap> captures;
  // The calls of the reference to run, in order.
  Nodes calls;
};

class ShadowPlanner {
 public:
  // The two dataflows must outlive the planner.
  ShadowPlanner(const Dataflow& reference, const Dataflow& other,
                absl::Span<const Step> layers);

  // Nothing if the layer has nested blocks, random numbers, or an input without
  // a counterpart.
  std::optional<ShadowPlan> Plan(const Step& layer) const;
  // The tensors that the other model rounds on the layer's account, each just
  // before that.
  std::vector<Tap> Roundings(const Step& layer) const;

 private:
  bool IsOpen(const Node& node) const;
  const Value* Counterpart(const Value& value) const;
  // `seen` starts as the layer's calls, and gains those after the inputs.
  std::vector<Tap> FindInputs(Nodes& seen) const;

  const Dataflow& reference_;
  const Dataflow& other_;
  absl::flat_hash_map<const Value*, const Value*> partners_;  // By the other's.
  // The calls, on either side, at whose results a shadow starts.
  absl::flat_hash_set<const Node*> closed_;
};

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_SHADOW_PLAN_H_
