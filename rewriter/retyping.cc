#include "graft/rewriter/retyping.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/trial_run.h"
#include "graft/matcher/predicates.h"
#include "graft/matcher/strides.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

using Observation = TrialRun::Observation;

// Two runs tell the sizes that are fixed from those that are made up.
constexpr size_t kTrials = 2;
// Other strides are followed through this many calls, for a view that fails.
constexpr int kStrideReach = 32;
// The strides of an input are taken from this many views before it.
constexpr int kViewsBefore = 8;

// A value with and without the rewrite, in one trial.
struct Sighting {
  Observation after;
  std::optional<Observation> before = {};  // Empty for a new value.
};

// What a rewrite does to types.
struct Findings {
  absl::flat_hash_map<Value*, std::vector<Sighting>> seen;
  // Whatever depends on these calls cannot be known.
  std::vector<Node*> untried;
  absl::flat_hash_set<Node*> stale_checks;
};

// Export puts a check of the example's dtype in front of each conversion, which
// works for any dtype.
bool IsCheckBeforeConversion(const Node& node) {
  if (!IsTypeAssertion(node)) return false;
  const Node& next = *node.next();
  return (next.op() == "aten.to" || next.op() == "aten._to_copy" ||
          next.op() == "aten.type_as") &&
         next.arg(size_t{0}) == node.arg(size_t{0});
}

std::vector<Node*> ReadersOf(const Draft& draft, const Value& value) {
  const bool replaced = absl::c_linear_search(draft.old_outputs, &value);
  std::vector<Node*> readers;
  for (const Use& use : value.uses()) {
    if (!replaced || draft.Redirects(value, *use.user))
      readers.push_back(use.user);
  }
  return readers;
}

// Runs the match beside its replacement, and then the calls that see another
// type, number or strides than they did. A call that fails without the rewrite
// too only shows that the made-up values do not suit it.
class Trial {
 public:
  Trial(const Draft& draft, const TrialRunner& runner, int variant,
        StrideNeeds& needs)
      : draft_(draft),
        needs_(needs),
        before_(runner.StartTrialRun(variant)),
        after_(runner.StartTrialRun(variant)) {}

  // Fails with a refusal if a call would, and otherwise if it cannot tell.
  absl::StatusOr<Findings> Run() && {
    for (const Argument& input : draft_.match.inputs()) {
      input.ForEachValue(
          [&](Value* value) { RunViewsBefore(*value, kViewsBefore); });
    }
    for (const Node* node : draft_.match.nodes()) {
      if (node->kind() == NodeKind::kGetAttr) continue;
      ABSL_RETURN_IF_ERROR(before_->Run(*node));
    }
    for (const Node* node : draft_.builder.inserted()) {
      if (node->kind() == NodeKind::kGetAttr) continue;
      ABSL_RETURN_IF_ERROR(RunAfter(*node, "the replacement would fail"));
      for (Value* result : node->results())
        findings_.seen[result] = {{after_->Observe(*result)}};
    }
    for (size_t i = 0; i < draft_.old_outputs.size(); ++i) {
      Value* output = draft_.old_outputs[i];
      ABSL_RETURN_IF_ERROR(before_->Bind(*output, output));
      ABSL_RETURN_IF_ERROR(after_->Bind(*output, draft_.new_outputs[i]));
      ABSL_RETURN_IF_ERROR(
          Compare(output, {.reach = kStrideReach, .outputs = {i}}));
    }
    while (!pending_.empty()) {
      const auto next = pending_.extract(pending_.begin());
      ABSL_RETURN_IF_ERROR(Follow(next.key(), next.mapped()));
    }
    return std::move(findings_);
  }

 private:
  // Why a call is run again.
  struct Change {
    bool of_type = false;  // Else only of strides.
    int reach = 0;
    std::set<size_t> outputs = {};  // Where it comes from.
  };
  struct InProgramOrder {
    bool operator()(const Node* a, const Node* b) const {
      return a->IsBefore(*b);
    }
  };

  // A made-up tensor is contiguous, and a view of one need not be.
  void RunViewsBefore(const Value& value, int depth) {
    const Node& node = *value.node();
    if (depth == 0 || node.schema() == nullptr || !value.type().is_tensor() ||
        !value.type().shape || !viewed_.insert(&node).second) {
      return;
    }
    const NodeEffects effects = EffectsOf(node);
    if (effects.aliases.size() != 1 || !effects.writes.empty()) return;
    RunViewsBefore(*effects.aliases.front(), depth - 1);
    if (before_->Run(node).ok()) after_->Run(node).IgnoreError();
  }

  // Notes the outputs whose strides brought about `refusal`.
  absl::Status Blame(const Change& change, absl::Status refusal) {
    for (const size_t index : change.outputs) {
      const auto& [after, before] =
          findings_.seen.at(draft_.old_outputs[index]).front();
      if (after.LooksLike(*before) && after.strides != before->strides) {
        needs_.orders[index] = AxesInMemoryOrder(*before);
      }
    }
    return refusal;
  }

