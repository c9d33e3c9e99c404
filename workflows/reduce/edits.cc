#include "graft/workflows/reduce/edits.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/workflows/reduce/candidate.h"
#include "graft/workflows/reduce/observation.h"

namespace graft::reducing {
namespace {

using Nodes = absl::flat_hash_set<const Node*>;

// A new input, or for a number a literal, to stand for `value`.
absl::StatusOr<Argument> StandIn(const Value& value, c10::IValue recorded,
                                 Model& draft) {
  const Type& type = value.type();
  if (recorded.isNone() && type.dtype && type.static_sizes()) {
    recorded = at::ones(*type.static_sizes(), ToScalarType(*type.dtype));
  }
  if (!recorded.isTensor()) {
    if (recorded.isScalar()) return *ToLiteral(recorded);
    return absl::FailedPreconditionError(
        absl::StrCat("%", value.name(), " cannot be an input"));
  }
  // An input can have a symbol for a size, but no formula of other symbols.
  Type stated = TypeOf(recorded);
  if (type.rank() == stated.rank()) {
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      if (!(*type.shape)[axis].is_static()) (*stated.shape)[axis] = Dim();
    }
  }
  return AddInput(draft, value.name(), std::move(stated), std::move(recorded));
}

absl::Status ReplaceByStandIns(const std::vector<Reading>& readings,
                               Model& draft) {
  const Values recorded = Record(draft, readings);
  for (size_t i = 0; i < readings.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Argument stand_in,
                          StandIn(*readings[i].value, recorded[i], draft));
    draft.graph().ReplaceUses(readings[i].value, stand_in);
  }
  return absl::OkStatus();
}

// What the other calls of the body read from `gone`, each at its first reader.
std::vector<Reading> ReadingsOf(const Nodes& gone, const Graph& graph) {
  std::vector<Reading> readings;
  absl::flat_hash_set<const Value*> listed;
  for (const Node* call : CallsOf(graph.body())) {
    if (gone.contains(call)) continue;
    std::vector<Value*> read = CapturedValues(*call);
    read.insert(read.begin(), call->operands().begin(), call->operands().end());
    for (Value* value : read) {
      if (gone.contains(value->node()) && listed.insert(value).second) {
        readings.push_back({value, call});
      }
    }
  }
  return readings;
}

std::vector<Argument> OutputsWithout(const Nodes& gone, const Graph& graph) {
  std::vector<Argument> outputs;
  const auto add = [&](Value* value) {
    if (IsCall(value->node()) && !gone.contains(value->node()) &&
        value->type().is_tensor() &&
        std::ranges::count(outputs, Argument(value)) == 0) {
      outputs.emplace_back(value);
    }
  };
  std::ranges::for_each(graph.body().output()->operands(), add);
  std::vector<Node*> calls = CallsOf(graph.body());
  std::ranges::reverse(calls);
  const auto goes = [&](const Use& use) {
    return gone.contains(AncestorIn(graph.body(), *use.user));
  };
  for (const Node* call : calls) {
    for (Value* result : call->results()) {
      if (std::ranges::any_of(result->uses(), goes)) add(result);
    }
  }
  // What is left may only write state.
  for (const Node* call : calls) {
    if (outputs.empty()) std::ranges::for_each(call->results(), add);
  }
  return outputs;
}

absl::StatusOr<Model> RemoveCalls(const Model& model, size_t begin,
                                  size_t end) {
  Model draft = Draft(model);
  Graph& graph = draft.graph();
  const std::vector<Node*> calls = CallsOf(graph.body());
  const Nodes gone(calls.begin() + begin, calls.begin() + end);
  std::vector<Argument> outputs = OutputsWithout(gone, graph);
  ABSL_RETURN_IF_ERROR(ReplaceByStandIns(ReadingsOf(gone, graph), draft));
  graph.SetResults(graph.body(), std::move(outputs));
  while (end > begin) graph.Erase(calls[--end]);
  return Finish(std::move(draft), model);
}

// The operand at `kChoice` among those that could stand for the result of
// `call`; null if there are fewer.
template <size_t kChoice>
Value* Bypass(const Node& call) {
  if (!IsCall(&call) || call.results().empty() ||
      std::ranges::any_of(call.results().subspan(1), [](const Value* result) {
        return !result->uses().empty();
      })) {
    return nullptr;
  }
  std::vector<Value*> choices;
  for (Value* operand : call.operands()) {
    if (operand->type() == call.result()->type()) choices.push_back(operand);
  }
  return kChoice < choices.size() ? choices[kChoice] : nullptr;
}

template <size_t kChoice>
std::vector<Node*> Bypassable(const Model& model) {
  std::vector<Node*> calls = model.graph().AllNodes();
  std::erase_if(calls,
                [](Node* node) { return Bypass<kChoice>(*node) == nullptr; });
  return calls;
}

