#include "graft/runtime/tuned/tracing/tracer.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/ops/groups.h"
#include "graft/runtime/tuned/operators/layers.h"
#include "graft/runtime/tuned/operators/registry.h"
#include "graft/runtime/tuned/tracing/call.h"
#include "graft/runtime/tuned/tracing/node_facts.h"
#include "graft/runtime/tuned/tracing/stand_ins.h"
#include "graft/runtime/tuned/tracing/storages.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

using Origin = Storages::Origin;

constexpr absl::string_view kNotAllResults =
    "no tuned kernel has all of its results";

// Ends the stretch before the node at hand, which the caller then runs itself.
absl::Status Stop() { return absl::CancelledError(); }

bool AreSupported(const Stack& values) {
  return absl::c_all_of(values, IsSupported);
}

bool HoldsOnlyTensors(const c10::IValue& value) {
  return value.isTensor() ||
         (value.isList() &&
          absl::c_all_of(value.toListRef(), HoldsOnlyTensors));
}

bool OnlyFirstResultIsRead(const Node& node) {
  return absl::c_all_of(node.results().subspan(1), [](const Value* result) {
    return result->uses().empty();
  });
}

bool SharesStorage(const at::Tensor& tensor,
                   absl::Span<const at::Tensor> others) {
  return absl::c_any_of(others, [&](const at::Tensor& other) {
    return other.storage().is_alias_of(tensor.storage());
  });
}