  absl::Status RunAfter(const Node& node, absl::string_view what) {
    absl::Status status = after_->Run(node);
    if (status.ok() || absl::IsUnimplemented(status)) return status;
    return Refuse(absl::StrCat(what, ": ", status.message()));
  }

  absl::Status Compare(Value* value, const Change& cause) {
    const Sighting sighting = {after_->Observe(*value),
                               before_->Observe(*value)};
    findings_.seen[value] = {sighting};
    // The elements of a list are not seen, so it may hide any change.
    const bool of_type = !sighting.after.LooksLike(*sighting.before) ||
                         sighting.after.type.kind == Type::Kind::kList;
    if (!of_type && sighting.after.strides == sighting.before->strides) {
      return absl::OkStatus();
    }
    if (!of_type && cause.reach == 0) {
      if (!needs_.when_in_doubt || cause.of_type ||
          draft_.builder.graph().NodesWithTarget("aten.view.default").empty()) {
        return absl::OkStatus();
      }
      return Blame(cause, Refuse("a later view may need the old strides"));
    }
    for (Node* reader : ReadersOf(draft_, *value)) {
      Change& change = pending_[reader];
      change.of_type |= of_type;
      change.reach = std::max(change.reach, cause.reach - 1);
      change.outputs.insert(cause.outputs.begin(), cause.outputs.end());
    }
    return absl::OkStatus();
  }

  absl::Status Follow(Node* node, const Change& change) {
    if (node->op() == "aten.as_strided" && !change.of_type) {
      return Blame(change,
                   Refuse("a later as_strided would read other elements"));
    }
    if (IsCheckBeforeConversion(*node)) {
      if (change.of_type) findings_.stale_checks.insert(node);
      return absl::OkStatus();
    }
    const absl::Status status =
        node->kind() == NodeKind::kOutput || !before_->Run(*node).ok()
            ? absl::UnimplementedError("")
            : RunAfter(*node, "a later call would fail");
    if (IsRefusal(status)) return Blame(change, status);
    if (status.ok()) {
      for (Value* result : node->results()) {
        ABSL_RETURN_IF_ERROR(Compare(result, change));
      }
    } else if (change.of_type) {
      findings_.untried.push_back(node);
    }
    return absl::OkStatus();
  }

  const Draft& draft_;
  StrideNeeds& needs_;
  const std::unique_ptr<TrialRun> before_;
  const std::unique_ptr<TrialRun> after_;
  std::map<Node*, Change, InProgramOrder> pending_;
  absl::flat_hash_set<const Node*> viewed_;
  Findings findings_;
};

// The type of a value that was `stated` to be of another before the rewrite.
Type TypeFrom(absl::Span<const Sighting> sightings, const Type& stated) {
  Type type = sightings.front().after.type;
  if (!type.is_tensor()) return type.kind == stated.kind ? stated : type;
  type.annotation = stated.annotation;
  if (absl::c_any_of(sightings, [&](const Sighting& each) {
        return each.after.type.rank() != type.rank();
      })) {
    type.shape.reset();
  }
  for (int64_t axis = 0; axis < type.rank().value_or(0); ++axis) {
    Dim& dim = (*type.shape)[axis];
    bool as_before = stated.rank() == type.rank();
    bool fixed = true;
    for (const auto& [after, before] : sightings) {
      const Dim& seen = (*after.type.shape)[axis];
      as_before &= before && before->type.rank() == type.rank() &&
                   (*before->type.shape)[axis] == seen;
      fixed &= after.certain && seen == dim;
    }
    if (as_before) {
      dim = (*stated.shape)[axis];
    } else if (!fixed) {
      dim = Dim();
    }
  }
  return type;
}

void ForgetType(Value& value) {
  value.set_type(
      {.kind = value.type().kind, .annotation = value.type().annotation});
}

void DropDtypeCheck(Node* check) {
  check->parent()->graph().SetArgument(
      check, check->schema()->IndexOf("dtype").value(), Argument::None());
}

// Forgets the dtypes and shapes of all that depends on `pending`.
void ForgetTypesFrom(std::vector<Node*> pending) {
  absl::flat_hash_set<const Node*> visited;
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !visited.insert(node).second) continue;
    if (IsCheckBeforeConversion(*node) && node->schema() != nullptr)
      DropDtypeCheck(node);
    if (node->kind() == NodeKind::kOutput)
      pending.push_back(node->parent()->owner());
    for (const Block* block : node->blocks()) {
      for (const Value* parameter : block->parameters())
        pending.push_back(parameter->node());
    }
    for (Value* result : node->results()) {
      ForgetType(*result);
      for (const Use& use : result->uses()) pending.push_back(use.user);
    }
  }
}

