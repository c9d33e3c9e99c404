#ifndef GRAFT_MODEL_PATTERNS_LIBTORCH_WEIGHT_EVALUATOR_H_
#define GRAFT_MODEL_PATTERNS_LIBTORCH_WEIGHT_EVALUATOR_H_

#include <optional>

#include "graft/matcher/weight_evaluator.h"

namespace graft {

// Folds as the interpreter would run, except that a chain of calls that names
// no dtype computes in float64 and rounds once.
class LibTorchWeightEvaluator : public WeightEvaluator {
 public:
  std::optional<Range> RangeOf(const Value& weight) const override;
  bool CanFold(const Node& call) const override;
  absl::StatusOr<Folded> Fold(absl::Span<Node* const> calls,
                              const Value& wanted) const override;
};

}  // namespace graft

#endif  // GRAFT_MODEL_PATTERNS_LIBTORCH_WEIGHT_EVALUATOR_H_