class Tracer {
 public:
  Tracer(TraceMemory& memory,
         absl::FunctionRef<c10::IValue(const Value&)> fetch,
         const Declined& declined, bool may_write_inputs)
      : memory_(memory),
        facts_(memory.facts()),
        stand_ins_(memory.stand_ins()),
        fetch_(fetch),
        declined_(declined),
        may_write_inputs_(may_write_inputs),
        storages_(dataflow_, memory.array_count()) {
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
      if (!declined_.contains(&node) && TraceComposite(composite, kind).ok()) {
        return composite.nodes.back();
      }
    }
    ABSL_ASSIGN_OR_RETURN(
        Stack results, node.blocks().empty() ? TraceCall(node) : Inline(node));
    if (results.size() != node.results().size()) return Stop();
    for (const Value* result : node.results()) {
      values_[result] = std::move(results[result->index()]);
    }
    return &node;
  }

  Call CallOf(const Node& node, absl::Span<const c10::IValue> operands) {
    return {node, operands, facts_, storages_, memory_.of(node).call};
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
             storages_.AddInput(
                 input_stand_ins_.emplace_back(stand_ins_.Like(tensor)),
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
    const c10::IValue condition = CallOf(node, operands).arg(size_t{0});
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

  absl::StatusOr<Stack> RunOnLibTorch(const Node& node, const Stack& operands) {
    Stack results;
    ABSL_RETURN_IF_ERROR(facts_.call(node).Run(operands, results));
    if (!AreSupported(results)) return Stop();
    for (const at::Tensor& tensor : TensorsIn(results)) {
      if (!storages_.KeepsDtype(tensor)) return Stop();
    }
    return results;
  }

  // What the nodes of `composite` make of its `operands`.
  absl::StatusOr<Stack> RunOnLibTorch(const Composite& composite,
                                      const Stack& operands) {
    absl::flat_hash_map<const Value*, c10::IValue> values;
    for (size_t i = 0; i < operands.size(); ++i) {
      values[composite.operands[i]] = operands[i];
    }
    Stack results;
    Stack all;
    for (const Node* node : composite.nodes) {
      Stack read;
      for (const Value* operand : node->operands())
        read.push_back(values[operand]);
      ABSL_ASSIGN_OR_RETURN(results, RunOnLibTorch(*node, read));
      for (const Value* result : node->results()) {
        all.push_back(values[result] = results.at(result->index()));
      }
    }
    // A cast on the way that the result does not show would be lost.
    const at::ScalarType dtype = results.at(0).toTensor().scalar_type();
    const auto is_kept = [&](const at::Tensor& tensor) {
      return tensor.scalar_type() == at::kFloat ||
             tensor.scalar_type() == dtype;
    };
    if (!IsFloat(dtype) ||
        (!composite.rounds && !absl::c_all_of(TensorsIn(all), is_kept))) {
      return Stop();
    }
    return results;
  }

  absl::Status TraceComposite(const Composite& composite, int kind) {
    ABSL_ASSIGN_OR_RETURN(const Stack operands, ReadAll(composite.operands));
    const Tensors tensors = TensorsIn(operands);
    if (!AreSupported(operands) || AreStatic(tensors)) return Stop();
    ABSL_ASSIGN_OR_RETURN(
        Operation operation,
        composite.Recognize(CallOf(*composite.nodes.front(), {}), operands));
    ABSL_ASSIGN_OR_RETURN(
        const Stack results,
        stand_ins_.Results(kind, operands,
                           {.sizes = {operation.inputs.front().geometry.sizes}},
                           [&](const Stack& given) {
                             return RunOnLibTorch(composite, given);
                           }));
    for (const at::Tensor& tensor : tensors) storages_.Pin(tensor);
    const Node& last = *composite.nodes.back();
    ABSL_RETURN_IF_ERROR(
        Record(last, std::move(operation), {results.front().toTensor()}));
    dataflow_.operations.back().nodes.assign(composite.nodes.begin(),
                                             composite.nodes.end());
    values_[last.result()] = results.front();
    return absl::OkStatus();
  }

  bool AreStatic(const Tensors& tensors) const {
    return absl::c_all_of(tensors, [&](const at::Tensor& tensor) {
      return storages_.IsStatic(tensor);
    });
  }

  absl::StatusOr<Stack> TraceCall(const Node& node) {
    const auto declined = declined_.find(&node);
    std::string reason = declined == declined_.end() ? "" : declined->second;
    if (memory_.of(node).weight != nullptr && reason.empty()) {
      absl::StatusOr<Stack> results = TraceLayer(node);
      if (!absl::IsUnimplemented(results.status())) return results;
      if (!HasOtherKernel(node)) reason = results.status().message();
    }

    ABSL_ASSIGN_OR_RETURN(const Stack operands, ReadAll(node.operands()));
    if (!AreSupported(operands)) return Stop();
    const Tensors tensors = TensorsIn(operands);
    const Call call = CallOf(node, operands);
    const bool replayable = facts_.HasStaticShapes(node) && call.IsReplayable();
    const auto may_evaluate = [&] {
      return IsInPlace(node) ? replayable && call.arg(size_t{0}).isTensor() &&
                                   storages_.IsWritableStatic(tensors.front())
                             : replayable || facts_.IsFunction(node);
    };
    // The rows of a table are as soon gathered on each call as kept in each
    // plan.
    const bool looks_up = memory_.of(node).weight != nullptr && AsLookup(node);
    if (node.Has(Trait::kFill) ||
        (!looks_up && AreStatic(tensors) && may_evaluate())) {
      ABSL_ASSIGN_OR_RETURN(Stack results, RunOnLibTorch(node, operands));
      for (const at::Tensor& tensor : TensorsIn(results)) {
        if (!SharesStorage(tensor, tensors)) storages_.AddStatic(tensor);
      }
      return results;
    }
    if (!replayable) return Stop();
    for (const at::Tensor& tensor : tensors) storages_.Pin(tensor);
    return IsInPlace(node) && !node.Has(Trait::kDropout)
               ? TraceWrite(call, operands, tensors, std::move(reason))
               : TraceOperation(call, operands, tensors, std::move(reason));
  }

  absl::StatusOr<Stack> TraceLayer(const Node& node) {
    const TraceMemory::OfNode& known = memory_.of(node);
    const EncodedWeight* narrow = known.narrow.get();
    if (!facts_.HasStaticShapes(node)) return Stop();
    ABSL_ASSIGN_OR_RETURN(
        const Stack operands,
        ReadAll(node.operands(), narrow != nullptr ? known.weight : nullptr));
    if (!AreSupported(operands)) return Stop();
    const Tensors tensors = TensorsIn(operands);
    // To compute it now would widen a narrow weight for good.
    if (narrow == nullptr && AreStatic(tensors)) {
      return Decline("it depends on shapes alone");
    }
    ABSL_ASSIGN_OR_RETURN(LayerCall layer,
                          RecognizeLayer(CallOf(node, operands), narrow));
    for (const at::Tensor& tensor : tensors) storages_.Pin(tensor);
    Stack results;
    if (layer.is_row_major) {
      results.emplace_back(stand_ins_.Zeros(
          layer.sizes, RowMajor(std::ssize(layer.sizes)), layer.dtype));
    } else {
      Stack all = operands;
      for (size_t i = 0; narrow != nullptr && i < all.size(); ++i) {
        if (node.operands()[i] != known.weight) continue;
        const std::vector<int64_t> sizes = narrow->sizes();
        all[i] =
            stand_ins_.Zeros(Dims(sizes.begin(), sizes.end()),
                             GeometryOf(narrow->values).order(), at::kFloat);
      }
      ABSL_ASSIGN_OR_RETURN(
          results, stand_ins_.Results(known.kind, all, {.sizes = {layer.sizes}},
                                      [&](const Stack& given) {
                                        return RunOnLibTorch(node, given);
                                      }));
    }
    ABSL_RETURN_IF_ERROR(
        Record(node, std::move(layer.operation), {results.front().toTensor()}));
    return results;
  }

  // A call on tensors that change from one run to the next, which are `read`.
  // It runs on LibTorch if there is a `reason` already.
  absl::StatusOr<Stack> TraceOperation(const Call& call, const Stack& operands,
                                       const Tensors& read,
                                       std::string reason) {
    const Node& node = call.node();
    bool ran = false;
    ABSL_ASSIGN_OR_RETURN(
        Stack results,
        stand_ins_.Results(memory_.of(node).kind, operands, ForecastOf(call),
                           [&](const Stack& given) {
                             ran = true;
                             return RunOnLibTorch(node, given);
                           }));
    if (results.size() == 1 && results.front().isTensor() &&
        SharesStorage(results.front().toTensor(), read)) {
      return results;
    }
    if (!node.Has(Trait::kViewOrQuery) &&
        !absl::c_all_of(results, HoldsOnlyTensors)) {
      return Stop();
    }
    const Tensors returned = TensorsIn(results);
    Tensors made;
    std::vector<int> positions;
    for (int i = 0; i < std::ssize(returned); ++i) {
      if (SharesStorage(returned[i], read)) continue;
      if (SharesStorage(returned[i], made) ||
          returned[i].storage_offset() != 0) {
        return Stop();
      }
      made.push_back(returned[i]);
      positions.push_back(i);
    }
    if (made.empty()) return results;
    if (ran) {
      // What was computed from zeros may be no valid index, and zeros are.
      auto next = made.begin();
      for (c10::IValue& result : results) {
        result = MapTensors(result, [&](const at::Tensor& tensor) {
          if (SharesStorage(tensor, read)) return tensor;
          return *next++ = stand_ins_.Like(tensor);
        });
      }
    }

    absl::StatusOr<Operation> operation =
        !reason.empty() ? Decline(reason)
        : results.front().isTensor() && positions.front() == 0
            ? Recognize(call, made.front())
            : Decline(kNotAllResults);
    if (operation.ok() && (operation->kernel() == nullptr ||
                           !operation->kernel()->MakesAllResults())) {
      if (OnlyFirstResultIsRead(node)) {
        made.resize(1);
      } else {
        operation = Decline(kNotAllResults);
      }
    }
    if (!operation.ok()) {
      operation = FallBack(node, operands, operation.status());
      operation->As<Fallback>()->result_positions = std::move(positions);
    }
    ABSL_RETURN_IF_ERROR(Record(node, *std::move(operation), made));
    return results;
  }

  // Likewise for a call that writes its first argument.
  absl::StatusOr<Stack> TraceWrite(const Call& call, const Stack& operands,
                                   const Tensors& read, std::string reason) {
    const Node& node = call.node();
    if (!call.arg(size_t{0}).isTensor() || node.results().size() != 1)
      return Stop();
    const at::Tensor& target = read.front();
    const bool is_input =
        may_write_inputs_ && storages_.IsWritableInput(target);
    if (!is_input && (storages_.OriginOf(target) != Origin::kComputed ||
                      !storages_.CoversStorage(target))) {
      return Stop();
    }
    // LibTorch refuses most overlaps, and the rest depend on its order of work.
    const Geometry geometry = GeometryOf(target);
    for (const at::Tensor& other : absl::MakeConstSpan(read).subspan(1)) {
      if (other.is_alias_of(target) && !(node.Has(Trait::kPointwise) &&
                                         GeometryOf(other).SameAs(geometry))) {
        return Stop();
      }
    }
    Forecast forecast = ForecastOf(call);
    if (!forecast.sizes.empty() && forecast.sizes.front() != geometry.sizes) {
      return Stop();
    }
    ABSL_RETURN_IF_ERROR(stand_ins_
                             .Results(memory_.of(node).kind, operands, forecast,
                                      [&](Stack given) {
                                        given.front() = StandIns::WritableLike(
                                            given.front().toTensor());
                                        return RunOnLibTorch(node, given);
                                      })
                             .status());

    const at::Tensor result =
        is_input ? stand_ins_.Zeros(geometry.sizes, geometry.order(),
                                    target.scalar_type())
                 : target;
    absl::StatusOr<Operation> operation =
        reason.empty() ? Recognize(call, result) : Decline(reason);
    if (!operation.ok()) {
      operation = FallBack(node, operands, operation.status());
      operation->As<Fallback>()->overwrites_first_input = true;
    }
    if (!is_input) {
      ABSL_RETURN_IF_ERROR(Record(node, *std::move(operation), {result}));
      return Stack{target};
    }
    if (operation->As<Update>() == nullptr) {
      Operand source = operation->inputs.front();
      if (operation->As<Copy>() == nullptr) {
        ABSL_RETURN_IF_ERROR(Record(node, *std::move(operation), {result}));
        source = storages_.OperandOf(result);
      }
      operation =
          Operation{.what = Update(),
                    .inputs = {storages_.OperandOf(target), std::move(source)}};
    }
    operation->outputs = {storages_.Rewrite(target)};
    operation->nodes = {&node};
    dataflow_.operations.push_back(*std::move(operation));
    return Stack{target};
  }

  Operation FallBack(const Node& node, const Stack& operands,
                     const absl::Status& reason) {
    Operation operation;
    Fallback fallback{.call = facts_.call(node),
                      .reason = std::string(reason.message())};
    for (const c10::IValue& operand : operands) {
      fallback.operands.push_back(
          MapTensors(operand, [&](const at::Tensor& tensor) {
            operation.AddInput(storages_.OperandOf(tensor));
            return memory_.placeholder();
          }));
    }
    operation.what = std::move(fallback);
    return operation;
  }

  absl::Status Record(const Node& node, Operation operation,
                      absl::Span<const at::Tensor> results) {
    for (const at::Tensor& result : results) {
      if (result.storage_offset() != 0 ||
          !result.is_non_overlapping_and_dense()) {
        return Stop();
      }
    }
    for (const at::Tensor& result : results) {
      Geometry geometry = GeometryOf(result);
      // A reshape that copies is a view of a contiguous copy.
      if (operation.As<Copy>() != nullptr && result.is_contiguous()) {
        const Geometry& source = operation.inputs.front().geometry;
        geometry = Geometry::Dense(source.sizes, RowMajor(source.rank()));
      }
      operation.outputs.push_back(
          storages_.Define(result, std::move(geometry)));
    }
    operation.nodes = {&node};
    dataflow_.operations.push_back(std::move(operation));
    return absl::OkStatus();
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
  StandIns& stand_ins_;
  absl::FunctionRef<c10::IValue(const Value&)> fetch_;
  const Declined& declined_;
  const bool may_write_inputs_;

  Dataflow dataflow_;
  Boundary boundary_;
  Signature signature_;
  Storages storages_;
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
