#include "graft/quantizer/origin.h"

#include <optional>
#include <utility>

#include "absl/status/statusor.h"

namespace graft::quantizer {
namespace {

constexpr char kRecipeKey[] = "graft.recipe";
constexpr char kPatternsKey[] = "graft.patterns";

}  // namespace

void RecordOrigin(Origin origin, Node& layer) {
  for (Recipe::Rule& rule : *origin.recipe.mutable_layers()) rule.clear_note();
  layer.metadata()[kRecipeKey] = PrintRecipe(origin.recipe);
  if (!origin.default_patterns) layer.metadata()[kPatternsKey] = "custom";
}

std::optional<Origin> OriginOf(const Graph& graph) {
  for (const Node* node : graph.AllNodes()) {
    const auto text = node->metadata().find(kRecipeKey);
    if (text == node->metadata().end()) continue;
    absl::StatusOr<Recipe> recipe = ParseRecipe(text->second);
    if (!recipe.ok()) break;
    return Origin{.recipe = *std::move(recipe),
                  .default_patterns = !node->metadata().contains(kPatternsKey)};
  }
  return std::nullopt;
}

}  // namespace graft::quantizer
