// How a Search makes a match as large as it can be: with all its siblings, and
// with the optional steps at its end.

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graft/matcher/search.h"

namespace graft {

// Adds each later occurrence that fits. False if there is none.
bool Search::GatherSiblings() {
  count_ = 1;
  if (!IsFitSibling(0, 0)) return false;
  const int whole = paired_;
  // Why a sibling does not fit says more than that there is none.
  Miss unfit;
  Miss* const miss = std::exchange(miss_, miss_ != nullptr ? &unfit : nullptr);
  for (Node* candidate : SiblingCandidates()) {
    const Mark mark = Here();
    const size_t depth = depth_;
    const size_t element = count_++;
    if (frames_.size() == depth_) frames_.emplace_back();
    paired_ = 0;
    if (!Start(plan_->root(), element, candidate, frames_[depth_++].guessed) ||
        !Solve([&] { return IsFitSibling(element, mark.claims); })) {
      Undo(mark);
      depth_ = depth;
    }
  }
  miss_ = miss;
  paired_ = whole;
  step_ = nullptr;
  return count_ > 1 || Fail(*root_, [&] {
           return absl::StrCat(Matched(), "it has no later sibling",
                               unfit.node != nullptr ? " that fits: " : "",
                               unfit.reason);
         });
}

// The later calls that may end a sibling. They are found from the least read of
// the values that all siblings read.
std::vector<Node*> Search::SiblingCandidates() {
  std::vector<const PatternStep*> varying;
  const Value* common = nullptr;
  for (const Claim& claim : claims_) {
    if (!claim.step->varies) continue;
    for (const Value* operand : claim.node->operands()) {
      const bool is_common =
          absl::c_any_of(plan_->steps, [&](const auto& step) {
            return step.node != nullptr && !step.varies &&
                   absl::c_any_of(
                       step.node->results(), [&](const Value* result) {
                         return Binding(*result, 0).value() == operand;
                       });
          });
      if (is_common && (common == nullptr ||
                        operand->uses().size() < common->uses().size())) {
        common = operand;
      }
    }
  }
  if (common == nullptr) return {};
  for (const PatternStep* step : plan_->calls) {
    if (step->varies && !step->either) varying.push_back(step);
  }
  std::vector<Node*> reached;
  absl::flat_hash_set<const Node*> seen;
  const auto follow = [&](const Value* value) {
    for (const Use& use : value->uses()) {
      Spend(1);
      if (absl::c_any_of(varying,
                         [&](const PatternStep* step) {
                           return HasOperator(*step, *use.user);
                         }) &&
          seen.insert(use.user).second) {
        reached.push_back(use.user);
      }
    }
  };
  follow(common);
  size_t done = 0;
  for (int distance = 1; distance < plan_->depth; ++distance) {
    for (const size_t end = reached.size(); done < end; ++done) {
      absl::c_for_each(reached[done]->results(), follow);
    }
  }
  std::erase_if(reached, [&](const Node* node) {
    return IsClaimed(*node) || !root_->IsBefore(*node) ||
           !MayStandFor(plan_->root(), *node);
  });
  absl::c_sort(reached, ComesBefore);
  // Of two ends of one sibling, the later takes more of its optional steps.
  for (size_t i = 0; plan_->root().is_flexible() && i < reached.size(); ++i) {
    const auto longer = std::find_if(
        reached.begin() + i + 1, reached.end(), [&](const Node* node) {
          return absl::c_any_of(node->operands(), [&](const Value* operand) {
            return operand->node() == reached[i];
          });
        });
    if (longer == reached.end()) continue;
    std::rotate(reached.begin() + i, longer, longer + 1);
    --i;
  }
  return reached;
}

// The checks that one sibling can fail, and is then left out for.
bool Search::IsFitSibling(size_t element, size_t first_claim) {
  paired_ = static_cast<int>(plan_->calls.size());
  step_ = nullptr;
  std::vector<Claim> own;
  absl::c_copy_if(absl::MakeConstSpan(claims_).subspan(first_claim),
                  std::back_inserter(own),
                  [](const Claim& claim) { return claim.step->varies; });
  if (!InputsAreOutside(element) || !NothingLeaks(own)) return false;
  if (element == 0) return SatisfiesConditions(Assemble({0}), /*partial=*/true);
  return !DependsOnMatch(element) &&
         SatisfiesConditions(Assemble({0, element}), /*partial=*/true);
}

bool Search::DependsOnMatch(size_t element) {
  std::vector<const Value*> pending;
  for (const Value* input : plan_->inputs) {
    Binding(*input, element).ForEachValue([&](const Value* value) {
      pending.push_back(value);
    });
  }
  absl::flat_hash_set<const Node*> seen;
  while (!pending.empty()) {
    const Node& node = *pending.back()->node();
    pending.pop_back();
    if (IsClaimed(node)) {
      Fail(node, [&] { return "a sibling depends on " + Describe(node); });
      return true;
    }
    if (node.IsBefore(*root_) || !seen.insert(&node).second) continue;
    Spend(1);
    pending.insert(pending.end(), node.operands().begin(),
                   node.operands().end());
    absl::c_copy(CapturedValues(node), std::back_inserter(pending));
  }
  return false;
}

// A pattern that ends in an optional step also matches just before that step,
// and that root comes first. The match there gives way.
bool Search::IsPartOfLongerMatch(const Match& match) {
  if (!plan_->root().is_flexible() || outer_ != nullptr) return false;
  if (inner_ == nullptr) {
    inner_ = std::make_unique<Search>(graph_, effects_, max_steps_);
  }
  inner_->outer_ = this;
  bool found = false;
  const auto visit = [&](const Match& longer) {
    found =
        std::includes(longer.nodes().begin(), longer.nodes().end(),
                      match.nodes().begin(), match.nodes().end(), ComesBefore);
    return !found;
  };
  for (const Use& use : root_->result()->uses()) {
    if (found || !MayStandFor(plan_->root(), *use.user)) continue;
    error_.Update(inner_->ForEachMatchAt(use.user, *pattern_, 0, visit));
  }
  if (found && miss_ != nullptr) *miss_ = {};
  return found || !error_.ok();
}

}  // namespace graft
