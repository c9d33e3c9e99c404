// The operators that a model spells as several calls, such as RMSNorm. The
// matcher finds them, and the tracer takes each as one operation. The graph
// stays as it is, so that any of them can still run call by call.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_COMPOSITES_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_COMPOSITES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "graft/ir/node.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/tracing/call.h"
#include "graft/runtime/tuned/tracing/method_facts.h"

namespace graft::tuned {

// Calls that follow each other. Only the last has a result that others read,
// and it has the sizes of the operation's first input.
struct Composite {
  using Recognizer = absl::StatusOr<Operation> (*)(const Call& call,
                                                   const Stack& arguments);

  // The operation for these values of `operands`, or a Decline(). `call` is of
  // any of the nodes.
  absl::StatusOr<Operation> Recognize(const Call& call,
                                      const Stack& values) const;

  std::vector<const Node*> nodes;
  std::vector<Value*> operands;     // All that the nodes read from outside.
  std::vector<Argument> arguments;  // What the recognizer is given.
  Recognizer recognizer = nullptr;
  bool rounds = false;  // Its operation does the casts among its nodes.
};

// Of those that start at one node, the longer come first.
std::vector<Composite> FindComposites(const MethodFacts& facts);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_COMPOSITES_H_
