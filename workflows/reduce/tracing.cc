#include "graft/workflows/reduce/tracing.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/libtorch_operator.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/reduce/candidate.h"

namespace graft::reducing {
namespace {

// TorchScript's own operators are not, and a .pt2 cannot hold them.
bool IsDispatched(const Node& node) {
  const std::optional<LibTorchOperator> op =
      FindLibTorchOperator(node.target());
  return op &&
         c10::Dispatcher::singleton().findSchema(op->schema->operator_name());
}

bool IsTensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

// Knows tensors by their identity, so it needs no rule for the lists, tuples
// and branches that they pass through.
class Tracer : public Watcher {
 public:
  absl::Status Before(const Node& /*node*/,
                      absl::Span<const c10::IValue> operands) override {
    operands_.assign(operands.begin(), operands.end());
    return absl::OkStatus();
  }

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    const Values leaves = Flatten(results);
    if (std::ranges::none_of(leaves, IsTensor)) return absl::OkStatus();
    if (IsCall(&node)) {
      return IsDispatched(node) ? InContext(node.label(), Copy(node, leaves))
                                : absl::OkStatus();
    }
    for (const c10::IValue& leaf : leaves) {
      if (IsTensor(leaf)) Introduce(leaf.toTensor(), &node);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Model> Take(const Values& outputs) && {
    std::vector<Argument> results;
    for (const c10::IValue& leaf : Flatten(outputs)) {
      if (IsTensor(leaf)) results.emplace_back(Introduce(leaf.toTensor()));
    }
    draft_.graph().SetResults(draft_.graph().body(), std::move(results));
    const Model as_traced = Draft(draft_);
    return Finish(std::move(draft_), as_traced);
  }

 private:
  struct Binding {
    // Keeps the address from being used again, but not the elements.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    Value* value;
  };

  Value* Bind(const at::Tensor& tensor, Value* value) {
    bindings_.insert_or_assign(
        tensor.unsafeGetTensorImpl(),
        Binding{decltype(Binding::tensor)(tensor.getIntrusivePtr()), value});
    return value;
  }

  // The value of `tensor`, which is a new weight or input if it has none yet.
  Value* Introduce(const at::Tensor& tensor, const Node* origin = nullptr) {
    const auto found = bindings_.find(tensor.unsafeGetTensorImpl());
    if (found != bindings_.end()) return found->second.value;
    const at::Tensor copy = tensor.detach().clone();
    if (origin == nullptr || origin->kind() != NodeKind::kGetAttr) {
      return Bind(tensor, AddInput(draft_, origin ? origin->target() : "input",
                                   TypeOf(copy), copy));
    }
    Value* weight = builder_.Constant(origin->target(), MakePayload(copy));
    draft_.graph().SetAttribute(
        weight->node(),
        {origin->attribute().role, weight->node()->attribute().payload});
    return Bind(tensor, weight);
  }

  Argument ArgumentFor(const c10::IValue& value) {
    if (value.isTensor()) {
      return IsTensor(value) ? Introduce(value.toTensor()) : nullptr;
    }
    if (value.isList() || value.isTuple()) {
      Argument::List list;
      for (const c10::IValue& item : Flatten({value})) {
        list.push_back(ArgumentFor(item));
      }
      return list;
    }
    std::optional<Argument> literal = ToLiteral(value);
    TORCH_CHECK(literal, "a .pt2 cannot hold an operand of type ",
                value.type()->annotation_str());
    return *std::move(literal);
  }

  absl::Status Copy(const Node& call, const Values& results) {
    NodeSpec spec = {.target = call.target(),
                     .result_types = std::vector<Type>(),
                     .layers = {call.layers().begin(), call.layers().end()}};
    auto operand = operands_.begin();
    for (const Argument& argument : call.args()) {
      spec.args.push_back(
          argument.MapValues([&](Value*) { return ArgumentFor(*operand++); }));
    }
    for (const c10::IValue& result : results) {
      spec.result_types->push_back(TypeOf(result));
    }
    ABSL_ASSIGN_OR_RETURN(const Node* copy, builder_.Insert(std::move(spec)));
    for (Value* value : copy->results()) {
      const c10::IValue& result = results[value->index()];
      if (IsTensor(result)) Bind(result.toTensor(), value);
    }
    return absl::OkStatus();
  }

  Model draft_{Graph(DispatcherSchemas())};
  Builder builder_{draft_.graph().body().output()};
  Values operands_;  // Of the call that is running.
  absl::flat_hash_map<const c10::TensorImpl*, Binding> bindings_;
};

}  // namespace

absl::StatusOr<Model> Traced(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  Tracer tracer;
  ABSL_ASSIGN_OR_RETURN(
      const Values outputs,
      interpreter.Run(DeepCopy(*model.sample_inputs()), &tracer));
  return std::move(tracer).Take(outputs);
}

}  // namespace graft::reducing
