#include "graft/rewriter/substitution.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/builder.h"
#include "graft/ir/layers.h"
#include "graft/ir/limits.h"
#include "graft/ir/result_layers.h"
#include "graft/ir/status.h"
#include "graft/matcher/calls.h"
#include "graft/rewriter/draft.h"
#include "graft/rewriter/placement.h"
#include "graft/rewriter/retyping.h"
#include "graft/rewriter/sharing.h"

namespace graft {
namespace {

const Node* Principal(const Rule& rule, const Match& match) {
  return rule.principal.empty() ? nullptr : match.node(rule.principal);
}

std::vector<std::string> LayersOf(const Rule& rule, const Match& match) {
  std::vector<const Node*> calls;
  if (const Node* principal = Principal(rule, match))
    calls.push_back(principal);
  for (const Node* node : match.nodes()) {
    if (node->kind() != NodeKind::kGetAttr) calls.push_back(node);
  }
  return MergedLayers(calls);
}

std::vector<Value*> ValuesIn(absl::Span<const Argument> arguments) {
  std::vector<Value*> values;
  for (const Argument& argument : arguments) {
    argument.ForEachValue([&](Value* value) { values.push_back(value); });
  }
  return values;
}

absl::Status CheckVisible(absl::Span<Value* const> values, const Node& reader) {
  for (const Value* value : values) {
    if (IsVisibleAt(*value, reader)) continue;
    return Refuse(absl::StrCat("the replacement reads %", value->name(),
                               ", which is not made yet where it has to go"));
  }
  return absl::OkStatus();
}

absl::Status CheckFits(const Draft& draft) {
  if (draft.new_outputs.size() != draft.old_outputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the replacement gave ", draft.new_outputs.size(),
                     " outputs for the pattern's ", draft.old_outputs.size()));
  }
  for (size_t i = 0; i < draft.old_outputs.size(); ++i) {
    // Outputs are replaced in turn, so a later one would be replaced twice.
    const auto later = absl::MakeConstSpan(draft.old_outputs).subspan(i + 1);
    const auto found = absl::c_find(later, draft.new_outputs[i].value());
    if (found != later.end() &&
        draft.new_outputs[i + 1 + (found - later.begin())].value() != *found) {
      return Refuse("the replacement returns an output that it also replaces");
    }
  }
  for (const Node* node : draft.builder.inserted()) {
    ABSL_RETURN_IF_ERROR(CheckVisible(node->operands(), *node));
    ABSL_RETURN_IF_ERROR(CheckVisible(CapturedValues(*node), *node));
  }
  return CheckVisible(ValuesIn(draft.new_outputs), *draft.builder.position());
}

// A matched node stays if the replacement reads it, or if it is shared. The
// replacement knows nothing of one that stays for the second reason only, so
// that one must not depend on, or cause, an effect.
absl::Status SelectDoomed(const Rule& rule, const Effects& effects,
                          Draft& draft) {
  const std::vector<Value*> returned = ValuesIn(draft.new_outputs);
  std::vector<const Node*> built_upon;
  const Node* shared = nullptr;
  const absl::Span<Node* const> nodes = draft.match.nodes();
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    Node* node = *next;
    bool is_built_upon = false;
    bool is_read = false;
    for (const Value* result : node->results()) {
      is_built_upon |= absl::c_linear_search(returned, result);
      for (const Use& use : result->uses()) {
        is_built_upon |= draft.IsNew(*use.user) ||
                         absl::c_linear_search(built_upon, use.user);
        is_read |= !draft.IsDoomed(*use.user) &&
                   !draft.Redirects(*result, *use.user) &&
                   !IsTypeAssertion(*use.user);
      }
    }
    if (is_built_upon) {
      built_upon.push_back(node);
    } else if (!is_read) {
      draft.doomed.push_back(node);
    } else if (node->kind() != NodeKind::kGetAttr && shared == nullptr) {
      shared = node;
    }
  }
  absl::c_reverse(draft.doomed);
  if (shared == nullptr || rule.changes_effects) return absl::OkStatus();
  for (const Node* node : nodes) {
    if (!effects.IsPure(*node) && !absl::c_linear_search(built_upon, node)) {
      return Refuse(absl::StrCat(Describe(*shared), " has to stay for its ",
                                 "other readers, and ", Describe(*node),
                                 " has an effect that cannot be repeated"));
    }
    if (node == shared) break;
  }
  return absl::OkStatus();
}

