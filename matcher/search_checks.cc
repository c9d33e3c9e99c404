// What a Search asks of a match once it has found the shape.

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "graft/matcher/formula_tree.h"
#include "graft/matcher/search.h"

namespace graft {

// True if the search at this root is over.
bool Search::Finish(absl::FunctionRef<bool(Match&)> visit) {
  // Any whole shape is nearer than a part of one, whatever it has left out.
  paired_ = static_cast<int>(plan_->calls.size());
  step_ = nullptr;
  if (plan_->root().varies && !GatherSiblings()) return false;
  absl::InlinedVector<size_t, 4> elements(
      count_ != kNone ? count_ : size_t{plan_->options.many.empty()});
  std::iota(elements.begin(), elements.end(), 0);
  if (!InputsAreOutside(0)) return false;
  for (size_t element = 1; element < elements.size(); ++element) {
    if (!InputsAreOutside(element)) return false;
  }
  if (!NothingLeaks(claims_)) return false;
  // A repeated step was met from its end.
  if (absl::c_any_of(claims_, [&](const Claim& claim) {
        return claim.step->repeated &&
               absl::c_any_of(
                   claim.step->node->operands(),
                   [&](const Value* v) { return plan_->Varies(*v->node()); });
      })) {
    absl::c_reverse(elements);
  }
  Match match = Assemble(elements);
  if (!OutputsAgree(match) || !SatisfiesConditions(match, /*partial=*/false) ||
      !FormsNoCycle(match)) {
    return false;
  }
  if (IsPartOfLongerMatch(match) || !visit(match)) return true;
  claimed_.resize(graph_.node_id_limit());
  return false;
}

Match Search::Assemble(absl::Span<const size_t> elements) const {
  Match match(*pattern_, pattern_index_, root_, elements.size());
  match.bindings_.resize(plan_->graph.value_id_limit());
  for (const Node* node : plan_->graph.body()) {
    for (const Value* result : node->results()) {
      if (!plan_->Varies(*node)) {
        match.bindings_[result->id()] = Binding(*result, 0);
        continue;
      }
      Argument::List list;
      for (const size_t element : elements) {
        list.push_back(Binding(*result, element));
      }
      match.bindings_[result->id()] = std::move(list);
    }
  }
  absl::InlinedVector<size_t, 4> positions(count_ == kNone ? 1 : count_, kNone);
  for (size_t i = 0; i < elements.size(); ++i) positions[elements[i]] = i;
  const size_t width = plan_->steps.size();
  match.partners_.resize(width * std::max<size_t>(elements.size(), 1));
  match.nodes_.reserve(claims_.size());
  for (const auto& [step, element, node] : claims_) {
    const size_t position = step->varies ? positions[element] : 0;
    if (position == kNone) continue;
    Node*& partner = match.partners_[position * width + step->node->id()];
    if (partner == nullptr) partner = node;
    match.nodes_.push_back(node);
  }
  absl::c_sort(match.nodes_, ComesBefore);
  return match;
}

bool Search::InputsAreOutside(size_t element) {
  const PatternOptions& options = plan_->options;
  absl::InlinedVector<const Value*, 8> values;
  for (const Value* input : plan_->inputs) {
    const Argument* bound = SlotOf(*input->node(), element).found;
    if (bound == nullptr) continue;
    if (bound->value() != nullptr) values.push_back(bound->value());
    const Node* at_fault = nullptr;
    bound->ForEachValue([&](const Value* value) {
      if (IsClaimed(*value->node()) ||
          (options.match_placeholder &&
           value->node()->kind() != NodeKind::kPlaceholder)) {
        at_fault = value->node();
      }
    });
    if (at_fault == nullptr) continue;
    return Fail(*at_fault, [&] {
      return absl::StrCat(Matched(), "%", input->name(), " comes from ",
                          Describe(*at_fault),
                          IsClaimed(*at_fault) ? ", which is part of the match"
                                               : ", not from a placeholder");
    });
  }
  if (options.repeat_inputs) return true;
  absl::c_sort(values, [](auto* a, auto* b) { return a->id() < b->id(); });
  const auto* const repeated = absl::c_adjacent_find(values);
  return repeated == values.end() || Fail(*root_, [&] {
           return absl::StrCat(Matched(),
                               "two inputs of the pattern stand for %",
                               (*repeated)->name());
         });
}

bool Search::NothingLeaks(absl::Span<const Claim> claims) {
  for (const auto& [step, element, node] : claims) {
    for (const Value* result : step->node->results()) {
      const Value* value = node->result(result->index());
      const auto* outside =
          std::ranges::find_if(value->uses(), [&](const Use& use) {
            return !IsClaimed(*use.user) && !IsTypeAssertion(*use.user);
          });
      if (outside == value->uses().end() ||
          absl::c_any_of(plan_->readable_outside, [&](const Value* readable) {
            return Binding(*readable, element).value() == value;
          })) {
        continue;
      }
      return Fail(*node, [&] {
        return absl::StrCat(
            Describe(*node), " matched, but ",
            result->uses().empty()
                ? absl::StrCat("its result ", result->index(), " is read by ")
                : "its result has a second reader, ",
            Describe(*outside->user));
      });
    }
  }
  return true;
}

bool Search::OutputsAgree(const Match& match) {
  if (plan_->is_rigid && !plan_->options.match_output) return true;
  const std::vector<Value*> outputs = match.outputs();
  absl::flat_hash_set<const Value*> seen;
  for (const Value* output : outputs) {
    if (output != nullptr && IsClaimed(*output->node()) &&
        seen.insert(output).second) {
      continue;
    }
    return Fail(*root_, [&] {
      return Matched() + "the step that makes an output is absent";
    });
  }
  return !plan_->options.match_output ||
         absl::c_equal(outputs, graph_.outputs()) || Fail(*root_, [&] {
           return Matched() + "the outputs are not those of the graph";
         });
}

bool Search::SatisfiesConditions(const Match& match, bool partial) {
  for (const auto& [value, predicate] : plan_->predicates) {
    const size_t count = plan_->Varies(*value->node()) ? match.count() : 1;
    for (size_t element = 0; element < count; ++element) {
      const Argument& bound = match.BindingOf(*value, element);
      if (predicate->test(bound, *effects_)) continue;
      return Fail(*root_, [&] {
        return absl::StrCat(Matched(), "%", value->name(), " (here ",
                            bound.ToString(), ") is not ",
                            predicate->description);
      });
    }
  }
  for (const Formula& condition : plan_->options.conditions) {
    const FormulaTree& tree = condition.tree();
    if (partial && ReadsAllElements(tree)) continue;
    const absl::StatusOr<std::string> why = WhyNot(tree, match, *effects_);
    error_.Update(why.status());
    if (!why.ok()) return false;
    if (!why->empty()) return Fail(*root_, [&] { return Matched() + *why; });
  }
  return true;
}

// Follows the results that leave the match. Only a node before the last call
// can lead back into it.
bool Search::FormsNoCycle(const Match& match) {
  const Block& block = *root_->parent();
  const auto is_call = [](const Node* node) {
    return node->kind() != NodeKind::kGetAttr;
  };
  const Node* last = root_;
  for (const Node* node : match.nodes()) {
    if (is_call(node) && last->IsBefore(*node)) last = node;
  }
  std::vector<const Node*> pending;
  absl::flat_hash_set<const Node*> seen;
  const auto follow = [&](const Node& node) {
    for (const Value* result : node.results()) {
      for (const Use& use : result->uses()) {
        const Node* reader = AncestorIn(block, *use.user);
        if (IsClaimed(*reader)) {
          if (!IsClaimed(node)) return false;
        } else if (reader->IsBefore(*last) && seen.insert(reader).second) {
          pending.push_back(reader);
        }
      }
    }
    return true;
  };
  for (const auto& [step, element, node] : claims_) {
    // A shared attribute stays outside the fused node, unless it is an output.
    const bool is_fused =
        is_call(node) ||
        (node->parent() == &block &&
         absl::c_linear_search(plan_->graph.outputs(),
                               Argument(step->node->result())));
    if (is_fused && node != last) follow(*node);
  }
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    Spend(1);
    if (follow(node)) continue;
    return Fail(node, [&] {
      return absl::StrCat(Matched(), Describe(node),
                          " both depends on the match and feeds it, so fusing "
                          "the match would form a cycle");
    });
  }
  return true;
}

}  // namespace graft
