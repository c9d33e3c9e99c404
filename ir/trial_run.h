// How code without LibTorch finds out what a call gives: by having it run on
// made-up values.

#ifndef GRAFT_IR_TRIAL_RUN_H_
#define GRAFT_IR_TRIAL_RUN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graft/ir/argument.h"
#include "graft/ir/node.h"

namespace graft {

// Runs single calls of a graph, and keeps their results for later ones. It
// changes neither the graph's tensors nor the random number generator.
class TrialRun {
 public:
  // What a value was in one run.
  struct Observation {
    bool LooksLike(const Observation& other) const {
      return type == other.type && number == other.number;
    }

    Type type = {};                       // With every size a number.
    std::vector<int64_t> strides = {};    // 0 for an axis of one element.
    std::optional<Argument> number = {};  // If it is no tensor.
    // Its sizes owe nothing to made-up sizes, nor to elements.
    bool certain = true;
  };

  virtual ~TrialRun() = default;

  // An operand that has no content yet gets one that fits its type. Fails with
  // kUnimplemented if the call cannot be tried, and else as the call does.
  virtual absl::Status Run(const Node& node) = 0;
  // From now on, whatever reads `value` gets the content of `argument`.
  virtual absl::Status Bind(const Value& value, const Argument& argument) = 0;
  // `value` must have been bound, or be the result of a call that ran.
  virtual Observation Observe(const Value& value) const = 0;
};

// A SchemaRegistry whose operators can be run also derives from this.
class TrialRunner {
 public:
  // Runs of one variant make up the same values. Later variants give dynamic
  // dimensions larger sizes.
  static constexpr int kVariants = 4;

  virtual ~TrialRunner() = default;
  virtual std::unique_ptr<TrialRun> StartTrialRun(int variant) const = 0;
};

}  // namespace graft

#endif  // GRAFT_IR_TRIAL_RUN_H_