// Makes output `index` dense, with its axes in the `order` of memory given.
absl::Status Rearrange(size_t index, const std::vector<int64_t>& order,
                       Draft& draft) {
  Argument& output = draft.new_outputs[index];
  const auto call = [&](absl::string_view target, std::vector<Argument> args) {
    ABSL_ASSIGN_OR_RETURN(output, draft.builder.Call(target, std::move(args)));
    return absl::OkStatus();
  };
  if (absl::c_is_sorted(order))
    return call("aten.contiguous.default", {output});
  std::vector<int64_t> back(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
  ABSL_RETURN_IF_ERROR(
      call("aten.permute.default", {output, Argument::Ints(order)}));
  ABSL_RETURN_IF_ERROR(call("aten.contiguous.default", {output}));
  return call("aten.permute.default", {output, Argument::Ints(back)});
}

absl::Status InferTypesAndMendStrides(const Rule& rule, const Effects& effects,
                                      Draft& draft) {
  // Putting back the very copy that a rule removes would go on for ever.
  const bool may_mend = absl::c_any_of(draft.doomed, [](const Node* node) {
    return node->kind() != NodeKind::kGetAttr && node->op() != "aten.clone" &&
           node->op() != "aten.contiguous" && node->op() != "aten.permute";
  });
  absl::flat_hash_set<size_t> mended;
  while (true) {
    StrideNeeds needs = {.when_in_doubt = may_mend && mended.empty()};
    absl::Status status = InferTypes(draft, needs);
    const size_t earlier = mended.size();
    for (const auto& [index, order] : needs.orders) {
      if (status.ok() || !may_mend || !mended.insert(index).second) continue;
      ABSL_RETURN_IF_ERROR(Rearrange(index, order, draft));
    }
    if (mended.size() == earlier) return status;
    if (!rule.changes_effects) {
      ABSL_RETURN_IF_ERROR(PreserveSharing(effects, draft));
    }
  }
}

absl::Status Build(const Rule& rule, const Effects& effects,
                   const SubstitutionOptions& options, Draft& draft) {
  ABSL_ASSIGN_OR_RETURN(draft.new_outputs,
                        rule.replacement(draft.match, effects, draft.builder));
  ABSL_RETURN_IF_ERROR(CheckFits(draft));
  ABSL_RETURN_IF_ERROR(SelectDoomed(rule, effects, draft));
  const bool changes_nothing =
      draft.builder.inserted().empty() && draft.doomed.empty() &&
      absl::c_none_of(draft.old_outputs, [&](const Value* output) {
        return absl::c_any_of(output->uses(), [&](const Use& use) {
          return draft.Redirects(*output, *use.user);
        });
      });
  if (changes_nothing) return Skip();
  if (!rule.changes_effects) {
    ABSL_RETURN_IF_ERROR(PreserveSharing(effects, draft));
  }
  if (draft.builder.inserted().size() > draft.doomed.size()) {
    ABSL_RETURN_IF_ERROR(
        CheckGrowth(draft.builder.graph().num_nodes() - draft.doomed.size()));
  }
  if (options.infer_types)
    return InferTypesAndMendStrides(rule, effects, draft);
  HandOnTypes(draft);
  return absl::OkStatus();
}

// A rule that only puts calls in another order merges no layers.
void KeepLayersOfMovedCalls(const Draft& draft,
                            absl::Span<const std::string> merged) {
  const absl::Span<Node* const> inserted = draft.builder.inserted();
  if (inserted.size() < 2 || inserted.size() != draft.match.nodes().size())
    return;
  absl::flat_hash_map<absl::string_view, const Node*> unpaired;
  for (const Node* node : draft.doomed) unpaired[node->target()] = node;
  std::vector<const Node*> partners;
  for (const Node* node : inserted) {
    const auto partner = unpaired.extract(node->target());
    if (partner.empty() || node->layers() != merged) return;
    partners.push_back(partner.mapped());
  }
  for (size_t i = 0; i < inserted.size(); ++i)
    inserted[i]->set_layers(MergedLayers({partners[i]}));
}

// Erases the doomed nodes, then the pure nodes that only they read.
void EraseDoomed(const Draft& draft, const Effects& effects) {
  Graph& graph = draft.builder.graph();
  std::vector<Value*> orphans;
  const auto erase = [&](Node* node) {
    // What still reads it are type assertions.
    for (const Value* result : node->results()) {
      while (!result->uses().empty()) graph.Erase(result->uses().back().user);
    }
    const std::vector<Value*> captured = CapturedValues(*node);
    orphans.insert(orphans.end(), captured.begin(), captured.end());
    orphans.insert(orphans.end(), node->operands().begin(),
                   node->operands().end());
    graph.Erase(node);
  };
  std::for_each(draft.doomed.rbegin(), draft.doomed.rend(), erase);
  const std::vector<Value*> returned = ValuesIn(draft.new_outputs);
  while (!orphans.empty()) {
    Node* node = orphans.back()->node();
    orphans.pop_back();
    const auto is_unread = [&](const Value* result) {
      return absl::c_all_of(
                 result->uses(),
                 [](const Use& use) { return IsTypeAssertion(*use.user); }) &&
             !absl::c_linear_search(returned, result);
    };
    if (!node->erased() && node->kind() != NodeKind::kPlaceholder &&
        absl::c_all_of(node->results(), is_unread) && effects.IsPure(*node)) {
      erase(node);
    }
  }
}

void Commit(const Draft& draft, const Effects& effects) {
  Graph& graph = draft.builder.graph();
  for (size_t i = 0; i < draft.old_outputs.size(); ++i) {
    Value* output = draft.old_outputs[i];
    graph.ReplaceUsesIf(output, draft.new_outputs[i], [&](const Node& reader) {
      return draft.Redirects(*output, reader);
    });
  }
  EraseDoomed(draft, effects);
}

}  // namespace