template <size_t kChoice>
absl::StatusOr<Model> BypassCalls(const Model& model, size_t begin,
                                  size_t end) {
  Model draft = Draft(model);
  const std::vector<Node*> calls = Bypassable<kChoice>(draft);
  for (Node* call : absl::MakeConstSpan(calls).subspan(begin, end - begin)) {
    if (call->erased()) continue;  // With the call that enclosed it.
    draft.graph().ReplaceUses(call->result(), Bypass<kChoice>(*call));
    draft.graph().Erase(call);
  }
  EliminateDeadCode(draft.graph());
  return Finish(std::move(draft), model);
}

absl::StatusOr<Model> CutOutputs(const Model& model, size_t begin, size_t end) {
  Model draft = Draft(model);
  Graph& graph = draft.graph();
  std::vector<Argument> outputs(graph.outputs().begin(), graph.outputs().end());
  outputs.erase(outputs.begin() + begin, outputs.begin() + end);
  graph.SetResults(graph.body(), std::move(outputs));
  EliminateDeadCode(graph);
  return Finish(std::move(draft), model);
}

std::vector<const Block*> Blocks(const Model& model) {
  std::vector<const Block*> blocks;
  for (const Node* call : model.graph().body()) {
    blocks.insert(blocks.end(), call->blocks().begin(), call->blocks().end());
  }
  return blocks;
}

// Copies `block`, whose parameters nothing reads, in front of its owner.
// Returns its results.
absl::StatusOr<std::vector<Argument>> CopyOut(const Block& block) {
  absl::flat_hash_map<const Value*, Value*> copies;
  const auto copy_of = [&](Value* value) -> Argument {
    const auto found = copies.find(value);
    return found == copies.end() ? value : found->second;
  };
  for (const Node* node : block) {
    if (node->kind() == NodeKind::kPlaceholder || node == block.output()) {
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const Node* copy, block.graph().InsertCopy(
                                                block.owner(), *node, copy_of));
    for (const Value* result : node->results()) {
      copies[result] = copy->result(result->index());
    }
  }
  std::vector<Argument> results;
  for (const Argument& result : block.results()) {
    results.push_back(result.MapValues(copy_of));
  }
  return results;
}

absl::StatusOr<Model> EnterBlock(const Model& model, size_t index,
                                 size_t /*end*/) {
  Model draft = Draft(model);
  Graph& graph = draft.graph();
  const Block& block = *Blocks(draft)[index];
  Node* owner = block.owner();
  // A map stacks what its block gives, and a loop's test gives something else.
  const bool fits = std::ranges::equal(
      block.results(), owner->results(),
      [](const Argument& inner, const Value* outer) {
        return inner.value() && inner.value()->type() == outer->type();
      });
  std::vector<Reading> readings;
  for (Value* parameter : block.parameters()) {
    readings.push_back({parameter, parameter->node()});
  }
  for (Value* result : owner->results()) {
    if (!fits && !result->uses().empty()) readings.push_back({result, owner});
  }
  ABSL_RETURN_IF_ERROR(ReplaceByStandIns(readings, draft));
  ABSL_ASSIGN_OR_RETURN(std::vector<Argument> results, CopyOut(block));
  if (fits) {
    for (Value* result : owner->results()) {
      graph.ReplaceUses(result, results[result->index()]);
    }
  } else {
    results.insert(results.end(), graph.outputs().begin(),
                   graph.outputs().end());
    graph.SetResults(graph.body(), std::move(results));
  }
  graph.Erase(owner);
  // Outside a region of autocast the same calls give other dtypes.
  Observation seen = Observe(draft);
  if (!seen.outcome.ok()) {
    for (Node* call : CallsOf(graph.body())) {
      if (call->Has(Trait::kAssertion) && call->results().empty())
        graph.Erase(call);
    }
    seen = Observe(draft);
  }
  for (const auto& [name, type] : seen.types) {
    Value* value = graph.FindValue(name);
    Type stated = value->type();
    stated.dtype = type.dtype;
    value->set_type(std::move(stated));
  }
  return Finish(std::move(draft), model);
}

}  // namespace

constinit const RangeEdit kRemoveCalls = {
    [](const Model& model) { return CallsOf(model.graph().body()).size(); },
    RemoveCalls};
constinit const RangeEdit kBypassByFirst = {
    [](const Model& model) { return Bypassable<0>(model).size(); },
    BypassCalls<0>};
constinit const RangeEdit kBypassBySecond = {
    [](const Model& model) { return Bypassable<1>(model).size(); },
    BypassCalls<1>};
constinit const RangeEdit kCutOutputs = {
    [](const Model& model) { return model.graph().outputs().size(); },
    CutOutputs};
constinit const RangeEdit kEnterBlock = {
    [](const Model& model) { return Blocks(model).size(); }, EnterBlock};

absl::StatusOr<Model> WithStaticSizes(const Model& model) {
  Model draft = Draft(model);
  Specialize(Observe(draft), draft);
  return Finish(std::move(draft), model);
}

}  // namespace graft::reducing
