#include "graft/quantizer/layer_report.h"

#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graft/quantizer/int8_flow.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

LayerChoice ChoiceOf(const Candidate& layer, const Selection& selection) {
  LayerChoice choice = {.name = layer.name,
                        .fused = layer.layers,
                        .precision = selection.precision()};
  if (!choice.is_quantized()) choice.reason = selection.reason;
  for (const at::Tensor& weight : layer.weights) {
    if (weight.dim() > 1) choice.weight_elements += weight.numel();
  }
  return choice;
}

// `owners` gives the index in `choices` for each node of their groups.
void LinkChoices(const Graph& graph,
                 const absl::flat_hash_map<const Node*, size_t>& owners,
                 std::vector<LayerChoice>& choices) {
  std::vector<std::set<size_t>> nearest(graph.node_id_limit());
  std::vector<std::set<size_t>> reads(choices.size());
  for (const Node* node : graph.AllNodes()) {
    const auto owner = owners.find(node);
    std::set<size_t>& sources =
        owner == owners.end() ? nearest[node->id()] : reads[owner->second];
    for (const Value* operand : node->operands()) {
      if (!operand->type().may_be_mutable()) continue;  // A size, say.
      const std::set<size_t>& upstream = nearest[operand->node()->id()];
      sources.insert(upstream.begin(), upstream.end());
    }
    if (owner != owners.end()) nearest[node->id()] = {owner->second};
  }
  for (size_t i = 0; i < choices.size(); ++i) {
    for (const size_t source : reads[i]) {
      if (source != i) choices[i].reads.push_back(choices[source].name);
    }
  }
}

Recipe::Rule RuleFor(const LayerChoice& choice, const Selection& selection) {
  Recipe::Rule rule;
  rule.set_select(choice.name);
  rule.set_exact(true);
  *rule.mutable_settings() = selection.overrides;
  rule.mutable_settings()->set_precision(choice.precision);
  rule.set_note(choice.reason);
  return rule;
}

}  // namespace

LayerReport ReportLayers(const Graph& graph, const Candidates& found,
                         const Recipe& recipe,
                         absl::Span<const Selection> selections) {
  const Int8Flow widest = WidestInt8Flow(found);
  std::vector<size_t> listed;
  std::vector<const Candidate*> unlisted;
  for (size_t i = 0; i < found.layers.size(); ++i) {
    const bool kept_by_rule =
        selections[i].overrides.precision() != Settings::STATIC_INT8;
    if (found.layers[i].has_weight() ||
        selections[i].precision() != Settings::FLOAT ||
        (kept_by_rule && !widest.reads[i].empty())) {
      listed.push_back(i);
    } else {
      unlisted.push_back(&found.layers[i]);
    }
  }
  absl::c_sort(listed, [&](size_t a, size_t b) {
    return found.layers[a].base().IsBefore(found.layers[b].base());
  });

  LayerReport report;
  report.recipe.set_version(kRecipeVersion);
  *report.recipe.mutable_defaults() = recipe.defaults();
  // A rule stays as long as it says something that those below do not.
  for (const Recipe::Rule& rule : recipe.layers()) {
    if (absl::c_any_of(unlisted, [&](const Candidate* layer) {
          return Selects(rule, *layer);
        })) {
      *report.recipe.add_layers() = rule;
    }
  }
  absl::flat_hash_map<const Node*, size_t> owners;
  for (const size_t i : listed) {
    for (const Node* node : found.layers[i].group.nodes) {
      owners[node] = report.layers.size();
    }
    report.layers.push_back(ChoiceOf(found.layers[i], selections[i]));
    *report.recipe.add_layers() = RuleFor(report.layers.back(), selections[i]);
  }
  LinkChoices(graph, owners, report.layers);
  return report;
}

}  // namespace graft::quantizer
