#include "graft/matcher/pattern.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {
namespace {

bool IsPlaceholder(const Node& node) {
  return node.kind() == NodeKind::kPlaceholder;
}

bool IsRead(const Node& node) {
  return absl::c_any_of(node.results(), [](const Value* result) {
    return !result->uses().empty();
  });
}

bool IsSink(const Node& node) {
  return absl::c_all_of(node.results(), [](const Value* result) {
    return absl::c_all_of(result->uses(), [](const Use& use) {
      return use.user->kind() == NodeKind::kOutput;
    });
  });
}

bool IsCalledForItsEffect(const Node& node) {
  const NodeEffects effects = EffectsOf(node);
  return node.results().empty() ||
         (!effects.barrier && (effects.observable || !effects.writes.empty()));
}

absl::Status SplitDictionary(PatternPlan& plan) {
  Block& body = plan.graph.body();
  for (const NamedArgument& entry : body.output()->kwargs()) {
    if (entry.argument.value() == nullptr) {
      return InvalidPattern("gives the name \"", entry.name, "\" to ",
                            entry.argument.ToString(),
                            ", which is not a value");
    }
    plan.dictionary[entry.name] = entry.argument.value();
  }
  plan.graph.SetResults(body, {body.results().begin(), body.results().end()});
  return absl::OkStatus();
}

absl::Status CheckNodes(const Graph& graph) {
  bool empty = true;
  for (const Node* node : graph.body()) {
    if (node->kind() == NodeKind::kOutput || IsPlaceholder(*node)) continue;
    empty = false;
    if (!node->blocks().empty()) {
      return InvalidPattern(
          "has a nested block, in ", node->op(),
          "; a pattern without it also matches inside blocks");
    }
    if (node->kind() == NodeKind::kCallModule && node->ancestry().empty()) {
      return InvalidPattern("calls the module \"", node->target(),
                            "\" without naming its class");
    }
    if (!IsRead(*node) && !IsCalledForItsEffect(*node)) {
      return InvalidPattern("has dead code: nothing reads %",
                            node->result()->name());
    }
  }
  if (empty) return InvalidPattern("is empty");
  for (const Value* input : graph.inputs()) {
    if (input->uses().empty()) {
      return InvalidPattern("never reads its input %", input->name());
    }
  }
  return absl::OkStatus();
}

absl::Status MarkReadableValues(PatternPlan& plan) {
  for (const Argument& output : plan.graph.outputs()) {
    const Value* value = output.value();
    if (value == nullptr || IsPlaceholder(*value->node())) {
      return InvalidPattern("returns ", output.ToString(),
                            ", which is not the result of one of its nodes");
    }
    if (absl::c_linear_search(plan.readable_outside, value)) {
      return InvalidPattern("returns ", output.ToString(), " twice");
    }
    plan.readable_outside.push_back(value);
  }
  for (const std::string& capture : plan.options.shared) {
    const Value* value = plan.Find(capture);
    if (value == nullptr)
      return InvalidPattern("has no %", capture, " to share");
    plan.readable_outside.push_back(value);
  }
  return absl::OkStatus();
}

absl::Status ResolvePredicates(PatternPlan& plan) {
  for (const Constraint& constraint : plan.options.where) {
    const Value* value = plan.Find(constraint.capture);
    if (value == nullptr) {
      return InvalidPattern("has no %", constraint.capture, " to constrain");
    }
    if (!constraint.predicate.test) {
      return InvalidPattern("has an empty predicate on %", constraint.capture);
    }
    plan.predicates.emplace_back(value, &constraint.predicate);
  }
  for (const Formula& condition : plan.options.conditions) {
    for (const std::string& capture : condition.captures()) {
      if (plan.Find(capture) != nullptr) continue;
      return InvalidPattern("has no %", capture, " for ", condition.text());
    }
  }
  return absl::OkStatus();
}

void FindSinks(PatternPlan& plan) {
  for (const Argument& output : plan.graph.outputs()) {
    const Node* node = output.value()->node();
    if (IsSink(*node) && !absl::c_linear_search(plan.sinks, node)) {
      plan.sinks.push_back(node);
    }
  }
  for (const Node* node : plan.graph.body()) {
    if (node->kind() != NodeKind::kOutput && !IsRead(*node)) {
      plan.sinks.push_back(node);
    }
  }
}

int LongestChain(const Graph& graph) {
  std::vector<int> lengths(graph.node_id_limit());
  for (const Node* node : graph.body()) {
    if (node->kind() == NodeKind::kOutput || IsPlaceholder(*node)) continue;
    int longest = 0;
    for (const Value* operand : node->operands()) {
      longest = std::max(longest, lengths[operand->node()->id()]);
    }
    lengths[node->id()] = longest + 1;
  }
  return *absl::c_max_element(lengths);
}

// Picks the steps whose partners are guessed, as few as may be: a value has one
// maker, so everything above a paired node follows from it.
class GuessPlanner {
 public:
  explicit GuessPlanner(PatternPlan& plan)
      : plan_(plan), bound_(plan.graph.node_id_limit()) {}

