#include "graft/runtime/tuned/tracing/tracer.h"

#include <ATen/ops/zeros.h>

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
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

// Ends the stretch before the node at hand, which the caller then runs itself.
absl::Status Stop() { return absl::CancelledError(); }

bool AreSupported(const Stack& values) {
  Signature signature;
  return absl::c_all_of(values, [&](const c10::IValue& value) {
    return signature.Append(value);
  });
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
  Tracer(const MethodFacts& facts,
         absl::FunctionRef<c10::IValue(const Value&)> fetch,
         const Declined& declined)
      : facts_(facts), fetch_(fetch), declined_(declined) {}

  Trace Run(const Node& start) && {
    absl::flat_hash_set<const Node*> covered;
    std::vector<const Value*> defined;
    const Node* node = &start;
    for (; node->kind() != NodeKind::kOutput; node = node->next()) {
      if (facts_.IsWork(*node)) {
        if (!TraceOrUndo(*node)) break;
        covered.insert(node);
        absl::c_copy(node->results(), std::back_inserter(defined));
      }
      for (const Value* value : facts_.DeadAfter(*node)) {
        values_.erase(value);
        if (!covered.contains(value->node())) boundary_.dead.push_back(value);
      }
    }
    boundary_.end = node;
    boundary_.signature = signature_.words;
    for (const Value* value : defined) {
      const auto found = values_.find(value);
      if (found == values_.end()) continue;
      boundary_.outputs.push_back(value);
      boundary_.results.push_back(
          MapTensors(found->second, [&](const at::Tensor& tensor) {
            boundary_.exports.push_back(ExportOf(tensor));
            return placeholder_;
          }));
    }
    return {std::move(boundary_), std::move(dataflow_)};
  }

 private:
  bool TraceOrUndo(const Node& node) {
    // A call changes nothing until it is sure to succeed, but a block does.
    const size_t operations = dataflow_.operations.size();
    if (!node.blocks().empty()) storages_.Save();
    if (CatchExceptions([&] { return TraceNode(node); }).ok()) return true;
    dataflow_.operations.resize(operations);
    if (!node.blocks().empty()) storages_.Restore();
    return false;
  }

  absl::Status TraceNode(const Node& node) {
    if (!facts_.MayTrace(node)) return Stop();
    ABSL_ASSIGN_OR_RETURN(
        Stack results, node.blocks().empty() ? TraceCall(node) : Inline(node));
    if (results.size() != node.results().size()) return Stop();
    for (const Value* result : node.results()) {
      values_[result] = std::move(results[result->index()]);
    }
    return absl::OkStatus();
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
             return input_stand_ins_.emplace_back(
                 storages_.AddInput(tensor, index++));
           });
  }

  // None takes the place of `except`.
  absl::StatusOr<Stack> ReadOperands(const Node& node,
                                     const Value* except = nullptr) {
    Stack operands;
    for (const Value* operand : node.operands()) {
      operands.emplace_back();
      if (operand == except) continue;
      ABSL_ASSIGN_OR_RETURN(operands.back(), Read(*operand));
    }
    return operands;
  }

  absl::StatusOr<const Block*> ChosenBlock(const Node& node) {
    if (node.blocks().size() == 1) return node.blocks().front();
    ABSL_ASSIGN_OR_RETURN(const Stack operands, ReadOperands(node));
    const c10::IValue condition =
        Call(node, operands, storages_).arg(size_t{0});
    if (condition.isBool()) return node.blocks()[condition.toBool() ? 0 : 1];
    if (!condition.isTensor() || !storages_.IsStatic(condition.toTensor())) {
      return Stop();
    }
    return node.blocks()[condition.toTensor().is_nonzero() ? 0 : 1];
  }

  absl::StatusOr<Stack> Inline(const Node& node) {
    ABSL_ASSIGN_OR_RETURN(const Block* block, ChosenBlock(node));
    if (!block->parameters().empty()) return Stop();
    for (const Node* inner : *block) {
      if (inner == block->output()) break;
      if (facts_.IsWork(*inner)) {
        ABSL_RETURN_IF_ERROR(TraceNode(*inner));
      }
      for (const Value* dead : facts_.DeadAfter(*inner)) values_.erase(dead);
    }
    ABSL_ASSIGN_OR_RETURN(const Stack operands, ReadOperands(*block->output()));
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

  absl::StatusOr<Stack> StandInResults(const Call& call,
                                       const Stack& operands) {
    const std::optional<Stack> small = OperandsOfOneElement(call, operands);
    if (!small) return RunOnLibTorch(call.node(), operands);
    ABSL_ASSIGN_OR_RETURN(const Stack results,
                          RunOnLibTorch(call.node(), *small));
    if (IsInPlace(call.node())) return Stack{operands.front()};
    return Stack{LazyZeros(operands.front().toTensor().sizes(),
                           results.at(0).toTensor().scalar_type())};
  }

  absl::StatusOr<Stack> TraceCall(const Node& node) {
    const auto declined = declined_.find(&node);
    std::string reason = declined == declined_.end() ? "" : declined->second;
    if (const Value* weight = WeightOperand(node);
        weight != nullptr && reason.empty()) {
      absl::StatusOr<Stack> results = TraceLayer(node, *weight);
      if (!absl::IsUnimplemented(results.status())) return results;
      // A product of two variables has a kernel of its own.
      if (node.args().size() > 2) reason = results.status().message();
    }

    ABSL_ASSIGN_OR_RETURN(const Stack operands, ReadOperands(node));
    if (!AreSupported(operands)) return Stop();
    const std::vector<at::Tensor> tensors = TensorsIn(operands);
    const bool is_static = absl::c_all_of(
        tensors, [&](const at::Tensor& t) { return storages_.IsStatic(t); });
    const Call call(node, operands, storages_);
    const bool replayable = HasStaticShapes(node) && call.IsReplayable();
    const bool may_evaluate =
        IsInPlace(node) ? replayable && call.arg(size_t{0}).isTensor() &&
                              storages_.IsWritableStatic(tensors.front())
                        : replayable || IsFunction(node);
    if (node.Has(Trait::kFill) || (is_static && may_evaluate)) {
      ABSL_ASSIGN_OR_RETURN(Stack results, RunOnLibTorch(node, operands));
      for (const at::Tensor& tensor : TensorsIn(results)) {
        if (!SharesStorage(tensor, tensors)) storages_.AddStatic(tensor);
      }
      return results;
    }
    if (!replayable) return Stop();
    for (const at::Tensor& tensor : tensors) storages_.Pin(tensor);
    return TraceOperation(call, operands, std::move(reason));
  }

  absl::StatusOr<Stack> TraceLayer(const Node& node, const Value& weight) {
    const std::optional<EncodedWeight> narrow =
        facts_.IsConstant(weight) ? NarrowWeight(facts_, weight) : std::nullopt;
    ABSL_ASSIGN_OR_RETURN(Stack operands,
                          ReadOperands(node, narrow ? &weight : nullptr));
    if (!AreSupported(operands) || !HasStaticShapes(node)) return Stop();
    if (absl::c_all_of(TensorsIn(operands), [&](const at::Tensor& tensor) {
          return storages_.IsStatic(tensor);
        })) {
      return Decline("it depends on shapes alone");
    }
    for (const at::Tensor& tensor : TensorsIn(operands)) storages_.Pin(tensor);
    ABSL_ASSIGN_OR_RETURN(
        LayerCall layer,
        RecognizeLayer(Call(node, operands, storages_), narrow));
    Stack results;
    if (layer.contiguous_sizes) {
      results.emplace_back(LazyZeros(*layer.contiguous_sizes, at::kFloat));
    } else {
      for (size_t i = 0; narrow && i < operands.size(); ++i) {
        if (node.operands()[i] == &weight) operands[i] = narrow->ToFloat();
      }
      ABSL_ASSIGN_OR_RETURN(results, RunOnLibTorch(node, operands));
    }
    ABSL_RETURN_IF_ERROR(
        Record(node, std::move(layer.operation), {results.front().toTensor()}));
    return results;
  }

  // A call on tensors that change from one run to the next. It runs on LibTorch
  // if there is a `reason` already.
  absl::StatusOr<Stack> TraceOperation(const Call& call, const Stack& operands,
                                       std::string reason) {
    const Node& node = call.node();
    const bool writes = IsInPlace(node) && !node.Has(Trait::kDropout);
    if (writes) {
      const c10::IValue target = call.arg(size_t{0});
      if (!target.isTensor() ||
          storages_.OriginOf(target.toTensor()) != Origin::kComputed ||
          !storages_.CoversStorage(target.toTensor())) {
        return Stop();
      }
    }
    ABSL_ASSIGN_OR_RETURN(Stack results, StandInResults(call, operands));
    if (!node.Has(Trait::kViewOrQuery) &&
        !absl::c_all_of(results, HoldsOnlyTensors)) {
      return Stop();
    }
    const std::vector<at::Tensor> read = TensorsIn(operands);
    const std::vector<at::Tensor> returned = TensorsIn(results);
    std::vector<at::Tensor> made;
    std::vector<int> positions;
    for (int i = 0; i < std::ssize(returned); ++i) {
      if (!writes && SharesStorage(returned[i], read)) continue;
      if (SharesStorage(returned[i], made)) return Stop();
      made.push_back(returned[i]);
      positions.push_back(i);
    }
    if (made.empty()) return results;

    if (reason.empty()) {
      absl::StatusOr<Operation> operation =
          results.front().isTensor() && positions.front() == 0 &&
                  OnlyFirstResultIsRead(node)
              ? Recognize(call, made.front())
              : Decline("no tuned kernel has all of its results");
      if (operation.ok()) {
        ABSL_RETURN_IF_ERROR(
            Record(node, *std::move(operation), {made.front()}));
        return results;
      }
      reason = operation.status().message();
    }
    Operation operation;
    Fallback fallback{.call = facts_.call(node),
                      .result_positions = std::move(positions),
                      .overwrites_first_input = writes,
                      .reason = std::move(reason)};
    for (const c10::IValue& operand : operands) {
      fallback.operands.push_back(
          MapTensors(operand, [&](const at::Tensor& tensor) {
            operation.AddInput(storages_.OperandOf(tensor));
            return placeholder_;
          }));
    }
    operation.what = std::move(fallback);
    ABSL_RETURN_IF_ERROR(Record(node, std::move(operation), made));
    return results;
  }

  absl::Status Record(const Node& node, Operation operation,
                      absl::Span<const at::Tensor> results) {
    for (const at::Tensor& result : results) {
      if (result.storage_offset() != 0 || !GeometryOf(result).IsDense()) {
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

  const MethodFacts& facts_;
  absl::FunctionRef<c10::IValue(const Value&)> fetch_;
  const Declined& declined_;

  Dataflow dataflow_;
  Boundary boundary_;
  Signature signature_;
  Storages storages_{dataflow_};
  absl::flat_hash_map<const Value*, c10::IValue> values_;
  std::vector<at::Tensor> input_stand_ins_;
  absl::flat_hash_map<const c10::TensorImpl*, size_t> exported_;
  // Marks the place of a tensor in a value that outlives the trace.
  at::Tensor placeholder_ = at::zeros({0});
};

}  // namespace

Trace TraceFrom(const Node& start, const MethodFacts& facts,
                absl::FunctionRef<c10::IValue(const Value&)> fetch,
                const Declined& declined) {
  return Tracer(facts, fetch, declined).Run(start);
}

}  // namespace graft::tuned
