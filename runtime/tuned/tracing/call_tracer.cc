#include "graft/runtime/tuned/tracing/call_tracer.h"

#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/ops/groups.h"
#include "graft/runtime/tuned/operators/layers.h"
#include "graft/runtime/tuned/operators/registry.h"
#include "graft/runtime/tuned/tracing/node_facts.h"

namespace graft::tuned {
namespace {

constexpr absl::string_view kNotAllResults =
    "no tuned kernel has all of its results";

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

}  // namespace

Call CallTracer::CallOf(const Node& node,
                        absl::Span<const c10::IValue> operands) {
  return {node, operands, facts_, storages_, memory_.of(node).call};
}

absl::StatusOr<Stack> CallTracer::RunOnLibTorch(const Node& node,
                                                const Stack& operands) {
  Stack results;
  ABSL_RETURN_IF_ERROR(facts_.call(node).Run(operands, results));
  if (!AreSupported(results)) return Stop();
  for (const at::Tensor& tensor : TensorsIn(results)) {
    if (!storages_.KeepsDtype(tensor)) return Stop();
  }
  return results;
}

absl::StatusOr<Stack> CallTracer::RunOnLibTorch(const Composite& composite,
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
    return tensor.scalar_type() == at::kFloat || tensor.scalar_type() == dtype;
  };
  if (!IsFloat(dtype) ||
      (!composite.rounds && !absl::c_all_of(TensorsIn(all), is_kept))) {
    return Stop();
  }
  return results;
}

absl::StatusOr<c10::IValue> CallTracer::TraceComposite(
    const Composite& composite, int kind, const Stack& operands) {
  const Tensors tensors = TensorsIn(operands);
  if (!AreSupported(operands) || AreStatic(tensors)) return Stop();
  ABSL_ASSIGN_OR_RETURN(
      Operation operation,
      composite.Recognize(CallOf(*composite.nodes.front(), {}), operands));
  ABSL_ASSIGN_OR_RETURN(
      const Stack results,
      stand_ins_.Results(
          kind, operands, {.sizes = {operation.inputs.front().geometry.sizes}},
          [&](const Stack& given) { return RunOnLibTorch(composite, given); }));
  for (const at::Tensor& tensor : tensors) storages_.Pin(tensor);
  const Node& last = *composite.nodes.back();
  ABSL_RETURN_IF_ERROR(
      Record(last, std::move(operation), {results.front().toTensor()}));
  dataflow_.operations.back().nodes.assign(composite.nodes.begin(),
                                           composite.nodes.end());
  return results.front();
}

bool CallTracer::AreStatic(const Tensors& tensors) const {
  return absl::c_all_of(tensors, [&](const at::Tensor& tensor) {
    return storages_.IsStatic(tensor);
  });
}

absl::StatusOr<Stack> CallTracer::TraceCall(const Node& node, Read read) {
  const auto declined = declined_.find(&node);
  std::string reason = declined == declined_.end() ? "" : declined->second;
  if (memory_.of(node).weight != nullptr && reason.empty()) {
    absl::StatusOr<Stack> results = TraceLayer(node, read);
    if (!absl::IsUnimplemented(results.status())) return results;
    if (!HasOtherKernel(node)) reason = results.status().message();
  }

  ABSL_ASSIGN_OR_RETURN(const Stack operands, read(nullptr));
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
             ? TraceWrite(call, operands, tensors, reason)
             : TraceOperation(call, operands, tensors, reason);
}

absl::StatusOr<Stack> CallTracer::TraceLayer(const Node& node, Read read) {
  const TraceMemory::OfNode& known = memory_.of(node);
  const EncodedWeight* narrow = known.narrow.get();
  if (!facts_.HasStaticShapes(node)) return Stop();
  ABSL_ASSIGN_OR_RETURN(const Stack operands,
                        read(narrow != nullptr ? known.weight : nullptr));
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
      all[i] = stand_ins_.Zeros(Dims(sizes.begin(), sizes.end()),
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

absl::StatusOr<Stack> CallTracer::TraceOperation(const Call& call,
                                                 const Stack& operands,
                                                 const Tensors& read,
                                                 const std::string& reason) {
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
    if (SharesStorage(returned[i], made) || returned[i].storage_offset() != 0) {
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

absl::StatusOr<Stack> CallTracer::TraceWrite(const Call& call,
                                             const Stack& operands,
                                             const Tensors& read,
                                             const std::string& reason) {
  const Node& node = call.node();
  if (!call.arg(size_t{0}).isTensor() || node.results().size() != 1)
    return Stop();
  const at::Tensor& target = read.front();
  const bool is_input = may_write_inputs_ && storages_.IsWritableInput(target);
  if (!is_input && (storages_.OriginOf(target) != Storages::Origin::kComputed ||
                    !storages_.CoversStorage(target))) {
    return Stop();
  }
  // LibTorch refuses most overlaps, and the rest depend on its order of work.
  const Geometry geometry = GeometryOf(target);
  for (const at::Tensor& other : absl::MakeConstSpan(read).subspan(1)) {
    if (other.is_alias_of(target) &&
        !(node.Has(Trait::kPointwise) && GeometryOf(other).SameAs(geometry))) {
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

Operation CallTracer::FallBack(const Node& node, const Stack& operands,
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

absl::Status CallTracer::Record(const Node& node, Operation operation,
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
    operation.outputs.push_back(storages_.Define(result, std::move(geometry)));
  }
  operation.nodes = {&node};
  dataflow_.operations.push_back(std::move(operation));
  return absl::OkStatus();
}

}  // namespace graft::tuned
