#include "graft/matcher/search.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"

namespace graft {
namespace {

constexpr int64_t kFreeStepsPerRoot = 64;

bool IsPlaceholder(const Node& node) {
  return node.kind() == NodeKind::kPlaceholder;
}

bool IsCall(const Node& node) { return node.kind() != NodeKind::kGetAttr; }

std::string Matched(const Node& node) {
  return absl::StrCat(Describe(node), " matched, but ");
}

}  // namespace

absl::Span<const size_t> RootIndex::PatternsAt(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction) {
    for_other_kinds_ = Select(node);
    return for_other_kinds_;
  }
  auto [entry, is_new] = by_function_.try_emplace(&node.target());
  if (is_new) entry->second = Select(node);
  return entry->second;
}

std::vector<size_t> RootIndex::Select(const Node& node) const {
  std::vector<size_t> selected;
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (HasOperator(patterns_[i].plan().steps.front(), node)) {
      selected.push_back(i);
    }
  }
  return selected;
}

void Search::Exclude(const Node& node) {
  if (node.id() >= excluded_.size()) excluded_.resize(graph_.node_id_limit());
  excluded_[node.id()] = true;
}

bool Search::IsExcluded(const Node& node) const {
  return node.id() >= first_new_id_ ||
         (node.id() < excluded_.size() && excluded_[node.id()]);
}

absl::Status Search::ForEachMatchAt(Node* root, const Pattern& pattern,
                                    size_t pattern_index,
                                    absl::FunctionRef<bool(Match&)> visit,
                                    Miss* miss) {
  plan_ = &pattern.plan();
  root_ = root;
  miss_ = miss;
  free_steps_ = kFreeStepsPerRoot;
  const size_t num_steps = plan_->steps.size();
  if (frames_.size() < num_steps) frames_.resize(num_steps);
  if (partners_.size() < plan_->graph.node_id_limit()) {
    partners_.resize(plan_->graph.node_id_limit());
    inputs_.resize(plan_->graph.node_id_limit());
  }
  claimed_.resize(graph_.node_id_limit());

  size_t depth = 0;
  Enter(depth);
  while (!exhausted()) {
    if (!Advance(depth)) {
      if (depth == 0) break;
      --depth;
    } else if (depth + 1 < num_steps) {
      Enter(++depth);
    } else {
      depth_ = num_steps;
      if (InputsAreOutside() && NothingLeaks() && OutputsAgree() &&
          SatisfiesPredicates() && FormsNoCycle()) {
        Match match = Assemble(pattern, pattern_index);
        if (!visit(match)) {
          Undo(0);
          return absl::OkStatus();
        }
        claimed_.resize(graph_.node_id_limit());
      }
    }
  }
  Undo(0);
  if (!exhausted()) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the search hit its limit of ", max_steps_, " steps, at ",
      Describe(*root),
      "; connect the pattern's outputs, spell out more of it, or raise the "
      "limit"));
}

void Search::Spend(int64_t steps) {
  const int64_t free = std::min(steps, free_steps_);
  free_steps_ -= free;
  steps_ += steps - free;
}

void Search::Enter(size_t depth) {
  const PatternStep& step = plan_->steps[depth];
  Frame& frame = frames_[depth];
  frame.next = 0;
  frame.trail_size = trail_.size();
  frame.candidates.clear();
  depth_ = depth;
  if (depth == 0) {
    frame.candidates.push_back(root_);
  } else if (step.guessed) {
    Guess(step, frame.candidates);
  } else {
    frame.candidates.push_back(Partner(*step.node));
  }
}

void Search::Guess(const PatternStep& step, std::vector<Node*>& candidates) {
  const auto consider = [&](Node* node) {
    Spend(1);
    if (HasOperator(step, *node)) candidates.push_back(node);
  };
  const Value* rarest = nullptr;
  for (const Value* operand : step.bound_operands) {
    Binding(*operand).ForEachValue([&](const Value* value) {
      if (rarest == nullptr || value->uses().size() < rarest->uses().size()) {
        rarest = value;
      }
    });
  }
  if (rarest != nullptr) {
    for (const Use& use : rarest->uses()) consider(use.user);
  } else if (step.node->schema() != nullptr && step.family == nullptr) {
    absl::c_for_each(graph_.NodesWithTarget(step.node->target()), consider);
  } else {
    absl::c_for_each(graph_.AllNodes(), consider);
  }
  absl::c_sort(candidates, ComesBefore);
  candidates.erase(std::unique(candidates.begin(), candidates.end()),
                   candidates.end());
  if (!candidates.empty()) return;
  Fail(*root_, [&] {
    return absl::StrCat(Matched(*root_), "there is no ",
                        DescribeOperator(*step.node),
                        rarest ? " that reads %" + rarest->name() : "");
  });
}

