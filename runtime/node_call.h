#ifndef GRAFT_RUNTIME_NODE_CALL_H_
#define GRAFT_RUNTIME_NODE_CALL_H_

#include <ATen/core/ivalue.h>

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"

namespace graft {

// One call, resolved once and ready to run on LibTorch as PyTorch would run it.
// The interpreter is made of these, the tuned engine falls back to them, and
// constant folding evaluates with them. Cheap to copy, and thread-safe.
class NodeCall {
 public:
  // Fails for an operator that nothing implements. `source` may be null. It and
  // `node` must outlive the result.
  static absl::StatusOr<NodeCall> Prepare(const Node& node,
                                          const Source* source);

  // `operands` runs parallel to node.operands(), and `results` is set to run
  // parallel to node.results(). Never throws; the error names the layer.
  absl::Status Run(absl::Span<const c10::IValue> operands, Stack& results,
                   BlockRunner run_block) const;
  // The same, recording for autograd where an operand requires a gradient.
  absl::Status RunWithGradients(absl::Span<const c10::IValue> operands,
                                Stack& results, BlockRunner run_block) const;
  // For a node without nested blocks.
  absl::Status Run(absl::Span<const c10::IValue> operands,
                   Stack& results) const;

 private:
  struct Prepared;
  explicit NodeCall(std::shared_ptr<const Prepared> prepared);

  absl::Status Run(absl::Span<const c10::IValue> operands, Stack& results,
                   BlockRunner run_block, bool gradients) const;

  std::shared_ptr<const Prepared> prepared_;
};

// The values of the arguments of `output`, a block's output node, given those
// of its operands.
absl::StatusOr<Stack> EvaluateResults(const Node& output,
                                      absl::Span<const c10::IValue> operands);

}  // namespace graft

#endif  // GRAFT_RUNTIME_NODE_CALL_H_
