#ifndef GRAFT_RUNTIME_TUNED_TRACING_CALL_TRACER_H_
#define GRAFT_RUNTIME_TUNED_TRACING_CALL_TRACER_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/runtime/tuned/tracing/call.h"
#include "graft/runtime/tuned/tracing/storages.h"
#include "graft/runtime/tuned/tracing/tensors.h"
#include "graft/runtime/tuned/tracing/trace_memory.h"

namespace graft::tuned {

// The nodes that are to run on LibTorch whatever they are, each with why.
using Declined = absl::flat_hash_map<const Node*, std::string>;

// Ends a stretch before the node at hand, which the caller then runs itself.
inline absl::Status Stop() { return absl::CancelledError(); }

// Adds the operations of one call at a time to a dataflow, and gives stand-ins
// for its results. A call that fails may leave operations that nothing reads.
class CallTracer {
 public:
  // Gives the operands of the node, with None in place of `except`.
  using Read = absl::FunctionRef<absl::StatusOr<Stack>(const Value* except)>;

  CallTracer(TraceMemory& memory, Storages& storages, const Declined& declined,
             bool may_write_inputs)
      : memory_(memory),
        facts_(memory.facts()),
        stand_ins_(memory.stand_ins()),
        storages_(storages),
        dataflow_(storages.dataflow()),
        declined_(declined),
        may_write_inputs_(may_write_inputs) {}

  Call CallOf(const Node& node, absl::Span<const c10::IValue> operands);
  absl::StatusOr<Stack> TraceCall(const Node& node, Read read);
  absl::StatusOr<c10::IValue> TraceComposite(const Composite& composite,
                                             int kind, const Stack& operands);

 private:
  absl::StatusOr<Stack> RunOnLibTorch(const Node& node, const Stack& operands);
  // What the nodes of `composite` make of its `operands`.
  absl::StatusOr<Stack> RunOnLibTorch(const Composite& composite,
                                      const Stack& operands);
  bool AreStatic(const Tensors& tensors) const;
  absl::StatusOr<Stack> TraceLayer(const Node& node, Read read);
  // A call on tensors that change from one run to the next, which are `read`.
  // It runs on LibTorch if there is a `reason` already.
  absl::StatusOr<Stack> TraceOperation(const Call& call, const Stack& operands,
                                       const Tensors& read,
                                       const std::string& reason);
  // Likewise for a call that writes its first argument.
  absl::StatusOr<Stack> TraceWrite(const Call& call, const Stack& operands,
                                   const Tensors& read,
                                   const std::string& reason);
  Operation FallBack(const Node& node, const Stack& operands,
                     const absl::Status& reason);
  absl::Status Record(const Node& node, Operation operation,
                      absl::Span<const at::Tensor> results);

  TraceMemory& memory_;
  const MethodFacts& facts_;
  StandIns& stand_ins_;
  Storages& storages_;
  Dataflow& dataflow_;
  const Declined& declined_;
  const bool may_write_inputs_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_CALL_TRACER_H_
