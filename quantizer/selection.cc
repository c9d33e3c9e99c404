#include "graft/quantizer/selection.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/ops/weighted_layer.h"
#include "graft/quantizer/gates.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

// A transformer's activations have a few channels that dwarf the rest, and
// would leave the rest only a few steps of a static scale.
constexpr double kTransformerSmoothing = 0.5;

bool IsTransformer(absl::Span<Node* const> nodes) {
  const auto calls = [&](Trait trait) {
    return absl::c_any_of(nodes,
                          [&](const Node* node) { return node->Has(trait); });
  };
  return calls(Trait::kAttention) ||
         (calls(Trait::kSoftmax) && calls(Trait::kLayerNorm));
}

// Attention that is spelled out, in a model whose norms may be too.
bool SpellsAttention(absl::Span<Node* const> nodes) {
  const auto is_softmax = [](const Node* node) {
    return node->Has(Trait::kSoftmax);
  };
  const auto multiplies_results = [](const Node* node) {
    const std::optional<WeightedLayer> layer = AsWeightedLayer(*node);
    return node->Has(Trait::kBatchedMatmul) ||
           (layer && layer->is(WeightedLayer::Kind::kMatrixProduct) &&
            layer->weight().value() != nullptr &&
            layer->weight().value()->node()->kind() != NodeKind::kGetAttr);
  };
  return absl::c_any_of(nodes, is_softmax) &&
         absl::c_any_of(nodes, multiplies_results);
}

bool TakesDefaultSmoothing(const Candidate& layer, const Settings& settings) {
  return layer.is_linear() && settings.precision() == Settings::STATIC_INT8 &&
         !settings.has_smoothing() && !settings.activations().has_range() &&
         !settings.activations().per_channel();
}

bool SelectsAny(absl::string_view selector,
                absl::Span<const std::string> layers) {
  return absl::c_any_of(layers, [&](const std::string& layer) {
    return SelectsLayer(selector, layer);
  });
}

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  absl::c_iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(
          row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// A rule may name a layer that is never quantized, but not one that is absent.
absl::Status CheckSelects(const Recipe::Rule& rule, const Candidates& found,
                          absl::Span<Node* const> nodes) {
  const auto is_selected = [&](const Candidate& layer) {
    return Selects(rule, layer);
  };
  const auto is_named = [&](const Node* node) {
    return SelectsAny(rule.select(), node->layers());
  };
  if (absl::c_any_of(found.layers, is_selected) ||
      (!rule.exact() && absl::c_any_of(nodes, is_named))) {
    return absl::OkStatus();
  }
  const auto nearest = absl::c_min_element(
      found.layers, [&](const Candidate& a, const Candidate& b) {
        return EditDistance(rule.select(), a.name) <
               EditDistance(rule.select(), b.name);
      });
  return absl::NotFoundError(absl::StrCat(
      "no layer is called \"", rule.select(), "\"",
      nearest == found.layers.end()
          ? ""
          : absl::StrCat("; the nearest name is \"", nearest->name, "\"")));
}

// Makes the precision one that `layer` can have.
void FitPrecision(const Candidate& layer, const Recipe& recipe,
                  Selection& selection) {
  const Precision asked = selection.precision();
  if (!layer.obstacle.empty()) {
    selection.KeepFloat(layer.obstacle);
  } else if (asked == Settings::FLOAT) {
    return;
  } else if (!layer.stores_weight()) {
    if (asked != Settings::STATIC_INT8) selection.KeepFloat(selection.reason);
  } else if ((layer.is_table || layer.is_half()) &&
             asked != Settings::GROUPED && !HasCurrentDefaults(recipe)) {
    selection.KeepFloat(
        absl::StrCat("a recipe of version 1 leaves ",
                     layer.is_table ? "tables" : "16-bit weights", " alone"));
  } else if (asked == Settings::FLOAT16) {
    if (layer.is_half()) selection.KeepFloat("its weight has 16 bits already");
  } else if (layer.is_table) {
    selection.settings.set_precision(Settings::GROUPED);
  } else if (layer.is(Role::Kind::kRecurrent)) {
    // Four bits would save nothing here, and lose much without groups.
    if (asked == Settings::GROUPED &&
        selection.settings.weights().bits() == 4) {
      Settings wide;
      wide.mutable_weights()->set_bits(8);
      selection.Choose(wide);
    }
    selection.settings.set_precision(Settings::DYNAMIC_INT8);
  } else if (asked == Settings::GROUPED && !layer.can_group()) {
    selection.KeepFloat("only linear layers and embeddings have groups");
  } else if (asked == Settings::DYNAMIC_INT8 && !layer.is_linear() &&
             !selection.overrides.has_precision()) {
    selection.KeepFloat("dynamic quantization leaves convolutions in float");
  }
}

Selection SelectFor(const Candidate& layer, const Recipe& recipe) {
  Selection selection = {.reason = "the recipe keeps it in float"};
  for (const Recipe::Rule& rule : recipe.layers()) {
    if (!Selects(rule, layer)) continue;
    selection.overrides.MergeFrom(rule.settings());
    if (rule.settings().has_precision()) {
      selection.reason = rule.note().empty() ? "as requested" : rule.note();
    }
    // A range replaces another whole, even where one of its ends is zero.
    if (rule.settings().activations().has_range()) {
      *selection.overrides.mutable_activations()->mutable_range() =
          rule.settings().activations().range();
    }
  }
  selection.settings = recipe.defaults();
  if (selection.overrides.activations().has_range()) {
    selection.settings.mutable_activations()->clear_range();
  }
  selection.settings.MergeFrom(selection.overrides);

  FitPrecision(layer, recipe, selection);
  return selection;
}

// A table that is also a layer's weight is stored once, so all its readers are
// grouped alike. The scores of a language model come straight from it, and
// need eight bits.
void TieToTable(const Candidates& found, absl::Span<const size_t> sharers,
                std::vector<Selection>& selections) {
  const auto layer = absl::c_find_if(
      sharers, [&](size_t i) { return !found.layers[i].is_table; });
  if (layer == sharers.end()) return;
  const Selection& leader = selections[*layer];
  Settings alike;
  for (const size_t i : sharers) {
    const Settings::Weights& asked = selections[i].overrides.weights();
    Settings::Weights& weights = *alike.mutable_weights();
    if (asked.has_bits()) {
      weights.set_bits(std::max(weights.bits(), asked.bits()));
    } else if (selections[i].settings.weights().bits() == 4 &&
               absl::c_none_of(sharers, [&](size_t other) {
                 return selections[other].overrides.weights().has_bits();
               })) {
      weights.set_bits(8);
    }
    if (asked.has_group_size()) weights.set_group_size(asked.group_size());
  }
  for (const size_t i : sharers) {
    Selection& selection = selections[i];
    if (found.layers[i].is_table && leader.precision() == Settings::FLOAT &&
        selection.precision() != Settings::FLOAT &&
        !selection.overrides.has_precision()) {
      selection.KeepFloat(
          absl::StrCat("it shares the weight of ", found.layers[*layer].name));
    }
    if (selection.precision() == Settings::GROUPED &&
        alike.weights().ByteSizeLong() > 0) {
      selection.Choose(alike);
    }
  }
}

}  // namespace

