#ifndef GRAFT_RUNTIME_TUNED_TRACING_CALL_H_
#define GRAFT_RUNTIME_TUNED_TRACING_CALL_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/tracing/storages.h"

namespace graft::tuned {

// The answer of a kernel that does not cover a call. `reason` ends up in the
// plan.
inline absl::Status Decline(absl::string_view reason) {
  return absl::UnimplementedError(reason);
}

// A node with the values that it is given in one trace. Arguments go by their
// names in the schema, and one that the schema lacks is None.
class Call {
 public:
  // `operands` runs parallel to node.operands().
  Call(const Node& node, absl::Span<const c10::IValue> operands,
       Storages& storages);

  const Node& node() const { return node_; }
  // "relu" for aten.relu_.default; an operator of another library keeps its
  // namespace.
  absl::string_view name() const { return name_; }
  Storages& storages() const { return storages_; }

  // `argument` is one of the node's.
  c10::IValue Evaluate(const Argument& argument) const;
  c10::IValue arg(absl::string_view name) const;
  c10::IValue arg(size_t index) const;
  bool has(absl::string_view name) const { return !arg(name).isNone(); }
  bool Flag(const Argument& argument) const;

  // These decline an argument of any other kind.
  // A float32 tensor that is not empty.
  absl::StatusOr<Operand> Floats(const c10::IValue& value) const;
  // A float32 tensor that is the same on every call.
  absl::StatusOr<at::Tensor> ConstantFloats(const Argument& argument,
                                            absl::string_view name) const;
  // A real number, or a constant tensor without axes.
  absl::StatusOr<double> Number(const Argument& argument,
                                absl::string_view name) const;
  absl::StatusOr<double> Number(absl::string_view name) const {
    return Number(node_.arg(name), name);
  }
  // `length` integers, for all of which one may stand; `absent` for None or [].
  absl::StatusOr<Dims> Ints(absl::string_view name, int64_t length,
                            const Dims& absent = {}) const;

  // For an operator that HasStaticShapes(): false if with these arguments it
  // draws random numbers, writes state or has a shape that depends on data.
  bool IsReplayable() const;

 private:
  const Node& node_;
  absl::string_view name_;
  absl::Span<const c10::IValue> operands_;
  Storages& storages_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_CALL_H_
