#ifndef GRAFT_RUNTIME_TUNED_TRACING_METHOD_FACTS_H_
#define GRAFT_RUNTIME_TUNED_TRACING_METHOD_FACTS_H_

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/model/model.h"
#include "graft/runtime/node_call.h"

namespace graft::tuned {

// What holds of a method on every call, whatever the shapes. Thread-safe.
class MethodFacts {
 public:
  // `graph` is a method of `model`. Both must outlive the result. Fails if the
  // method calls an operator that nothing implements.
  static absl::StatusOr<std::unique_ptr<MethodFacts>> Analyze(
      const Model& model, const Graph& graph);

  const Graph& graph() const { return graph_; }
  const NodeCall& call(const Node& node) const { return *of(node).call; }

  // False once the model's owner has written a tensor that was constant.
  bool IsCurrent() const;

  // True for a call that must run where it stands: not a constant's.
  bool IsWork(const Node& node) const { return of(node).work; }
  // False if no program can contain `node`.
  bool MayTrace(const Node& node) const { return of(node).traceable; }
  // What the functions of these names in node_facts.h say, without their cost.
  bool HasStaticShapes(const Node& node) const {
    return of(node).static_shapes;
  }
  bool IsFunction(const Node& node) const { return of(node).function; }
  // The operands that `node` may write.
  absl::Span<Value* const> WrittenBy(const Node& node) const {
    return of(node).written;
  }
  // True if a program that starts at `node` is likely to pay for its planning.
  bool IsWorthPlanning(const Node& node) const { return of(node).worthwhile; }
  // The values of the node's own block that nothing reads after it.
  absl::Span<const Value* const> DeadAfter(const Node& node) const {
    return of(node).dead;
  }

  // True for state that no method writes, and for what is computed from that
  // alone and is neither written nor returned.
  bool IsConstant(const Value& value) const { return of(value).constant; }
  // Computes a constant when it is first asked for.
  absl::StatusOr<c10::IValue> Constant(const Value& value) const;
  // True for a number that is likely to differ from one call to the next, such
  // as a loop's counter: no program should be specialized to it.
  bool Varies(const Value& value) const { return of(value).varies; }
  // True if `value`, should it be a list, may be changed.
  bool MayBeEditedList(const Value& value) const { return of(value).edited; }

  // An attribute that is no constant.
  struct Variable {
    const Value* value;
    bool written;  // By some method.
  };
  absl::Span<const Variable> variables() const { return variables_; }
  // True if a call changes nothing of its variables but the elements of plain
  // tensors, through the operands that its nodes are known to write.
  bool WritesOnlyElements() const { return writes_only_elements_; }

 private:
  struct NodeFacts {
    std::optional<NodeCall> call;
    bool work = false;
    bool traceable = false;
    bool static_shapes = false;
    bool function = false;
    bool worthwhile = false;
    std::vector<Value*> written;
    std::vector<const Value*> dead;
  };
  struct ValueFacts {
    const c10::IValue* attribute = nullptr;
    bool constant = false;
    bool varies = false;
    bool edited = false;
  };

  explicit MethodFacts(const Graph& graph);

  const NodeFacts& of(const Node& node) const { return nodes_[node.id()]; }
  const ValueFacts& of(const Value& value) const { return values_[value.id()]; }

  void FindConstants(const Model& model, const Effects& effects);
  void FindUnstableValues(const Effects& effects);
  void FindWrites();
  // Returns whether `block` has a heavy node, at any depth.
  bool Survey(const Block& block);

  const Graph& graph_;
  std::vector<NodeFacts> nodes_;
  std::vector<ValueFacts> values_;
  // The constant attributes, each with how often it had been written.
  std::vector<std::pair<c10::IValue, uint32_t>> versions_;
  std::vector<Variable> variables_;
  bool writes_only_elements_ = true;

  mutable std::mutex mutex_;  // Guards what follows.
  mutable std::vector<std::optional<c10::IValue>> computed_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_METHOD_FACTS_H_
