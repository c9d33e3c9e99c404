#include "graft/runtime/tuned/tracing/tracer.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/tuned/tracing/call.h"
#include "graft/runtime/tuned/tracing/storages.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

using Origin = Storages::Origin;

class Tracer {
 public:
  Tracer(TraceMemory& memory,
         absl::FunctionRef<c10::IValue(const Value&)> fetch,
         const Declined& declined, bool may_write_inputs)
      : memory_(memory),
        facts_(memory.facts()),
        fetch_(fetch),
        declined_(declined),
        storages_(dataflow_, memory.array_count()),
        calls_(memory, storages_, declined, may_write_inputs) {
    dataflow_.arrays.reserve(memory.array_count());
    dataflow_.operations.reserve(memory.array_count());
  }

  Trace Run(const Node& start) && {
    std::vector<const Value*> defined;
    defined.reserve(memory_.array_count());
    const Node* node = &start;
    while (node->kind() != NodeKind::kOutput) {
      const Node* last = facts_.IsWork(*node) ? TraceOrUndo(*node) : node;
      if (last == nullptr) break;
      for (const Node* end = last->next(); node != end; node = node->next()) {
        memory_.PrefetchAfter(*node);
        if (facts_.IsWork(*node)) {
          absl::c_copy(node->results(), std::back_inserter(defined));
        }
        for (const Value* value : facts_.DeadAfter(*node)) {
          if (facts_.IsConstant(*value)) continue;
          values_.erase(value);
          if (value->node()->IsBefore(start)) boundary_.dead.push_back(value);
        }
      }
    }
    memory_.array_count() = dataflow_.arrays.size();
    boundary_.end = node;
    boundary_.signature = signature_.words;
    for (const Value* value : defined) {
      const auto found = values_.find(value);
      if (found == values_.end()) continue;
      boundary_.outputs.push_back(value);
      boundary_.results.push_back(
          MapTensors(found->second, [&](const at::Tensor& tensor) {
            boundary_.exports.push_back(ExportOf(tensor));
            return memory_.placeholder();
          }));
    }
    return {std::move(boundary_), std::move(dataflow_)};
  }

 private:
  // Returns the last node that it has traced; null if it could not trace
  // `node`.
  const Node* TraceOrUndo(const Node& node) {
    // A call changes nothing until it is sure to succeed, but a block does.
    const size_t operations = dataflow_.operations.size();
    if (!node.blocks().empty()) storages_.Save();
    const absl::StatusOr<const Node*> last =
        CatchExceptions([&] { return TraceNode(node); });
    if (last.ok()) return *last;
    dataflow_.operations.resize(operations);
    if (!node.blocks().empty()) storages_.Restore();
    return nullptr;
  }

  absl::StatusOr<const Node*> TraceNode(const Node& node) {
    if (!facts_.MayTrace(node)) return Stop();
    for (const auto& [composite, kind] : memory_.of(node).composites) {
      const absl::StatusOr<Stack> operands =
          declined_.contains(&node) ? Stop() : ReadAll(composite.operands);
      absl::StatusOr<c10::IValue> result =
          operands.ok() ? calls_.TraceComposite(composite, kind, *operands)
                        : Stop();
      if (!result.ok()) continue;
      values_[composite.nodes.back()->result()] = *std::move(result);
      return composite.nodes.back();
    }
    const auto read = [&](const Value* except) {
      return ReadAll(node.operands(), except);
    };
    ABSL_ASSIGN_OR_RETURN(Stack results, node.blocks().empty()
                                             ? calls_.TraceCall(node, read)
                                             : Inline(node));
    if (results.size() != node.results().size()) return Stop();
    for (const Value* result : node.results()) {
      values_[result] = std::move(results[result->index()]);
    }
    return &node;
  }

  // A list that is edited has an identity, which a program does not keep.
  bool IsEditedList(const Value& value, const c10::IValue& content) const {
    return (content.isList() || content.isTuple()) &&
           facts_.MayBeEditedList(value);
  }

  absl::StatusOr<c10::IValue> Read(const Value& value) {
    if (facts_.IsConstant(value)) return facts_.Constant(value);
    if (const auto found = values_.find(&value); found != values_.end()) {
      if (IsEditedList(value, found->second)) return Stop();
      return found->second;
    }
    const c10::IValue given = fetch_(value);
    if ((facts_.Varies(value) && !given.isTensor()) ||
        IsEditedList(value, given)) {
      return Stop();
    }
    int index = static_cast<int>(signature_.tensors.size());
    boundary_.inputs.push_back(&value);
    if (!signature_.Append(given)) return Stop();
    return values_[&value] = MapTensors(given, [&](const at::Tensor& tensor) {
             storages_.AddInput(input_stand_ins_.emplace_back(
                                    memory_.stand_ins().Like(tensor)),
                                index++);
             return input_stand_ins_.back();
           });
  }

