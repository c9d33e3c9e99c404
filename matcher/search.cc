// How a Search finds the shape of a pattern.

#include "graft/matcher/search.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"

namespace graft {
namespace {

constexpr int64_t kFreeStepsPerRoot = 64;

// The choices of a step that is no `either`.
enum Choice : uint8_t {
  kAsItIs,
  kSwapped,  // For a repeated step: it is the earliest of its run.
  kAbsent,
  kChoices,
};

bool IsCall(const Node& node) { return node.kind() != NodeKind::kGetAttr; }

// The node whose first result `argument` is, or null.
Node* MakerOf(const Argument& argument) {
  const Value* value = argument.value();
  return value != nullptr && value->index() == 0 ? value->node() : nullptr;
}

}  // namespace

void Search::Exclude(const Node& node) {
  if (node.id() >= excluded_.size()) excluded_.resize(graph_.node_id_limit());
  excluded_[node.id()] = true;
}

bool Search::IsExcluded(const Node& node) const {
  if (outer_ != nullptr) return outer_->IsExcluded(node);
  return node.id() >= first_new_id_ ||
         (node.id() < excluded_.size() && excluded_[node.id()]);
}

absl::Status Search::ForEachMatchAt(Node* root, const Pattern& pattern,
                                    size_t pattern_index,
                                    absl::FunctionRef<bool(Match&)> visit,
                                    Miss* miss) {
  pattern_ = &pattern;
  plan_ = &pattern.plan();
  pattern_index_ = pattern_index;
  root_ = root;
  miss_ = miss;
  free_steps_ = kFreeStepsPerRoot;
  claimed_.resize(graph_.node_id_limit());
  guesses_ = 1;
  if (Start(plan_->root(), 0, root, root_result_)) {
    Solve([&] { return Finish(visit); });
  }
  Undo({});
  depth_ = 0;
  if (!stopped()) return absl::OkStatus();
  if (!error_.ok()) return std::exchange(error_, absl::OkStatus());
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

bool Search::Solve(absl::FunctionRef<bool()> complete) {
  const size_t base = depth_;
  while (!stopped()) {
    if (!Enter()) {
      const size_t depth = depth_;
      if (complete()) return true;
      depth_ = depth;
    }
    while (depth_ > base && !stopped() && !Advance(frames_[depth_ - 1]))
      --depth_;
    if (depth_ == base) break;
  }
  return false;
}

// Opens a frame for the next goal or guess; false if there is neither.
bool Search::Enter() {
  const bool is_guess = agenda_ == kNone;
  if (is_guess && guesses_ == plan_->guesses.size()) return false;
  if (frames_.size() == depth_) frames_.emplace_back();
  Frame& frame = frames_[depth_++];
  frame.is_guess = is_guess;
  frame.next = 0;
  if (is_guess) {
    frame.goal = {.step = plan_->guesses[guesses_++]};
    frame.candidates.clear();
    Guess(*frame.goal.step, frame.candidates);
  } else {
    frame.goal = goals_[agenda_];
    agenda_ = frame.goal.next;
  }
  frame.mark = Here();
  return true;
}

void Search::Guess(const PatternStep& step, std::vector<Node*>& candidates) {
  step_ = &step;
  const auto consider = [&](Node* node) {
    Spend(1);
    if (MayStandFor(step, *node)) candidates.push_back(node);
  };
  const Value* rarest = nullptr;
  for (const Value* operand : step.bound_operands) {
    Binding(*operand, 0).ForEachValue([&](const Value* value) {
      if (rarest == nullptr || value->uses().size() < rarest->uses().size()) {
        rarest = value;
      }
    });
  }
  if (rarest != nullptr) {
    for (const Use& use : rarest->uses()) consider(use.user);
  } else if (step.node->schema() != nullptr && step.family == nullptr &&
             !step.optional) {
    absl::c_for_each(graph_.NodesWithTarget(step.node->target()), consider);
  } else {
    absl::c_for_each(graph_.AllNodes(), consider);
  }
  absl::c_sort(candidates, ComesBefore);
  candidates.erase(std::unique(candidates.begin(), candidates.end()),
                   candidates.end());
  if (!candidates.empty()) return;
  Fail(*root_, [&] {
    return absl::StrCat(Matched(), "there is no ", DescribeOperators(step),
                        rarest ? " that reads %" + rarest->name() : "");
  });
}

bool Search::Advance(Frame& frame) {
  const PatternStep& step = *frame.goal.step;
  step_ = &step;
  const size_t choices = frame.is_guess               ? frame.candidates.size()
                         : step.either                ? step.node->args().size()
                         : step.is_flexible()         ? size_t{kChoices}
                         : plan_->options.commutative ? size_t{kAbsent}
                                                      : 1;
  while (frame.next < choices) {
    const size_t choice = frame.next++;
    Undo(frame.mark);
    if (frame.is_guess ? Start(step, 0, frame.candidates[choice], frame.guessed)
                       : Choose(frame.goal, choice)) {
      return true;
    }
  }
  return false;
}

// Makes it a goal that `step` stands for `node`. `result` must outlive that.
bool Search::Start(const PatternStep& step, size_t element, Node* node,
                   Argument& result) {
  if (step.is_flexible()) {
    if (node->results().empty()) return false;
    result = node->result();
    Bind(*step.node, element, {.found = &result});
    Push({.step = &step, .element = element, .found = &result});
    return true;
  }
  if (!Take(step, element, node)) return false;
  Push({.step = &step, .element = element});
  return true;
}

bool Search::Choose(const Goal& goal, size_t choice) {
  const PatternStep& step = *goal.step;
  if (step.either) return ChooseAlternative(goal, choice);
  if (choice == kAbsent) {
    if (!step.optional || goal.repetition > 0) return false;
    Spend(1);
    return Unify(*root_, {&step.node->arg(size_t{0}), goal.found, "", ""},
                 goal.element);
  }
  Node* node = step.is_flexible() ? MakerOf(*goal.found)
                                  : SlotOf(*step.node, goal.element).partner;
  // Where a step may be left out, another operator is no miss.
  if (step.is_flexible() &&
      (node == nullptr ||
       ((step.optional || goal.repetition > 0) && !HasOperator(step, *node)))) {
    return false;
  }
  if (step.repeated) return Repeat(goal, node, choice == kAsItIs);
  if (choice == kSwapped) {
    if (!plan_->options.commutative || !Commutes(*node)) return false;
    Spend(1);
  }
  return (!step.optional || Take(step, goal.element, node)) &&
         Pair(step, goal.element, node, choice == kSwapped);
}

bool Search::ChooseAlternative(const Goal& goal, size_t choice) {
  const PatternStep& step = *goal.step;
  const Argument& wanted = step.node->arg(choice);
  const Value* found = goal.found->value();
  if (wanted.value() != nullptr &&
      !plan_->StepOf(*wanted.value()->node()).may_be_input &&
      (found == nullptr ||
       !MayStandFor(plan_->StepOf(*wanted.value()->node()), *found->node()))) {
    return false;
  }
  Spend(1);
  return Unify(*root_, {&wanted, goal.found, "", ""}, goal.element);
}

// Pairs one call of a run. With `again`, the run goes on before it.
bool Search::Repeat(const Goal& goal, Node* node, bool again) {
  const PatternStep& step = *goal.step;
  const Argument& input = node->arg(size_t{0});
  if (again &&
      (MakerOf(input) == nullptr || !HasOperator(step, *MakerOf(input)))) {
    return false;
  }
  Spend(1);
  if (!Take(step, goal.repetition, node) ||
      !Pair(step, goal.repetition, node, /*swapped=*/false)) {
    return false;
  }
  if (again) {
    Push({.step = &step, .found = &input, .repetition = goal.repetition + 1});
    return true;
  }
  const bool counts =
      absl::c_any_of(step.node->operands(),
                     [&](const Value* v) { return plan_->Varies(*v->node()); });
  return (!counts || SetCount(*node, goal.repetition + 1)) &&
         Unify(*node, {&step.node->arg(size_t{0}), &input, "", ""}, 0);
}

bool Search::Pair(const PatternStep& step, size_t element, Node* node,
                  bool swapped) {
  const Node& wanted = *step.node;
  const auto fail = [&](absl::string_view what) {
    return Fail(*node, [&] { return absl::StrCat(Describe(*node), what); });
  };
  if (!HasOperator(step, *node)) {
    return Fail(*node, [&] {
      const bool overload = node->op() == wanted.op() && IsCall(wanted);
      return absl::StrCat(Matched(), Describe(*node),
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
  const Pairing pairing =
      PairArguments(step, *node, swapped, [&](const ArgumentPair& pair) {
        return (step.repeated && pair.wanted == &wanted.arg(size_t{0})) ||
               Unify(*node, pair, element);
      });
  if (pairing == Pairing::kDifferentSignature) {
    return fail(" has other arguments than the pattern's call");
  }
  if (pairing == Pairing::kRejected) return false;
  ++paired_;
  return true;
}

bool Search::Unify(const Node& user, const ArgumentPair& pair, size_t element) {
  const Argument& wanted = *pair.wanted;
  const Argument& found = *pair.found;
  if (const Value* value = wanted.value()) {
    if (value->node()->kind() == NodeKind::kPlaceholder) {
      return BindInput(user, pair, element);
    }
    return plan_->StepOf(*value->node()).is_flexible()
               ? BindFlexible(user, pair, element)
               : BindResult(user, pair, element);
  }
  if (SpreadValue(wanted, *plan_) != nullptr) return UnifyEach(user, pair);
  if (wanted.list() != nullptr && found.list() != nullptr &&
      (plan_->options.ignore_literals || !wanted.is_literal())) {
    if (wanted.list()->size() == found.list()->size()) {
      return absl::c_equal(*wanted.list(), *found.list(),
                           [&](const Argument& a, const Argument& b) {
                             return Unify(user, {&a, &b, pair.name, ""},
                                          element);
                           });
    }
  } else if (SameLiteral(wanted, found, pair.type) ||
             (plan_->options.ignore_literals && wanted.is_literal() &&
              found.is_literal())) {
    return true;
  }
  return FailArgument(user, pair, [&] { return wanted.ToString(); });
}

bool Search::UnifyEach(const Node& user, const ArgumentPair& pair) {
  const Argument::List* items = pair.found->list();
  if (items == nullptr || items->empty()) {
    return FailArgument(user, pair, [] { return "a list with elements"; });
  }
  if (!SetCount(user, items->size())) return false;
  // Last first, so that the agenda takes them in order.
  for (size_t i = items->size(); i-- > 0;) {
    if (!Unify(user,
               {&pair.wanted->list()->front(), &(*items)[i], pair.name, ""},
               i)) {
      return false;
    }
  }
  return true;
}

bool Search::SetCount(const Node& user, size_t count) {
  if (count_ == kNone) count_ = count;
  return count_ == count || Fail(user, [&] {
           return absl::StrCat(Describe(user), " has ", count,
                               " elements, where the rest of the match has ",
                               count_);
         });
}

bool Search::BindInput(const Node& user, const ArgumentPair& pair,
                       size_t element) {
  const Node& input = *pair.wanted->value()->node();
  const Argument* bound = SlotOf(input, element).found;
  if (bound == nullptr) {
    Bind(input, element, {.found = pair.found});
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

bool Search::BindResult(const Node& user, const ArgumentPair& pair,
                        size_t element) {
  const Value& wanted = *pair.wanted->value();
  const Value* found = pair.found->value();
  const Node* partner = SlotOf(*wanted.node(), element).partner;
  if (found != nullptr && found->index() == wanted.index()) {
    if (partner == found->node()) return true;
    if (partner == nullptr) {
      const PatternStep& step = plan_->StepOf(*wanted.node());
      if (!Take(step, element, found->node())) return false;
      Push({.step = &step, .element = element});
      return true;
    }
  }
  return FailArgument(user, pair, [&] {
    return absl::StrCat(
        "%", wanted.name(), ", from ",
        partner ? Describe(*partner) : DescribeOperator(*wanted.node()));
  });
}

bool Search::BindFlexible(const Node& user, const ArgumentPair& pair,
                          size_t element) {
  const PatternStep& step = plan_->StepOf(*pair.wanted->value()->node());
  if (SlotOf(*step.node, element).found != nullptr) {
    return BindInput(user, pair, element);
  }
  const Value* found = pair.found->value();
  if (!step.may_be_input && found == nullptr) {
    return FailArgument(user, pair, [&] { return DescribeOperators(step); });
  }
  if (!step.may_be_input && !MayStandFor(step, *found->node())) {
    return Fail(*found->node(), [&] {
      return absl::StrCat(Matched(), Describe(*found->node()),
                          " stands where the pattern has ",
                          DescribeOperators(step));
    });
  }
  Bind(*step.node, element, {.found = pair.found});
  Push({.step = &step, .element = element, .found = pair.found});
  return true;
}

// Makes `node` part of the match.
bool Search::Take(const PatternStep& step, size_t element, Node* node) {
  if (IsClaimed(*node)) {
    return Fail(*node, [&] {
      return absl::StrCat(Matched(), Describe(*node),
                          " would stand for two nodes of the pattern");
    });
  }
  claimed_[node->id()] = true;
  claims_.push_back({&step, element, node});
  if (!step.is_flexible()) Bind(*step.node, element, {.partner = node});
  return true;
}

void Search::Push(Goal goal) {
  goal.next = std::exchange(agenda_, goals_.size());
  goals_.push_back(goal);
}

size_t Search::IndexOf(const Node& pattern_node, size_t element) const {
  if (element == 0 || !plan_->Varies(pattern_node)) return pattern_node.id();
  return element * plan_->steps.size() + pattern_node.id();
}

Search::Slot Search::SlotOf(const Node& pattern_node, size_t element) const {
  const size_t index = IndexOf(pattern_node, element);
  return index < slots_.size() ? slots_[index] : Slot();
}

void Search::Bind(const Node& pattern_node, size_t element, Slot slot) {
  const size_t index = IndexOf(pattern_node, element);
  if (index >= slots_.size()) slots_.resize(2 * index + 1);
  slots_[index] = slot;
  trail_.push_back(index);
}

Argument Search::Binding(const Value& pattern_value, size_t element) const {
  const Node& maker = *pattern_value.node();
  const Slot slot = SlotOf(maker, element);
  if (slot.found != nullptr) return *slot.found;
  if (slot.partner != nullptr)
    return slot.partner->result(pattern_value.index());
  const Argument& preset = maker.arg(size_t{0});
  return maker.kind() == NodeKind::kPlaceholder && preset.is_literal()
             ? preset
             : Argument::None();
}

Search::Mark Search::Here() const {
  return {trail_.size(), claims_.size(), goals_.size(), agenda_,
          guesses_,      count_,         paired_};
}

void Search::Undo(const Mark& mark) {
  for (; trail_.size() > mark.trail; trail_.pop_back())
    slots_[trail_.back()] = {};
  for (; claims_.size() > mark.claims; claims_.pop_back()) {
    claimed_[claims_.back().node->id()] = false;
  }
  goals_.resize(mark.goals);
  agenda_ = mark.agenda;
  guesses_ = mark.guesses;
  count_ = mark.count;
  paired_ = mark.paired;
}

std::string Search::Matched() const {
  return absl::StrCat(Describe(*root_), " matched, but ");
}

bool Search::Fail(const Node& node, absl::FunctionRef<std::string()> reason) {
  if (miss_ == nullptr) return false;
  const bool same_operator = step_ != nullptr && HasOperator(*step_, node);
  if (miss_->node == nullptr || paired_ > miss_->matched) {
    *miss_ = {const_cast<Node*>(&node), paired_, reason(), same_operator};
  }
  return false;
}

bool Search::FailArgument(const Node& user, const ArgumentPair& pair,
                          absl::FunctionRef<std::string()> expected) {
  return Fail(user, [&] {
    if (step_ != nullptr && step_->either) {
      return absl::StrCat(Matched(), pair.found->ToString(),
                          " is none of the choices for %",
                          step_->node->result()->name());
    }
    return absl::StrCat(Describe(user), " has ", pair.found->ToString(),
                        pair.name.empty() ? "" : " in its argument ", pair.name,
                        ", where the pattern has ", expected());
  });
}

}  // namespace graft
