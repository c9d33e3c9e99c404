#include "graft/rewriter/folder.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/predicates.h"
#include "graft/rewriter/rule.h"

namespace graft {

Folder::Folder(bool enabled, const Effects& effects, Builder& builder)
    : effects_(effects),
      builder_(builder),
      evaluator_(enabled ? dynamic_cast<const WeightEvaluator*>(
                               &builder.graph().schemas())
                         : nullptr) {}

Folder::~Folder() {
  for (; !calls_.empty(); calls_.pop_back())
    builder_.graph().Erase(calls_.back());
}

bool Folder::IsKnown(const Argument& argument) const {
  bool known = true;
  argument.ForEachValue([&](Value* value) {
    known = known && (taken_.contains(value->node()) ||
                      IsWeight().test(value, effects_));
  });
  return known;
}

absl::StatusOr<Node*> Folder::Take(const NodeSpec& call) {
  if (evaluator_ == nullptr || !IsKnown(call.args) ||
      absl::c_any_of(call.kwargs, [&](const NamedArgument& named) {
        return !IsKnown(named.argument);
      })) {
    return nullptr;
  }
  Graph& graph = builder_.graph();
  ABSL_ASSIGN_OR_RETURN(Node * node, graph.Insert(builder_.position(), call));
  const NodeEffects effects = EffectsOf(*node);
  // A tensor that is made from literals alone is smaller as a call.
  const bool is_factory = node->operands().empty() &&
                          !node->results().empty() &&
                          node->result()->type().is_tensor();
  if (is_factory || !effects.writes.empty() || effects.random ||
      effects.observable || effects.barrier || !evaluator_->CanFold(*node)) {
    graph.Erase(node);
    return nullptr;
  }
  calls_.push_back(node);
  taken_.insert(node);
  return node;
}

absl::StatusOr<Argument> Folder::Resolve(const Argument& argument) {
  if (calls_.empty()) return argument;
  absl::Status status;
  Argument resolved = argument.MapValues([&](Value* value) -> Argument {
    if (!taken_.contains(value->node())) return value;
    if (status.ok() && !computed_.contains(value)) status = Compute(value);
    return computed_[value];
  });
  if (!status.ok()) return status;
  return resolved;
}

absl::Status Folder::Compute(Value* value) {
  absl::flat_hash_set<const Node*> needed = {value->node()};
  std::vector<Node*> calls;
  for (auto call = calls_.rbegin(); call != calls_.rend(); ++call) {
    if (!needed.contains(*call)) continue;
    calls.push_back(*call);
    for (const Value* operand : (*call)->operands())
      needed.insert(operand->node());
  }
  absl::c_reverse(calls);
  absl::StatusOr<WeightEvaluator::Folded> folded =
      evaluator_->Fold(calls, *value);
  if (!folded.ok()) {
    return Refuse(absl::StrCat("the replacement would fail: ",
                               folded.status().message()));
  }
  computed_[value] = folded->tensor == nullptr
                         ? folded->literal
                         : builder_.Constant("folded_" + value->name(),
                                             std::move(folded->tensor));
  return absl::OkStatus();
}

}  // namespace graft