  void Plan() {
    size_t guesses = 0;
    for (const Node* node = plan_.sinks.front(); node != nullptr;
         node = NextGuess()) {
      if (guesses >= plan_.sinks.size() || node != plan_.sinks[guesses]) {
        plan_.finds_in_order = false;
      }
      ++guesses;
      AddWithAncestors(node);
    }
  }

 private:
  void AddWithAncestors(const Node* start) {
    PatternStep& step = plan_.steps[start->id()];
    plan_.guesses.push_back(&step);
    for (const Value* operand : start->operands()) {
      if (!step.is_flexible() && IsBound(operand))
        step.bound_operands.push_back(operand);
    }
    bound_[start->id()] = true;
    std::vector<const Node*> pending = {start};
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for (const Value* operand : node->operands()) {
        const Node* maker = operand->node();
        if (bound_[maker->id()]) continue;
        bound_[maker->id()] = true;
        if (!IsPlaceholder(*maker)) pending.push_back(maker);
      }
    }
  }

  bool IsBound(const Value* value) const { return bound_[value->node()->id()]; }

  // A reader of a bound value has few candidates; any other node has many.
  const Node* NextGuess() const {
    const auto reads_bound_value = [&](const Node* node) {
      return node->kind() != NodeKind::kOutput && !bound_[node->id()] &&
             absl::c_any_of(node->operands(),
                            [&](const Value* value) { return IsBound(value); });
    };
    for (const Node* sink : plan_.sinks) {
      if (reads_bound_value(sink)) return sink;
    }
    for (const Node* node : plan_.graph.body()) {
      // In a pattern with choices, an inner call may be absent.
      if (plan_.is_rigid && reads_bound_value(node)) return node;
    }
    for (const Node* sink : plan_.sinks) {
      if (!bound_[sink->id()]) return sink;
    }
    return nullptr;
  }

  PatternPlan& plan_;
  std::vector<bool> bound_;  // By node id.
};

}  // namespace

absl::StatusOr<Pattern> Pattern::Create(Graph graph, PatternOptions options) {
  ABSL_RETURN_IF_ERROR(Verify(graph));
  for (const Family& family : options.families) {
    if (family.targets.empty() && !family.accepts) {
      return InvalidPattern("has an empty family, ", family.name);
    }
  }
  auto plan = std::make_shared<PatternPlan>(
      PatternPlan{.graph = std::move(graph), .options = std::move(options)});
  ABSL_RETURN_IF_ERROR(SplitDictionary(*plan));
  ABSL_RETURN_IF_ERROR(CheckNodes(plan->graph));
  ABSL_RETURN_IF_ERROR(MarkReadableValues(*plan));
  ABSL_RETURN_IF_ERROR(ResolvePredicates(*plan));
  plan->inputs = plan->graph.inputs();
  plan->depth = LongestChain(plan->graph);
  FindSinks(*plan);
  ABSL_RETURN_IF_ERROR(PlanSteps(*plan));
  GuessPlanner(*plan).Plan();
  return Pattern(std::move(plan));
}

absl::StatusOr<Pattern> Pattern::Parse(absl::string_view text,
                                       const SchemaRegistry& schemas,
                                       PatternOptions options) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, ParseGraph(text, schemas));
  return Create(std::move(graph), std::move(options));
}

const Graph& Pattern::graph() const { return plan_->graph; }

const PatternOptions& Pattern::options() const { return plan_->options; }

const Value* Pattern::Find(absl::string_view capture) const {
  return plan_->Find(capture);
}

}  // namespace graft