absl::StatusOr<Replaced> Substitute(const Rule& rule, const Match& match,
                                    const Effects& effects,
                                    const SubstitutionOptions& options) {
  if (rule.condition) {
    ABSL_RETURN_IF_ERROR(rule.condition(match, effects));
  }
  ABSL_ASSIGN_OR_RETURN(Node * place, FindPlace(match, effects));
  std::vector<std::string> layers = LayersOf(rule, match);
  if (options.lineage != nullptr)
    layers = options.lineage->Shorten(std::move(layers));
  Builder builder(place, layers);
  Draft draft = {.match = match,
                 .builder = builder,
                 .first_new_id = builder.graph().node_id_limit(),
                 .old_outputs = match.outputs()};
  if (absl::Status status = Build(rule, effects, options, draft);
      !status.ok()) {
    builder.Rollback();
    return status;
  }
  if (rule.principal.empty()) KeepLayersOfMovedCalls(draft, layers);
  HandOnResultLayers(draft.old_outputs, draft.new_outputs, draft.first_new_id);
  Commit(draft, effects);
  return Replaced{
      .layers = std::move(layers),
      .nodes = {builder.inserted().begin(), builder.inserted().end()},
      .outputs = std::move(draft.new_outputs)};
}

absl::Status CheckGrowth(size_t nodes) {
  if (nodes <= kMaxNodes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the graph would grow to ", nodes,
                   " nodes, which is more than the limit of ", kMaxNodes));
}

std::string LabelOf(const Rule& rule, const Match& match) {
  const Node* principal = Principal(rule, match);
  return principal != nullptr ? principal->label() : match.label();
}

}  // namespace graft