  // None takes the place of `except`.
  absl::StatusOr<Stack> ReadAll(absl::Span<Value* const> values,
                                const Value* except = nullptr) {
    Stack operands;
    operands.reserve(values.size());
    for (const Value* operand : values) {
      operands.emplace_back();
      if (operand == except) continue;
      ABSL_ASSIGN_OR_RETURN(operands.back(), Read(*operand));
    }
    return operands;
  }

  absl::StatusOr<const Block*> ChosenBlock(const Node& node) {
    if (node.blocks().size() == 1) return node.blocks().front();
    ABSL_ASSIGN_OR_RETURN(const Stack operands, ReadAll(node.operands()));
    const c10::IValue condition = calls_.CallOf(node, operands).arg(size_t{0});
    if (condition.isBool()) return node.blocks()[condition.toBool() ? 0 : 1];
    if (!condition.isTensor() || !storages_.IsStatic(condition.toTensor())) {
      return Stop();
    }
    return node.blocks()[condition.toTensor().is_nonzero() ? 0 : 1];
  }

  absl::StatusOr<Stack> Inline(const Node& node) {
    ABSL_ASSIGN_OR_RETURN(const Block* block, ChosenBlock(node));
    if (!block->parameters().empty()) return Stop();
    for (const Node* inner = block->first(); inner != block->output();) {
      ABSL_ASSIGN_OR_RETURN(const Node* last,
                            facts_.IsWork(*inner) ? TraceNode(*inner) : inner);
      for (const Node* end = last->next(); inner != end;
           inner = inner->next()) {
        for (const Value* dead : facts_.DeadAfter(*inner)) values_.erase(dead);
      }
    }
    ABSL_ASSIGN_OR_RETURN(const Stack operands,
                          ReadAll(block->output()->operands()));
    for (const Value* dead : facts_.DeadAfter(*block->output())) {
      values_.erase(dead);
    }
    if (!absl::c_all_of(TensorsIn(operands), IsPlain)) return Stop();
    return EvaluateResults(*block->output(), operands);
  }

  Export ExportOf(const at::Tensor& tensor) {
    const auto [earlier, is_new] = exported_.try_emplace(
        tensor.unsafeGetTensorImpl(), boundary_.exports.size());
    if (!is_new) return {.same_as = earlier->second};
    switch (storages_.OriginOf(tensor)) {
      case Origin::kModel:
        return {.constant = tensor};
      case Origin::kInput:
        return {.view = storages_.OperandOf(tensor),
                .is_input = absl::c_any_of(input_stand_ins_,
                                           [&](const at::Tensor& stand_in) {
                                             return stand_in.is_same(tensor);
                                           })};
      case Origin::kShapes:
        CopyOnEachCall(tensor);
        break;
      case Origin::kComputed:
        break;
    }
    Operand view = storages_.OperandOf(tensor);
    dataflow_.arrays[view.array].escapes = true;
    return {.view = std::move(view)};
  }

  // Whoever receives `tensor` may write it, so the plan cannot hand out its
  // own.
  void CopyOnEachCall(const at::Tensor& tensor) {
    const auto count =
        static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize());
    const Operand storage =
        dataflow_.AddConstant(tensor.as_strided({count}, {1}, 0));
    dataflow_.operations.push_back(
        {.what = Copy(),
         .inputs = {storage},
         .outputs = {storages_.Define(tensor, storage.geometry)}});
  }

  TraceMemory& memory_;
  const MethodFacts& facts_;
  absl::FunctionRef<c10::IValue(const Value&)> fetch_;
  const Declined& declined_;

  Dataflow dataflow_;
  Boundary boundary_;
  Signature signature_;
  Storages storages_;
  CallTracer calls_;
  absl::flat_hash_map<const Value*, c10::IValue> values_;
  std::vector<at::Tensor> input_stand_ins_;
  absl::flat_hash_map<const c10::TensorImpl*, size_t> exported_;
};

}  // namespace

Trace TraceFrom(const Node& start, TraceMemory& memory,
                absl::FunctionRef<c10::IValue(const Value&)> fetch,
                const Declined& declined, bool may_write_inputs) {
  // Autograd need not know of the views of stand-ins.
  const at::AutoDispatchBelowADInplaceOrView untracked;
  return Tracer(memory, fetch, declined, may_write_inputs).Run(start);
}

}  // namespace graft::tuned