bool Search::Advance(size_t depth) {
  const PatternStep& step = plan_->steps[depth];
  Frame& frame = frames_[depth];
  depth_ = depth;
  while (frame.next < 2 * frame.candidates.size()) {
    Node* node = frame.candidates[frame.next / 2];
    const bool swapped = frame.next++ % 2 == 1;
    if (swapped) {
      if (!plan_->options.commutative || !Commutes(*node)) continue;
      Spend(1);
    }
    Undo(frame.trail_size);
    if (step.guessed && !Claim(*step.node, node)) continue;
    if (Pair(step, node, swapped)) return true;
  }
  return false;
}

bool Search::Pair(const PatternStep& step, Node* node, bool swapped) {
  const Node& wanted = *step.node;
  const auto fail = [&](absl::string_view what) {
    return Fail(*node, [&] { return absl::StrCat(Describe(*node), what); });
  };
  if (!HasOperator(step, *node)) {
    return Fail(*node, [&] {
      const bool overload = node->op() == wanted.op() && IsCall(wanted);
      return absl::StrCat(Matched(*root_), Describe(*node),
                          overload ? absl::StrCat(" calls ", node->target(),
                                                  ", not ", wanted.target())
                                   : " stands where the pattern has " +
                                         DescribeOperator(wanted));
    });
  }
  if (IsExcluded(*node)) return fail(" is part of an earlier match");
  if (IsCall(*node) && node->parent() != root_->parent()) {
    return fail(" is in another block than the rest of the match");
  }
  if (step.family == nullptr && !node->blocks().empty()) {
    return fail(" has nested blocks");
  }
  if (step.family == nullptr
          ? node->results().size() != wanted.results().size()
          : node->results().size() < wanted.results().size()) {
    return fail(" has another number of results than the pattern's call");
  }
  const Pairing pairing = PairArguments(
      step, *node, swapped,
      [&](const ArgumentPair& pair) { return Unify(*node, pair); });
  if (pairing == Pairing::kDifferentSignature) {
    return fail(" has other arguments than the pattern's call");
  }
  return pairing == Pairing::kAccepted;
}

bool Search::Unify(const Node& user, const ArgumentPair& pair) {
  const Argument& wanted = *pair.wanted;
  const Argument& found = *pair.found;
  if (const Value* value = wanted.value()) {
    return IsPlaceholder(*value->node()) ? BindInput(user, pair)
                                         : BindResult(user, pair);
  }
  if (wanted.list() != nullptr && found.list() != nullptr &&
      (plan_->options.ignore_literals || !wanted.is_literal())) {
    if (wanted.list()->size() == found.list()->size()) {
      return absl::c_equal(*wanted.list(), *found.list(),
                           [&](const Argument& a, const Argument& b) {
                             return Unify(user, {&a, &b, pair.name, ""});
                           });
    }
  } else if (SameLiteral(wanted, found, pair.type) ||
             (plan_->options.ignore_literals && wanted.is_literal() &&
              found.is_literal())) {
    return true;
  }
  return FailArgument(user, pair, [&] { return wanted.ToString(); });
}

bool Search::BindInput(const Node& user, const ArgumentPair& pair) {
  const Node& input = *pair.wanted->value()->node();
  const Argument*& bound = inputs_[input.id()];
  if (bound == nullptr) {
    bound = pair.found;
    trail_.push_back(&input);
    return true;
  }
  if (SameLiteral(*bound, *pair.found, pair.type) ||
      (plan_->options.ignore_literals && bound->is_literal() &&
       pair.found->is_literal())) {
    return true;
  }
  return FailArgument(user, pair, [&] {
    return absl::StrCat(pair.wanted->ToString(), ", which already stands for ",
                        bound->ToString());
  });
}

bool Search::BindResult(const Node& user, const ArgumentPair& pair) {
  const Value& wanted = *pair.wanted->value();
  const Value* found = pair.found->value();
  const Node* partner = Partner(*wanted.node());
  if (found != nullptr && found->index() == wanted.index()) {
    if (partner == nullptr) return Claim(*wanted.node(), found->node());
    if (partner == found->node()) return true;
  }
  return FailArgument(user, pair, [&] {
    return absl::StrCat(
        "%", wanted.name(), ", from ",
        partner ? Describe(*partner) : DescribeOperator(*wanted.node()));
  });
}

bool Search::Claim(const Node& pattern_node, Node* node) {
  if (IsClaimed(*node)) {
    return Fail(*node, [&] {
      return absl::StrCat(Matched(*root_), Describe(*node),
                          " would stand for two nodes of the pattern");
    });
  }
  claimed_[node->id()] = true;
  partners_[pattern_node.id()] = node;
  trail_.push_back(&pattern_node);
  return true;
}

void Search::Undo(size_t trail_size) {
  for (; trail_.size() > trail_size; trail_.pop_back()) {
    const size_t id = trail_.back()->id();
    if (partners_[id] != nullptr) claimed_[partners_[id]->id()] = false;
    partners_[id] = nullptr;
    inputs_[id] = nullptr;
  }
}

Argument Search::Binding(const Value& pattern_value) const {
  const Node& maker = *pattern_value.node();
  if (IsPlaceholder(maker)) return *inputs_[maker.id()];
  return Partner(maker)->result(pattern_value.index());
}

