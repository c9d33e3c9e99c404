// How code without LibTorch reads weights, and computes with them.

#ifndef GRAFT_MATCHER_WEIGHT_EVALUATOR_H_
#define GRAFT_MATCHER_WEIGHT_EVALUATOR_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"

namespace graft {

// A SchemaRegistry whose operators can be run also derives from this.
class WeightEvaluator {
 public:
  struct Range {
    double lowest;  // Both are NaN if an element is.
    double highest;
  };

  struct Folded {
    std::shared_ptr<const Payload> tensor = {};  // Null for a literal.
    Argument literal = {};
  };

  virtual ~WeightEvaluator() = default;

  // Empty unless `weight` is an attribute that holds real numbers.
  virtual std::optional<Range> RangeOf(const Value& weight) const = 0;

  // True if `call` has a kernel, and what it returns is worth storing.
  virtual bool CanFold(const Node& call) const = 0;
  // Runs `calls`, which read only attributes and one another, in order. Returns
  // the content of `wanted`, in memory of its own.
  virtual absl::StatusOr<Folded> Fold(absl::Span<Node* const> calls,
                                      const Value& wanted) const = 0;
};

}  // namespace graft

#endif  // GRAFT_MATCHER_WEIGHT_EVALUATOR_H_