void Selection::KeepFloat(std::string why) {
  settings.set_precision(Settings::FLOAT);
  reason = std::move(why);
}

void Selection::Choose(const Settings& choice) {
  settings.MergeFrom(choice);
  overrides.MergeFrom(choice);
}

bool LeavesPrecisionOpen(const Settings& settings) {
  Settings::Activations activations = settings.activations();
  activations.clear_per_channel();
  const Settings::Weights& weights = settings.weights();
  return !settings.has_precision() && activations.ByteSizeLong() == 0 &&
         !settings.has_smoothing() && !settings.bias_correction() &&
         !weights.per_tensor() && !weights.affine() && !weights.reduce_range();
}

bool Selects(const Recipe::Rule& rule, const Candidate& layer) {
  return rule.exact() ? rule.select() == layer.name
                      : SelectsAny(rule.select(), layer.layers);
}

absl::StatusOr<std::vector<Selection>> Select(const Recipe& recipe,
                                              const Candidates& found,
                                              const Graph& graph) {
  const std::vector<Node*> nodes = graph.AllNodes();
  for (const Recipe::Rule& rule : recipe.layers()) {
    ABSL_RETURN_IF_ERROR(CheckSelects(rule, found, nodes));
  }
  const bool transformer = IsTransformer(nodes);
  const bool attends = transformer || SpellsAttention(nodes);
  const absl::flat_hash_set<const Node*> gates = GateNodes(nodes);
  std::vector<Selection> selections;
  for (const Candidate& layer : found.layers) {
    Selection& selection = selections.emplace_back(SelectFor(layer, recipe));
    // Which of a transformer's channels are large differs from token to token,
    // so no fixed scales serve it as well as those found for each block.
    if (HasCurrentDefaults(recipe) && layer.can_group() &&
        (attends || layer.tied_to_table ||
         selection.settings.weights().has_group_size()) &&
        LeavesPrecisionOpen(selection.settings)) {
      selection.settings.set_precision(Settings::GROUPED);
    }
    // A gate sees one number of each channel for each image. A range calibrated
    // on so few clips the next image's.
    if (gates.contains(&layer.base()) && layer.has_weight() &&
        selection.precision() == Settings::STATIC_INT8 &&
        !selection.overrides.has_precision() &&
        !selection.settings.activations().has_range()) {
      selection.settings.set_precision(Settings::DYNAMIC_INT8);
    }
    if (transformer && TakesDefaultSmoothing(layer, selection.settings)) {
      selection.settings.set_smoothing(kTransformerSmoothing);
      selection.overrides.set_smoothing(kTransformerSmoothing);
    }
  }
  for (size_t i = 0; i < found.layers.size(); ++i) {
    const Candidate& layer = found.layers[i];
    if (layer.tied_to_table && layer.sharers.front() == i) {
      TieToTable(found, layer.sharers, selections);
    }
  }
  return selections;
}

}  // namespace graft::quantizer
