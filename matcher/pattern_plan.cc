#include "graft/matcher/pattern_plan.h"

#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

void DescribeNodes(PatternPlan& plan) {
  plan.steps.resize(plan.graph.node_id_limit());
  for (const Node* node : plan.graph.body()) {
    PatternStep& step = plan.steps[node->id()];
    step.node = node;
    step.may_be_input = node->kind() == NodeKind::kPlaceholder;
    if (step.may_be_input || node->kind() == NodeKind::kOutput) continue;
    plan.calls.push_back(&step);
    if (node->kind() != NodeKind::kCallFunction) continue;
    for (const Family& family : plan.options.families) {
      if (family.name == node->target()) step.family = &family;
    }
    step.either = step.family == nullptr && node->target() == kEither;
  }
}

absl::Status MarkCalls(const std::vector<std::string>& captures,
                       absl::string_view word, bool PatternStep::* mark,
                       PatternPlan& plan) {
  for (const std::string& capture : captures) {
    const Value* value = plan.Find(capture);
    if (value == nullptr) {
      return InvalidPattern("has no %", capture, " to make ", word);
    }
    const Node& node = *value->node();
    PatternStep& step = plan.steps[node.id()];
    if (step.either || step.may_be_input || node.results().size() != 1 ||
        node.arg(size_t{0}).value() == nullptr) {
      return InvalidPattern("cannot make %", capture, " ", word,
                            ": that takes a call of an operator with one "
                            "result, and a value for its first argument");
    }
    step.*mark = true;
  }
  return absl::OkStatus();
}

absl::Status MarkInputs(PatternPlan& plan) {
  for (const std::string& capture : plan.options.many) {
    const Value* value = plan.Find(capture);
    if (value == nullptr || !plan.StepOf(*value->node()).may_be_input) {
      return InvalidPattern("has no input %", capture, " for `many`");
    }
    plan.steps[value->node()->id()].varies = true;
  }
  return absl::OkStatus();
}

// How a call reads values that vary.
struct Reading {
  bool directly = false;
  bool as_list = false;
};

void Note(const Argument& argument, const PatternPlan& plan, Reading& reading) {
  if (SpreadValue(argument, plan) != nullptr) {
    reading.as_list = true;
  } else if (argument.list() != nullptr) {
    for (const Argument& item : *argument.list()) Note(item, plan, reading);
  } else if (argument.value() != nullptr) {
    reading.directly |= plan.Varies(*argument.value()->node());
  }
}

absl::Status SpreadVariation(PatternPlan& plan) {
  bool in_lists = false;
  bool in_runs = false;
  for (const PatternStep* call : plan.calls) {
    const Node& node = *call->node;
    Reading reading;
    for (const Argument& argument : node.args()) Note(argument, plan, reading);
    for (const auto& named : node.kwargs()) Note(named.argument, plan, reading);
    const bool nests =
        call->repeated ? reading.as_list ||
                             plan.Varies(*node.arg(size_t{0}).value()->node())
                       : reading.as_list && reading.directly;
    if (nests) {
      return InvalidPattern("has one repetition inside another, at ",
                            node.op());
    }
    in_lists |= reading.as_list;
    in_runs |= call->repeated && reading.directly;
    plan.steps[node.id()].varies = reading.directly && !call->repeated;
  }
  if (in_lists && in_runs) {
    return InvalidPattern(
        "gathers `many` both in a list and in a repeated call");
  }
  const auto varies = [&](const Node* node) { return plan.Varies(*node); };
  if (absl::c_none_of(plan.sinks, varies)) return absl::OkStatus();
  if (in_lists || in_runs || plan.sinks.size() > 1) {
    return InvalidPattern(
        "seeks siblings, so it must end in one call, and "
        "cannot also gather `many` in a list or a repetition");
  }
  if (absl::c_all_of(plan.graph.body(), [&](const Node* node) {
        return varies(node) || node->kind() == NodeKind::kOutput;
      })) {
    return InvalidPattern(
        "would match without end, since its siblings have "
        "nothing in common; leave an input out of `many`");
  }
  return absl::OkStatus();
}

absl::Status FindEntries(PatternPlan& plan) {
  for (const PatternStep* call : plan.calls) {
    const Node& node = *call->node;
    PatternStep& step = plan.steps[node.id()];
    if (step.either && (node.args().size() < 2 || !node.kwargs().empty() ||
                        node.results().size() != 1)) {
      return InvalidPattern("needs two or more choices for ", kEither,
                            ", and one result");
    }
    if (!step.either) step.entries = {&step};
    const size_t ways = step.either ? node.args().size() : step.optional;
    for (const Argument& way : node.args().first(ways)) {
      const PatternStep* next =
          way.value() == nullptr ? nullptr : &plan.StepOf(*way.value()->node());
      step.may_be_input |= next == nullptr || next->may_be_input;
      if (next == nullptr) continue;
      for (const PatternStep* entry : next->entries) {
        if (!absl::c_linear_search(step.entries, entry)) {
          step.entries.push_back(entry);
        }
      }
    }
    plan.is_rigid &= !step.is_flexible();
  }
  for (const Node* sink : plan.sinks) {
    if (plan.StepOf(*sink).may_be_input) {
      return InvalidPattern("would match without end, since %",
                            sink->result()->name(),
                            " may stand for no call at all");
    }
  }
  return absl::OkStatus();
}

}  // namespace

const Value* PatternPlan::Find(absl::string_view capture) const {
  const auto entry = dictionary.find(capture);
  return entry != dictionary.end() ? entry->second : graph.FindValue(capture);
}

absl::Status PlanSteps(PatternPlan& plan) {
  const PatternOptions& options = plan.options;
  DescribeNodes(plan);
  ABSL_RETURN_IF_ERROR(
      MarkCalls(options.optional, "optional", &PatternStep::optional, plan));
  ABSL_RETURN_IF_ERROR(
      MarkCalls(options.repeated, "repeated", &PatternStep::repeated, plan));
  ABSL_RETURN_IF_ERROR(MarkInputs(plan));
  ABSL_RETURN_IF_ERROR(SpreadVariation(plan));
  plan.is_rigid = options.many.empty();
  ABSL_RETURN_IF_ERROR(FindEntries(plan));
  if (options.ignore_literals && !plan.is_rigid) {
    return InvalidPattern(
        "cannot ignore literals and also have choices or "
        "repetitions; make the literals inputs");
  }
  return absl::OkStatus();
}

const Value* SpreadValue(const Argument& list, const PatternPlan& plan) {
  if (list.list() == nullptr || list.list()->size() != 1) return nullptr;
  const Value* value = list.list()->front().value();
  return value != nullptr && plan.Varies(*value->node()) ? value : nullptr;
}

}  // namespace graft
