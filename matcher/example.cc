#include "graft/matcher/example.h"

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {
namespace {

class ExampleWriter {
 public:
  ExampleWriter(const PatternPlan& plan,
                absl::FunctionRef<size_t(size_t)> choose)
      : plan_(plan), choose_(choose), graph_(plan.graph.schemas()) {
    if (!plan.options.many.empty()) {
      count_ = plan.root().varies ? 2 + choose(2) : 1 + choose(3);
    }
  }

  absl::StatusOr<Graph> Write() && {
    Select();
    for (const Node* node : plan_.graph.body()) {
      if (!needed_[node->id()]) continue;
      for (size_t i = 0; i < (plan_.Varies(*node) ? count_ : 1); ++i) {
        ABSL_RETURN_IF_ERROR(Copy(plan_.StepOf(*node), i));
      }
    }
    std::vector<Argument> results;
    for (const Argument& output : plan_.graph.outputs()) {
      const bool varies = plan_.Varies(*output.value()->node());
      for (size_t i = 0; i < (varies ? count_ : 1); ++i) {
        results.push_back(Translate(output, i));
      }
    }
    graph_.SetResults(graph_.body(), std::move(results));
    return std::move(graph_);
  }

 private:
  // Makes the choices, from the outputs back.
  void Select() {
    needed_.resize(plan_.steps.size());
    const auto need = [&](const Value* value) {
      needed_[value->node()->id()] = true;
    };
    absl::c_for_each(plan_.graph.body().output()->operands(), need);
    for (const Node* sink : plan_.sinks) needed_[sink->id()] = true;
    for (auto next = plan_.calls.rbegin(); next != plan_.calls.rend(); ++next) {
      const PatternStep& step = **next;
      const Node& node = *step.node;
      if (!needed_[node.id()]) continue;
      if (step.either || (step.optional && choose_(2) == 1)) {
        const Argument& way =
            node.arg(step.either ? choose_(node.args().size()) : 0);
        stands_for_[&node] = &way;
        way.ForEachValue(need);
      } else {
        absl::c_for_each(node.operands(), need);
      }
    }
  }

  absl::Status Copy(const PatternStep& step, size_t element) {
    const Node& node = *step.node;
    if (const auto way = stands_for_.find(&node); way != stands_for_.end()) {
      copies_[{node.result(), element}] = Translate(*way->second, element);
      return absl::OkStatus();
    }
    if (!step.repeated) return Insert(node, element, element, nullptr);
    const bool counted = absl::c_any_of(node.operands(), [&](const Value* v) {
      return plan_.Varies(*v->node());
    });
    const size_t times = counted ? count_ : 1 + choose_(3);
    Argument input = Translate(node.arg(size_t{0}), 0);
    for (size_t i = 0; i < times; ++i) {
      ABSL_RETURN_IF_ERROR(Insert(node, i, times - 1 - i, &input));
      input = copies_[{node.result(), 0}] = copies_[{node.result(), i}];
    }
    return absl::OkStatus();
  }

  absl::Status Insert(const Node& node, size_t element, size_t suffix,
                      const Argument* first) {
    NodeSpec spec = NodeSpec::From(node);
    for (Argument& argument : spec.args)
      argument = Translate(argument, element);
    for (auto& [name, argument] : spec.kwargs) {
      argument = Translate(argument, element);
    }
    if (first != nullptr) spec.args.front() = *first;
    spec.result_names.clear();
    for (const Value* result : node.results()) {
      spec.result_names.push_back(
          suffix == 0 ? result->name()
                      : absl::StrCat(result->name(), ".", suffix));
    }
    if (node.kind() == NodeKind::kPlaceholder)
      spec.target = spec.result_names[0];
    ABSL_ASSIGN_OR_RETURN(
        const Node* copy,
        graph_.Insert(graph_.body().output(), std::move(spec)));
    for (const Value* result : node.results()) {
      copies_[{result, element}] = copy->result(result->index());
    }
    return absl::OkStatus();
  }

  Argument Translate(const Argument& argument, size_t element) {
    if (const Value* value = argument.value()) {
      return copies_[{value, plan_.Varies(*value->node()) ? element : 0}];
    }
    if (argument.list() == nullptr) return argument;
    Argument::List list;
    if (SpreadValue(argument, plan_) != nullptr) {
      for (size_t i = 0; i < count_; ++i) {
        list.push_back(Translate(argument.list()->front(), i));
      }
      return list;
    }
    for (const Argument& item : *argument.list()) {
      list.push_back(Translate(item, element));
    }
    return list;
  }

  const PatternPlan& plan_;
  absl::FunctionRef<size_t(size_t)> choose_;
  Graph graph_;
  size_t count_ = 1;
  std::vector<bool> needed_;  // By node id.
  // For an `either`, and for a step that is left out.
  std::map<const Node*, const Argument*> stands_for_;
  std::map<std::pair<const Value*, size_t>, Argument> copies_;
};

}  // namespace

absl::StatusOr<Graph> ExampleOf(const Pattern& pattern,
                                absl::FunctionRef<size_t(size_t)> choose) {
  return ExampleWriter(pattern.plan(), choose).Write();
}

}  // namespace graft
