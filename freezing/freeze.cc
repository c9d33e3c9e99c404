#include "graft/freezing/freeze.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/freezing/module/script_state.h"
#include "graft/ir/effects.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/model/torchscript/script_module.h"

namespace graft {
namespace {

std::vector<Node*> Attributes(const Graph& graph) {
  std::vector<Node*> nodes = graph.AllNodes();
  std::erase_if(nodes, [](const Node* node) {
    return node->kind() != NodeKind::kGetAttr;
  });
  return nodes;
}

absl::StatusOr<std::vector<Node*>> SelectAttributes(
    const Graph& graph, absl::Span<const std::string> names) {
  const std::vector<Node*> attributes = Attributes(graph);
  std::vector<Node*> selected;
  for (const std::string& name : names) {
    const size_t before = selected.size();
    std::ranges::copy_if(
        attributes, std::back_inserter(selected),
        [&](const Node* node) { return SelectsLayer(name, node->target()); });
    if (selected.size() > before || name == "forward") continue;
    return absl::NotFoundError(
        absl::StrCat("cannot preserve '", name,
                     "': the model has no such attribute or submodule; "
                     "`graft inspect --graph` lists them"));
  }
  return selected;
}

// Makes constants of the attributes that neither the graph nor the caller can
// change, and returns the preserved ones.
absl::StatusOr<std::vector<NodeSpec>> FreezeExportedState(
    Graph& graph, absl::Span<const std::string> preserve) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Node*> selected,
                        SelectAttributes(graph, preserve));
  const Effects effects(graph);
  absl::flat_hash_set<const Value*> kept;
  std::vector<NodeSpec> preserved;
  for (const Node* node : selected) {
    preserved.push_back(NodeSpec::From(*node));
    for (const Value* alias : effects.Aliases(*node->result()))
      kept.insert(alias);
  }
  for (Node* node : Attributes(graph)) {
    const Value& value = *node->result();
    Attribute attribute = node->attribute();
    if (!kept.contains(&value) && !effects.IsWritten(value) &&
        !effects.MayAliasOutput(value)) {
      attribute.role = Attribute::Role::kConstant;
    } else if (kept.contains(&value) &&
               attribute.role == Attribute::Role::kConstant) {
      attribute.role = Attribute::Role::kBuffer;
    }
    graph.SetAttribute(node, std::move(attribute));
  }
  return preserved;
}

absl::StatusOr<FoldReport> FreezeInPlace(Model& model,
                                         const FreezeOptions& options) {
  std::vector<NodeSpec> preserved;
  if (model.format() == Format::kTorchScript) {
    ABSL_RETURN_IF_ERROR(FreezeScriptState(model, options.preserve));
  } else {
    ABSL_ASSIGN_OR_RETURN(preserved,
                          FreezeExportedState(model.graph(), options.preserve));
  }
  if (!options.fold) return FoldReport();
  ABSL_ASSIGN_OR_RETURN(FoldReport report,
                        RunFrozenPasses(model, options.folds));
  // A preserved attribute that nothing reads has gone with the dead code.
  for (NodeSpec& attribute : preserved) {
    Graph& graph = model.graph();
    if (std::ranges::count(graph.NodesWithTarget(attribute.target),
                           NodeKind::kGetAttr, &Node::kind) == 0) {
      ABSL_RETURN_IF_ERROR(
          graph.Insert(graph.body().output(), std::move(attribute)).status());
    }
  }
  return report;
}

absl::StatusOr<FreezeOptions> ForInference(const Model& model,
                                           FreezeOptions options) {
  std::vector<std::string> offers = OfferedMembers(model);
  for (const std::string& name : options.drop) {
    if (std::erase(offers, name) > 0) continue;
    const std::vector<std::string> all = OfferedMembers(model);
    return absl::NotFoundError(absl::StrCat(
        "cannot drop '", name, "': besides forward, the model offers ",
        all.empty() ? "nothing" : absl::StrJoin(all, ", ")));
  }
  std::ranges::move(offers, std::back_inserter(options.preserve));
  options.folds.round_half_weights &= options.folds.example_inputs.has_value();
  return options;
}

}  // namespace

absl::StatusOr<FoldReport> Freeze(Model& model, const FreezeOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Model frozen, model.Clone());
  ABSL_ASSIGN_OR_RETURN(FoldReport report, FreezeInPlace(frozen, options));
  model = std::move(frozen);
  return report;
}

absl::StatusOr<FoldReport> OptimizeForInference(Model& model,
                                                const FreezeOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Model frozen, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const FreezeOptions safe, ForInference(model, options));
  ABSL_ASSIGN_OR_RETURN(const ModeReport mode,
                        SetMode(Mode::kEval, frozen, {.ask = true}));
  absl::StatusOr<FoldReport> folds = FreezeInPlace(frozen, safe);
  const auto offers =
      absl::MakeConstSpan(safe.preserve).subspan(options.preserve.size());
  if (absl::IsFailedPrecondition(folds.status()) && !offers.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(folds.status().message(), ". If the cause is in ",
                     absl::StrJoin(offers, ", "),
                     ", leave that out with `graft optimize --drop NAME`"));
  }
  ABSL_ASSIGN_OR_RETURN(FoldReport report, std::move(folds));
  report.fired.insert(mode.switched.begin(), mode.switched.end());
  std::ranges::copy(mode.warnings, std::back_inserter(report.refusals));
  model = std::move(frozen);
  return report;
}

}  // namespace graft