void Apply(const Draft& draft, const Findings& findings) {
  for (const auto& [value, sightings] : findings.seen) {
    if (!absl::c_linear_search(draft.old_outputs, value))
      value->set_type(TypeFrom(sightings, value->type()));
  }
  for (size_t i = 0; i < draft.old_outputs.size(); ++i) {
    Value* output = draft.old_outputs[i];
    Value* successor = draft.new_outputs[i].value();
    if (successor != nullptr && draft.IsNew(*successor->node()) &&
        successor->node()->kind() != NodeKind::kGetAttr) {
      successor->set_type(TypeFrom(findings.seen.at(output), output->type()));
    }
  }
  absl::c_for_each(findings.stale_checks, DropDtypeCheck);
  ForgetTypesFrom(findings.untried);
}

// Empty if no trial could tell. One that passes outweighs one that fails, since
// a call may fail for the elements that were made up.
absl::StatusOr<std::optional<Findings>> RunTrials(const Draft& draft,
                                                  const TrialRunner& runner,
                                                  StrideNeeds& needs) {
  std::optional<Findings> all;
  absl::Status refusal;
  size_t telling = 0;
  for (int variant = 0; variant < TrialRunner::kVariants && telling < kTrials;
       ++variant) {
    absl::StatusOr<Findings> findings =
        Trial(draft, runner, variant, needs).Run();
    if (findings.ok() || IsRefusal(findings.status())) ++telling;
    if (IsRefusal(findings.status())) refusal.Update(findings.status());
    if (!findings.ok()) continue;
    if (!all) all.emplace();
    for (const auto& [value, sightings] : findings->seen)
      all->seen[value].push_back(sightings.front());
    absl::c_copy(findings->untried, std::back_inserter(all->untried));
    all->stale_checks.merge(findings->stale_checks);
  }
  if (all || refusal.ok()) return all;
  return refusal;
}

// ATen's operators are all known to a registry that can run them.
absl::Status CheckOperatorsExist(const Draft& draft) {
  const Graph& graph = draft.builder.graph();
  for (const Node* node : draft.builder.inserted()) {
    if (node->kind() == NodeKind::kCallFunction && node->schema() == nullptr &&
        node->target().starts_with("aten.") &&
        absl::c_all_of(graph.NodesWithTarget(node->target()),
                       [&](const Node* each) { return draft.IsNew(*each); })) {
      return Refuse(absl::StrCat("the replacement calls ", node->target(),
                                 ", and there is no such operator"));
    }
  }
  return absl::OkStatus();
}

// True if the text of the replacement shows that output `index` may get another
// type than it had.
bool ShowsAnotherType(const Draft& draft, size_t index) {
  const Type& old = draft.old_outputs[index]->type();
  const Value* successor = draft.new_outputs[index].value();
  if (successor == nullptr) return old.is_tensor();
  const Type& type = successor->type();
  if (type.dtype || type.shape) {
    return (type.dtype && old.dtype && type.dtype != old.dtype) ||
           (type.shape && old.shape && type.shape != old.shape);
  }
  const auto names_another_dtype = [&](const Argument& argument) {
    return argument.get_if<DType>() != nullptr &&
           *argument.get_if<DType>() != old.dtype;
  };
  return old.dtype &&
         absl::c_any_of(draft.builder.inserted(), [&](const Node* node) {
           return absl::c_any_of(node->args(), names_another_dtype) ||
                  absl::c_any_of(node->kwargs(), [&](const auto& named) {
                    return names_another_dtype(named.argument);
                  });
         });
}

void HandOnType(const Draft& draft, size_t index) {
  const Type& old = draft.old_outputs[index]->type();
  Value* successor = draft.new_outputs[index].value();
  if (successor == nullptr || !draft.IsNew(*successor->node())) return;
  const Type& type = successor->type();
  if (old.kind != Type::Kind::kUnknown && !type.dtype && !type.shape &&
      (type.kind == Type::Kind::kUnknown || type.kind == old.kind)) {
    successor->set_type(old);
  }
}

}  // namespace

absl::Status InferTypes(const Draft& draft, StrideNeeds& needs) {
  if (const auto* runner =
          dynamic_cast<const TrialRunner*>(&draft.builder.graph().schemas())) {
    ABSL_RETURN_IF_ERROR(CheckOperatorsExist(draft));
    ABSL_ASSIGN_OR_RETURN(const std::optional<Findings> findings,
                          RunTrials(draft, *runner, needs));
    if (findings) {
      Apply(draft, *findings);
      return absl::OkStatus();
    }
  }
  for (size_t i = 0; i < draft.old_outputs.size(); ++i) {
    if (ShowsAnotherType(draft, i)) {
      ForgetTypesFrom(ReadersOf(draft, *draft.old_outputs[i]));
    } else {
      HandOnType(draft, i);
    }
  }
  return absl::OkStatus();
}

void HandOnTypes(const Draft& draft) {
  for (size_t i = 0; i < draft.old_outputs.size(); ++i) HandOnType(draft, i);
}

}  // namespace graft
