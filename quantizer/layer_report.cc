#include "graft/quantizer/layer_report.h"

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/effects.h"
#include "graft/model/constants.h"
#include "graft/ops/stems.h"
#include "graft/quantizer/int8_flow.h"
#include "graft/quantizer/treatment.h"

namespace graft::quantizer {
namespace {

// The fewest elements for which a weight that stays in float is listed.
constexpr int64_t kLargeWeight = 256;
constexpr int64_t kLongVector = 1 << 16;

LayerChoice ChoiceOf(const Candidates& found, const Candidate& layer,
                     const Selection& selection) {
  LayerChoice choice = {.name = layer.name,
                        .fused = layer.layers,
                        .precision = selection.precision(),
                        .weight_bits = StoredBits(layer, selection.settings),
                        .is_table = layer.is_table,
                        .can_group = layer.can_group()};
  for (const size_t sharer : layer.sharers) {
    if (layer.is_table && choice.tied_to.empty() &&
        !found.layers[sharer].is_table) {
      choice.tied_to = found.layers[sharer].name;
    }
  }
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

// The elements of the matrices of real numbers in `value`, unless it is state.
// A vector, such as a bias, counts only if it is very long.
int64_t WeightElements(const Value& value, const Effects& effects) {
  const c10::IValue* held = AttributeValue(value);
  if (held == nullptr || (held->isTensor() && effects.IsWritten(value))) {
    return 0;
  }
  int64_t elements = 0;
  held->visit([&](const c10::IValue& part) {
    if (!part.isTensor()) return false;
    const at::Tensor& tensor = part.toTensor();
    if (tensor.defined() && !tensor.is_nested() &&
        (tensor.is_floating_point() || tensor.is_complex()) &&
        (!absl::c_linear_search(tensor.sizes(), tensor.numel()) ||
         tensor.numel() >= kLongVector)) {
      elements += tensor.numel();
    }
    return true;
  });
  return elements;
}

// The calls of `graph` that read large weights, but for `known` ones.
std::vector<std::pair<const Node*, int64_t>> OtherWeightReaders(
    const Graph& graph, const absl::flat_hash_set<const Node*>& known) {
  const Effects effects(graph);
  std::vector<std::pair<const Node*, int64_t>> readers;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kOutput || known.contains(node)) continue;
    int64_t elements = 0;
    for (const Value* operand : node->operands()) {
      elements += WeightElements(*operand, effects);
    }
    const bool is_table = absl::StartsWith(Stems(*node).front(), "embedding");
    if (elements >= (is_table ? 1 : kLargeWeight)) {
      readers.emplace_back(node, elements);
    }
  }
  return readers;
}

// Adds to `choices`, which are those of the `listed` layers, the calls that
// have large weights and are no such layer.
void AddOtherWeights(const Model& model, const Candidates& found,
                     absl::Span<const size_t> listed,
                     std::vector<LayerChoice>& choices) {
  absl::flat_hash_set<const Node*> known;
  absl::flat_hash_set<std::string> names;
  for (const size_t i : listed) {
    if (found.layers[i].stores_weight()) known.insert(&found.layers[i].base());
    names.insert(found.layers[i].name);
  }
  std::vector<LayerChoice> merged;
  size_t next = 0;
  for (const Method& method : model.methods()) {
    const bool is_main = &method.graph == &model.graph();
    for (const auto& [node, elements] :
         OtherWeightReaders(method.graph, known)) {
      while (next < listed.size() &&
             (!is_main || found.layers[listed[next]].base().IsBefore(*node))) {
        merged.push_back(std::move(choices[next++]));
      }
      std::string name = node->label();
      for (int n = 2; !names.insert(name).second; ++n) {
        name = absl::StrCat(node->label(), "#", n);
      }
      merged.push_back(
          {.name = name,
           .fused = {name},
           .reason =
               is_main ? absl::StrCat("graft does not quantize this weight of ",
                                      node->op())
                       : absl::StrCat("it is in the method ", method.name,
                                      ", and only ", model.methods()[0].name,
                                      " is quantized"),
           .weight_elements = elements});
    }
  }
  while (next < listed.size()) merged.push_back(std::move(choices[next++]));
  choices = std::move(merged);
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

LayerReport ReportLayers(const Model& model, const Candidates& found,
                         const Recipe& recipe,
                         absl::Span<const Selection> selections) {
  const Int8Flow widest = WidestInt8Flow(found);
  std::vector<size_t> listed;
  std::vector<const Candidate*> unlisted;
  // To an older recipe, a table is one of the other weights.
  const bool knows_tables =
      HasCurrentDefaults(recipe) ||
      AnySettings(recipe, [](const proto::Settings& settings) {
        return settings.precision() == proto::Settings::GROUPED;
      });
  for (size_t i = 0; i < found.layers.size(); ++i) {
    if (found.layers[i].is_table && !knows_tables) continue;
    if (found.layers[i].stores_weight() ||
        selections[i].precision() != proto::Settings::FLOAT ||
        (selections[i].overrides.has_precision() && !widest.reads[i].empty())) {
      listed.push_back(i);
    } else {
      unlisted.push_back(&found.layers[i]);
    }
  }
  absl::c_sort(listed, [&](size_t a, size_t b) {
    return found.layers[a].base().IsBefore(found.layers[b].base());
  });

  LayerReport report;
  report.recipe.set_version(HasCurrentDefaults(recipe) ? kRecipeVersion : 1);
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
    report.layers.push_back(ChoiceOf(found, found.layers[i], selections[i]));
    *report.recipe.add_layers() = RuleFor(report.layers.back(), selections[i]);
  }
  LinkChoices(model.graph(), owners, report.layers);
  AddOtherWeights(model, found, listed, report.layers);
  return report;
}

}  // namespace graft::quantizer
