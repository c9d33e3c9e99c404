// Turns a stretch of a block into a dataflow, by running it once on stand-ins.
//
// LibTorch itself makes the views, and says what each kind of call gives, so
// dtypes, strides, aliasing and errors are the interpreter's. Once it has, a
// rule for the sizes is enough (see stand_ins.h), which makes a trace cheap
// enough to repeat for each new shape. Nothing that the caller can see is
// written.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_TRACER_H_
#define GRAFT_RUNTIME_TUNED_TRACING_TRACER_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graft/ir/node.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/tracing/call_tracer.h"
#include "graft/runtime/tuned/tracing/trace_memory.h"

namespace graft::tuned {

// A tensor that a stretch leaves for the nodes after it.
struct Export {
  at::Tensor constant = {};  // If defined, it is the tensor.
  Operand view = {};         // Else it is this view of an input or a result.
  // It is the very tensor that the program was given.
  bool is_input = false;
  // It is the very tensor that this earlier export is.
  std::optional<size_t> same_as = {};
};

// How a stretch meets the rest of its block.
struct Boundary {
  // The first node that is not in it; its start, if it is empty.
  const Node* end = nullptr;
  // It is right wherever these values have this signature.
  std::vector<const Value*> inputs = {};
  std::vector<int64_t> signature = {};
  // The values that are read later. The exports take the place of the tensors
  // in `results`, in order.
  std::vector<const Value*> outputs = {};
  std::vector<c10::IValue> results = {};
  std::vector<Export> exports = {};
  // Values from before it that nothing reads after it.
  std::vector<const Value*> dead = {};
};

struct Trace {
  Boundary boundary;
  Dataflow dataflow;
};

// Traces from `start` up to the first node that fails, has effects that a
// program cannot have, or depends on data for its shapes or its branch. `fetch`
// gives the values, other than constants, that were defined before. If the
// program `may_write_inputs`, it is right only while those that it writes share
// memory with no other.
Trace TraceFrom(const Node& start, TraceMemory& memory,
                absl::FunctionRef<c10::IValue(const Value&)> fetch,
                const Declined& declined, bool may_write_inputs);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_TRACER_H_
