#include "graft/quantizer/choices.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/quant_patterns/layer_role.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/runtime/interpreter.h"

namespace graft::quantizer {
namespace {

// How far a value has come since the last layer with a weight.
enum class Stage : uint8_t {
  kExact,  // No such layer leads to it.
  kComputed,
  kPicked,  // Elements that computed indices or a computed mask have picked.
};

class Stages {
 public:
  Stages(const Graph& graph, const PatternTable& patterns)
      : patterns_(patterns), stages_(graph.value_id_limit()) {
    Visit(graph.body(), Stage::kExact);
  }

  Stage Latest(absl::Span<Value* const> values) const {
    Stage latest = Stage::kExact;
    for (const Value* value : values) {
      latest = std::max(latest, stages_[value->id()]);
    }
    return latest;
  }

 private:
  bool Picks(const Node& node) const {
    bool picks = false;
    for (const char* name : {"indices", "index",
                             node.op() == "aten.masked_select" ? "mask" : ""}) {
      node.arg(name).ForEachValue([&](const Value* value) {
        picks |= stages_[value->id()] != Stage::kExact;
      });
    }
    return picks;
  }

  // Returns the stage of the block's results.
  Stage Visit(const Block& block, Stage parameters) {
    for (const Node* node : block) {
      Stage stage = node->kind() == NodeKind::kPlaceholder
                        ? parameters
                        : Latest(node->operands());
      const Stage given = stage;
      for (const Block* nested : node->blocks()) {
        stage = std::max(stage, Visit(*nested, given));
      }
      if (Picks(*node)) stage = Stage::kPicked;
      if (AsWeightedLayer(*node, patterns_)) stage = Stage::kComputed;
      for (const Value* result : node->results()) stages_[result->id()] = stage;
      for (const Value* written : EffectsOf(*node).writes) {
        stages_[written->id()] = std::max(stages_[written->id()], stage);
      }
    }
    return Latest(block.output()->operands());
  }

  const PatternTable& patterns_;
  std::vector<Stage> stages_;
};

bool IsReal(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
         value.toTensor().is_floating_point();
}

bool IsDiscrete(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
         c10::isIntegralType(value.toTensor().scalar_type(),
                             /*includeBool=*/true);
}

// Records the choices of one model, and hands them to the other. A choice is a
// tensor of integers or booleans made from computed reals. Conversion keeps the
// names of values, so both models know it by one name.
class Chooser : public Watcher {
 public:
  Chooser(const Graph& graph, const PatternTable& patterns) {
    const Stages stages(graph, patterns);
    for (const Node* node : graph.AllNodes()) {
      if (!node->blocks().empty() ||
          stages.Latest(node->operands()) == Stage::kExact) {
        continue;
      }
      for (const Value* result : node->results()) {
        if (!result->uses().empty()) computed_.insert(result->name());
      }
    }
  }

  void Record() {
    made_.clear();
    replays_ = false;
  }
  void Replay() { replays_ = true; }

  double worst_sqnr_db() const {
    double worst = kIdenticalSqnrDb;
    for (const auto& [name, error] : grounds_) {
      worst = std::min(worst, error.metrics().sqnr_db);
    }
    return worst;
  }

  absl::Status Before(const Node& /*node*/,
                      absl::Span<const c10::IValue> operands) override {
    reals_.clear();
    absl::c_copy_if(operands, std::back_inserter(reals_), IsReal);
    return absl::OkStatus();
  }

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    const Values reals = std::exchange(reals_, {});
    for (size_t i = 0; i < results.size() && !reals.empty(); ++i) {
      const std::string& name = node.result(i)->name();
      if (!IsDiscrete(results[i]) || !computed_.contains(name)) continue;
      std::deque<Choice>& made = made_[name];
      if (!replays_) {
        made.push_back({results[i].toTensor().clone(), DeepCopy(reals)});
      } else if (!made.empty()) {
        ABSL_RETURN_IF_ERROR(Compare(name, made.front().grounds, reals));
        results[i] = std::move(made.front().result);
        made.pop_front();
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Choice {
    at::Tensor result;
    Values grounds;
  };

  absl::Status Compare(const std::string& name, const Values& expected,
                       const Values& actual) {
    for (size_t i = 0; i < std::min(expected.size(), actual.size()); ++i) {
      ErrorAccumulator& error = grounds_[{name, i}];
      ABSL_RETURN_IF_ERROR(
          error.Add(expected[i].toTensor(), actual[i].toTensor()));
    }
    return absl::OkStatus();
  }

  absl::flat_hash_set<std::string> computed_;
  bool replays_ = false;
  Values reals_;  // The operands of the call that is running.
  absl::flat_hash_map<std::string, std::deque<Choice>> made_;
  absl::flat_hash_map<std::pair<std::string, size_t>, ErrorAccumulator>
      grounds_;
};

}  // namespace

bool DependsOnChoices(const Model& prepared, const OutputError& error,
                      const PatternTable& patterns) {
  const Graph& graph = prepared.graph();
  return !error.mismatch.empty() || !error.any_floating ||
         Stages(graph, patterns).Latest(graph.body().output()->operands()) ==
             Stage::kPicked;
}

absl::StatusOr<std::optional<double>> AlignedSqnrDb(
    const Model& prepared, const Model& converted, const Dataset& data,
    const PatternTable& patterns) {
  ABSL_ASSIGN_OR_RETURN(const Model first, prepared.Clone());
  ABSL_ASSIGN_OR_RETURN(const Model second, converted.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter leader, Interpreter::Create(first));
  ABSL_ASSIGN_OR_RETURN(const Interpreter follower,
                        Interpreter::Create(second));
  Chooser chooser(first.graph(), patterns);
  OutputErrorAccumulator outputs;
  for (size_t i = 0; i < data.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Values call, data.Read(i));
    const RandomState random;
    chooser.Record();
    ABSL_ASSIGN_OR_RETURN(const Values expected,
                          leader.Run(DeepCopy(call), &chooser));
    random.Restore();
    chooser.Replay();
    // A choice of another kind, such as `unique`, can put the rest out of step.
    const absl::StatusOr<Values> actual =
        follower.Run(std::move(call), &chooser);
    if (!actual.ok() || !outputs.Add(expected, *actual).ok())
      return std::nullopt;
  }
  return std::min(outputs.error().sqnr_db, chooser.worst_sqnr_db());
}

}  // namespace graft::quantizer