Match Search::Assemble(const Pattern& pattern, size_t pattern_index) const {
  Match match(pattern, pattern_index);
  match.bindings_.resize(plan_->graph.value_id_limit());
  match.partners_.assign(partners_.begin(),
                         partners_.begin() + plan_->graph.node_id_limit());
  match.nodes_.reserve(plan_->steps.size());
  for (const Node* node : trail_) {
    for (const Value* result : node->results()) {
      match.bindings_[result->id()] = Binding(*result);
    }
    if (Node* partner = Partner(*node)) match.nodes_.push_back(partner);
  }
  absl::c_sort(match.nodes_, ComesBefore);
  return match;
}

bool Search::InputsAreOutside() {
  const PatternOptions& options = plan_->options;
  absl::InlinedVector<const Value*, 8> values;
  for (const Value* input : plan_->inputs) {
    const Argument& bound = *inputs_[input->node()->id()];
    if (bound.value() != nullptr) values.push_back(bound.value());
    const Node* at_fault = nullptr;
    bound.ForEachValue([&](const Value* value) {
      if (IsClaimed(*value->node()) ||
          (options.match_placeholder && !IsPlaceholder(*value->node()))) {
        at_fault = value->node();
      }
    });
    if (at_fault == nullptr) continue;
    return Fail(*at_fault, [&] {
      return absl::StrCat(Matched(*root_), "%", input->name(), " comes from ",
                          Describe(*at_fault),
                          IsClaimed(*at_fault) ? ", which is part of the match"
                                               : ", not from a placeholder");
    });
  }
  if (options.repeat_inputs) return true;
  absl::c_sort(values, [](auto* a, auto* b) { return a->id() < b->id(); });
  const auto* const repeated = absl::c_adjacent_find(values);
  return repeated == values.end() || Fail(*root_, [&] {
           return absl::StrCat(Matched(*root_),
                               "two inputs of the pattern stand for %",
                               (*repeated)->name());
         });
}

bool Search::NothingLeaks() {
  for (const PatternStep& step : plan_->steps) {
    const Node& node = *Partner(*step.node);
    for (const Value* result : step.node->results()) {
      if (plan_->readable_outside[result->id()]) continue;
      for (const Use& use : node.result(result->index())->uses()) {
        if (IsClaimed(*use.user)) continue;
        return Fail(node, [&] {
          return absl::StrCat(
              Matched(node),
              result->uses().empty()
                  ? absl::StrCat("its result ", result->index(), " is read by ")
                  : "its result has a second reader, ",
              Describe(*use.user));
        });
      }
    }
  }
  return true;
}

bool Search::OutputsAgree() {
  return !plan_->options.match_output ||
         absl::c_equal(plan_->graph.outputs(), graph_.outputs(),
                       [&](const Argument& wanted, const Argument& found) {
                         return Binding(*wanted.value()) == found;
                       }) ||
         Fail(*root_, [&] {
           return Matched(*root_) + "the outputs are not those of the graph";
         });
}

bool Search::SatisfiesPredicates() {
  for (const auto& [value, predicate] : plan_->predicates) {
    const Argument bound = Binding(*value);
    if (predicate->test(bound, *effects_)) continue;
    return Fail(*root_, [&] {
      return absl::StrCat(Matched(*root_), "%", value->name(), " (here ",
                          bound.ToString(), ") is not ",
                          predicate->description);
    });
  }
  return true;
}

// Follows the results that leave the match. Only a node before the last call
// can lead back into it.
bool Search::FormsNoCycle() {
  const Block& block = *root_->parent();
  const Node* last = root_;
  for (const PatternStep& step : plan_->steps) {
    const Node* node = Partner(*step.node);
    if (IsCall(*node) && last->IsBefore(*node)) last = node;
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
  for (const PatternStep& step : plan_->steps) {
    const Node* node = Partner(*step.node);
    // A shared attribute stays outside the fused node, unless it is an output.
    const bool is_fused =
        IsCall(*node) || (node->parent() == &block &&
                          absl::c_linear_search(plan_->graph.outputs(),
                                                Argument(step.node->result())));
    if (is_fused && node != last) follow(*node);
  }
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    Spend(1);
    if (follow(node)) continue;
    return Fail(node, [&] {
      return absl::StrCat(Matched(*root_), Describe(node),
                          " both depends on the match and feeds it, so fusing "
                          "the match would form a cycle");
    });
  }
  return true;
}

bool Search::Fail(const Node& node, absl::FunctionRef<std::string()> reason) {
  const int matched = static_cast<int>(depth_);
  if (miss_ != nullptr &&
      (miss_->node == nullptr || matched > miss_->matched)) {
    *miss_ = {const_cast<Node*>(&node), matched, reason()};
  }
  return false;
}

bool Search::FailArgument(const Node& user, const ArgumentPair& pair,
                          absl::FunctionRef<std::string()> expected) {
  return Fail(user, [&] {
    return absl::StrCat(Describe(user), " has ", pair.found->ToString(),
                        pair.name.empty() ? "" : " in its argument ", pair.name,
                        ", where the pattern has ", expected());
  });
}

}  // namespace graft
