#include "graft/workflows/reduce/observation.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <list>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/reduce/candidate.h"

namespace graft::reducing {
namespace {

absl::Status Watch(const Model& copy, Watcher& watcher) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  return interpreter.Run(DeepCopy(*copy.sample_inputs()), &watcher).status();
}

class Recorder : public Watcher {
 public:
  // `readings` are of `graph`, and the run is of its `copy`.
  Recorder(const std::vector<Reading>& readings, const Graph& graph,
           const Graph& copy)
      : values_(readings.size()) {
    const std::vector<Node*> nodes = graph.AllNodes();
    const std::vector<Node*> twins = copy.AllNodes();
    const auto twin = [&](const Node* node) {
      return twins[std::ranges::find(nodes, node) - nodes.begin()];
    };
    for (size_t i = 0; i < readings.size(); ++i) {
      const auto [value, reader] = readings[i];
      pending_.push_back(
          {{twin(value->node())->result(value->index()), twin(reader)}, i});
    }
  }

  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> /*operands*/) override {
    return Reach(node);
  }

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    for (const auto& [reading, index] : pending_) {
      if (reading.value->node() != &node) continue;
      values_[index] = results[reading.value->index()];
    }
    return Reach(node);
  }

  Values Take() && {
    for (const auto& [reading, index] : pending_) Keep(index);
    return std::move(values_);
  }

 private:
  // Of a view, only its own elements are kept.
  void Keep(size_t index) {
    c10::IValue& value = values_[index];
    if (value.isTensor() && value.toTensor().defined()) {
      value = value.toTensor().detach().clone();
    }
  }

  absl::Status Reach(const Node& node) {
    std::erase_if(pending_, [&](const auto& entry) {
      const auto& [reading, index] = entry;
      if (reading.reader != &node || values_[index].isNone()) return false;
      Keep(index);
      return true;
    });
    return pending_.empty() ? absl::CancelledError() : absl::OkStatus();
  }

  std::list<std::pair<Reading, size_t>> pending_;
  Values values_;
};

class Observer : public Watcher {
 public:
  explicit Observer(Observation& seen) : seen_(seen) {}

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    for (const Value* result : node.results()) {
      const c10::IValue& value = results[result->index()];
      if (value.isTensor() && value.toTensor().defined()) {
        seen_.types[result->name()] = TypeOf(value);
      } else if (value.isScalar() && node.parent()->depth() == 0) {
        seen_.numbers[result->name()] = ToLiteral(value).value_or(Argument());
      }
    }
    return absl::OkStatus();
  }

 private:
  Observation& seen_;
};

// A computation of numbers that nothing reads, or a check of literals.
bool IsSpent(const Node& node, const Observation& seen) {
  if (node.Has(Trait::kAssertion)) return node.operands().empty();
  return IsCall(&node) && node.blocks().empty() && !node.results().empty() &&
         EffectsOf(node).writes.empty() &&
         std::ranges::all_of(node.results(), [&](const Value* result) {
           return seen.numbers.contains(result->name());
         });
}

}  // namespace

Values Record(const Model& model, const std::vector<Reading>& readings) {
  if (readings.empty()) return {};
  const absl::StatusOr<Model> copy = model.Clone();
  if (!copy.ok()) return Values(readings.size());
  Recorder recorder(readings, model.graph(), copy->graph());
  Watch(*copy, recorder).IgnoreError();
  return std::move(recorder).Take();
}

Observation Observe(const Model& model) {
  Observation seen;
  Observer observer(seen);
  const absl::StatusOr<Model> copy = model.Clone();
  seen.outcome = copy.ok() ? Watch(*copy, observer) : copy.status();
  return seen;
}

absl::Status CheckRuns(const Model& model) {
  const Observation seen = Observe(model);
  ABSL_RETURN_IF_ERROR(seen.outcome);
  for (const auto& [name, type] : seen.types) {
    const auto stated = model.graph().FindValue(name)->type().static_sizes();
    if (stated && stated != type.static_sizes()) {
      return absl::FailedPreconditionError(
          absl::StrCat("%", name, " has become ", type.ToString()));
    }
  }
  return absl::OkStatus();
}

void Specialize(const Observation& seen, Model& draft) {
  Graph& graph = draft.graph();
  for (const auto& [name, type] : seen.types) {
    graph.FindValue(name)->set_type(type);
  }
  for (const auto& [name, number] : seen.numbers) {
    graph.ReplaceUses(graph.FindValue(name), number);
  }
  for (Node* node : CallsOf(graph.body())) {
    if (IsSpent(*node, seen)) graph.Erase(node);
  }
}

}  // namespace graft::reducing
