// Runs a model a stretch at a time, so that many calls can wait at one place.

#ifndef GRAFT_QUANTIZER_LEARNING_STEPPER_H_
#define GRAFT_QUANTIZER_LEARNING_STEPPER_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/effects.h"
#include "graft/model/model.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/node_call.h"

namespace graft::learning {

// The values of one call that are still to be read. It has its own copy of any
// state, as the model holds it.
using Frame = absl::flat_hash_map<const Value*, c10::IValue>;

// What a node is given in place of one of its operands.
using Substitutes =
    absl::flat_hash_map<std::pair<const Node*, const Value*>, at::Tensor>;

// Its functions may throw, as LibTorch does.
class Stepper {
 public:
  struct Options {
    const Substitutes* substitutes = nullptr;
    // They pass straight through the rounding of activations.
    bool gradients = false;
    Watcher* watcher = nullptr;  // Only its After() is called.
  };

  // `model` must outlive the stepper, unedited.
  static absl::StatusOr<Stepper> Create(const Model& model);

  const Graph& graph() const { return model_.graph(); }
  // The last node of the graph's body during which `value` is read.
  const Node& LastReader(const Value& value) const {
    return *last_readers_[value.id()];
  }

  // A call that waits at the body's first node.
  absl::StatusOr<Frame> Start(Values inputs) const;
  // A copy that can run without any effect on `frame`.
  Frame Fork(const Frame& frame) const;
  // Runs the nodes of the body from `first` up to `end`.
  absl::Status Run(const Node* first, const Node* end, Frame& frame,
                   const Options& options);
  // Frees what Run() has computed from constants.
  void Forget() { constants_.clear(); }

 private:
  class Pass;
  explicit Stepper(const Model& model);

  const Model& model_;
  Effects effects_;
  std::vector<std::optional<NodeCall>> calls_;   // By node id.
  std::vector<const Node*> last_readers_;        // By value id.
  std::vector<std::vector<const Value*>> dead_;  // After each node, by its id.
  // These run only when their results are read, and once for all frames.
  absl::flat_hash_set<const Node*> constant_nodes_;
  Frame constants_;
};

}  // namespace graft::learning

#endif  // GRAFT_QUANTIZER_LEARNING_STEPPER_H_
