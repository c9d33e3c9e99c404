#ifndef GRAFT_RUNTIME_TUNED_TRACING_CALL_H_
#define GRAFT_RUNTIME_TUNED_TRACING_CALL_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <any>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/tracing/method_facts.h"
#include "graft/runtime/tuned/tracing/storages.h"

namespace graft::tuned {

// The answer of a kernel that does not cover a call. `reason` ends up in the
// plan.
inline absl::Status Decline(absl::string_view reason) {
  return absl::UnimplementedError(reason);
}

// The sizes of a call's results, by a rule. A rule holds back wherever LibTorch
// might reject the sizes of the operands.
struct Forecast {
  enum class Layout : uint8_t {
    kByLibTorch,   // It follows from the layouts of the operands.
    kElementwise,  // Likewise, and smaller operands show it.
    // With the first operand's dtype; no such call could fail.
    kRowMajor,
    kView,  // Of that operand, with `strides`.
  };

  absl::InlinedVector<Dims, 1> sizes = {};  // Empty if the rule holds back.
  Layout layout = Layout::kByLibTorch;
  Dims strides = {};
};

// What is kept of one node from one trace to the next.
struct CallMemory {
  static constexpr int kUnknown = -1;

  absl::string_view name = {};  // See Call::name().
  // The families that last answered for it.
  int forecaster = kUnknown;
  int recognizer = kUnknown;
  std::any derived = {};  // See Call::Derived().
};

// A node with the values that it is given in one trace. Arguments go by their
// names in the schema, and one that the schema lacks is None.
class Call {
 public:
  // `operands` runs parallel to node.operands().
  Call(const Node& node, absl::Span<const c10::IValue> operands,
       const MethodFacts& facts, Storages& storages, CallMemory& memory);

  const Node& node() const { return node_; }
  // "relu" for aten.relu_.default; an operator of another library keeps its
  // namespace.
  absl::string_view name() const { return memory_.name; }
  absl::Span<const c10::IValue> operands() const { return operands_; }
  Storages& storages() const { return storages_; }
  CallMemory& memory() const { return memory_; }

  // What `derive` makes of the arguments other than `except`. If the model
  // fixes them all, it is made only once. A node has one such thing.
  template <typename T>
  absl::StatusOr<T> Derived(
      absl::Span<const Argument* const> except,
      absl::FunctionRef<absl::StatusOr<T>()> derive) const {
    if (const T* known = std::any_cast<T>(&memory_.derived)) return *known;
    absl::StatusOr<T> derived = derive();
    if (derived.ok() && AreConstant(except)) memory_.derived = *derived;
    return derived;
  }

  // Adds `operation`, which does a first part of the call's work, and returns
  // its result.
  Operand Precede(Operation operation, const Dims& sizes,
                  at::ScalarType dtype = at::kFloat) const;

  // `argument` is one of the node's.
  c10::IValue Evaluate(const Argument& argument) const;
  c10::IValue arg(absl::string_view name) const;
  c10::IValue arg(size_t index) const;
  // The sizes of a tensor; none for any other value.
  Dims SizesOf(const Argument& argument) const;
  bool has(absl::string_view name) const { return !arg(name).isNone(); }
  bool Flag(const Argument& argument) const;

  // These decline an argument of any other kind.
  // A tensor that is not empty, of float32 or 16-bit floats.
  absl::StatusOr<Operand> Floats(const c10::IValue& value) const;
  // Such floats, if they are the same on every call.
  absl::StatusOr<at::Tensor> ConstantFloats(const Argument& argument,
                                            absl::string_view name) const;
  // A real number, or a constant tensor without axes.
  absl::StatusOr<double> Number(const Argument& argument,
                                absl::string_view name) const;
  absl::StatusOr<double> Number(absl::string_view name) const {
    return Number(node_.arg(name), name);
  }
  std::optional<double> AsNumber(const c10::IValue& value) const;
  // One axis of a tensor of `rank`, counted from the first.
  absl::StatusOr<int64_t> Axis(absl::string_view name, int64_t rank) const;
  // As many integers as there are: one, a list of them, or None.
  absl::StatusOr<Dims> Ints(absl::string_view name) const;
  // `length` integers, for all of which one may stand; `absent` for None or [].
  absl::StatusOr<Dims> Ints(absl::string_view name, int64_t length,
                            const Dims& absent = {}) const;

  // For an operator that HasStaticShapes(): false if with these arguments it
  // draws random numbers, writes state or has a shape that depends on data.
  bool IsReplayable() const;

 private:
  bool AreConstant(absl::Span<const Argument* const> except) const;

  const Node& node_;
  absl::Span<const c10::IValue> operands_;
  const MethodFacts& facts_;
  Storages& storages_;
  CallMemory& memory_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_CALL_H_
