#include "graft/quantizer/recipe.h"

#include <cmath>
#include <string>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/mapped_file.h"
#include "graft/quant_patterns/text_proto.h"

namespace graft {
namespace {

using proto::Settings;

absl::Status CheckWeights(const Settings::Weights& weights) {
  if (!Settings::Rounding_IsValid(weights.rounding())) {
    return absl::InvalidArgumentError("there is no such rounding");
  }
  if (weights.has_bits() && weights.bits() != 4 && weights.bits() != 8) {
    return absl::InvalidArgumentError("bits must be 4 or 8");
  }
  if (weights.has_group_size() && weights.group_size() < 2) {
    return absl::InvalidArgumentError("a group's size must be 2 or more");
  }
  return absl::OkStatus();
}

absl::Status CheckSettings(const Settings& settings) {
  const Settings::Activations& activations = settings.activations();
  if (!Settings::Precision_IsValid(settings.precision()) ||
      !Settings::Observer_IsValid(activations.observer())) {
    return absl::InvalidArgumentError("there is no such precision or observer");
  }
  if (activations.has_percentile() &&
      !(activations.percentile() > 50 && activations.percentile() <= 100)) {
    return absl::InvalidArgumentError(
        "percentile must be above 50 and at most 100");
  }
  if (!(settings.smoothing() >= 0 && settings.smoothing() <= 1)) {
    return absl::InvalidArgumentError("smoothing must be from 0 to 1");
  }
  const Settings::Range& range = activations.range();
  if (activations.has_range() &&
      !(std::isfinite(range.min()) && std::isfinite(range.max()) &&
        range.min() < range.max())) {
    return absl::InvalidArgumentError(
        "a range must be finite, with its min below its max");
  }
  return CheckWeights(settings.weights());
}

absl::StatusOr<Recipe> Parse(absl::string_view text, bool may_be_empty) {
  Recipe recipe;
  absl::Status parsed = ParseTextProto(text, recipe);
  // A newer version explains a field that this one does not know.
  if (!parsed.ok() && recipe.version() <= kRecipeVersion) return parsed;
  ABSL_RETURN_IF_ERROR(CheckRecipe(recipe));
  if (!may_be_empty && recipe.ByteSizeLong() == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the recipe is empty; `version: ", kRecipeVersion,
                     "` alone gives the defaults"));
  }
  if (recipe.version() == 0) recipe.set_version(1);
  return recipe;
}

}  // namespace

absl::Status CheckRecipe(const Recipe& recipe) {
  if (recipe.version() > kRecipeVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("the recipe has version ", recipe.version(),
                     ", but this graft reads up to ", kRecipeVersion));
  }
  ABSL_RETURN_IF_ERROR(CheckSettings(recipe.defaults()));
  for (const Recipe::Rule& rule : recipe.layers()) {
    if (rule.select().empty()) {
      return absl::InvalidArgumentError("a layer's name cannot be empty");
    }
    ABSL_RETURN_IF_ERROR(
        InContext(rule.select(), CheckSettings(rule.settings())));
  }
  return absl::OkStatus();
}

absl::StatusOr<Recipe> ParseRecipe(absl::string_view text) {
  return Parse(text, /*may_be_empty=*/true);
}

std::string PrintRecipe(const Recipe& recipe) {
  Recipe versioned = recipe;
  if (recipe.version() == 0) versioned.set_version(kRecipeVersion);
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  std::ignore = printer.PrintToString(versioned, &text);  // A string has room.
  return absl::StrCat(
      "# proto-file: quantizer/recipe.proto\n"
      "# proto-message: graft.proto.Recipe\n\n",
      text);
}

absl::StatusOr<Recipe> LoadRecipe(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Recipe> recipe = Parse(text, /*may_be_empty=*/false);
  if (!recipe.ok()) return InContext(path, recipe.status());
  return recipe;
}

absl::Status SaveRecipe(const Recipe& recipe, const std::string& path) {
  return WriteFileAtomically(path, PrintRecipe(recipe));
}

void KeepFloat(absl::string_view selector, Recipe& recipe) {
  Recipe::Rule& rule = *recipe.add_layers();
  rule.set_select(selector);
  rule.mutable_settings()->set_precision(Settings::FLOAT);
}

bool NeedsStatistics(const Recipe& recipe) {
  const Precision usual = recipe.defaults().precision();
  return usual == Settings::STATIC_INT8 ||
         AnySettings(recipe, [&](const Settings& settings) {
           const Precision precision =
               settings.has_precision() ? settings.precision() : usual;
           return precision == Settings::STATIC_INT8 ||
                  settings.bias_correction() || settings.smoothing() > 0 ||
                  (precision == Settings::DYNAMIC_INT8 &&
                   (settings.activations().per_channel() ||
                    recipe.defaults().activations().per_channel()));
         });
}

bool NeedsData(const Recipe& recipe) {
  return AnySettings(recipe, [](const Settings& settings) {
    return settings.weights().rounding() != Settings::NEAREST;
  });
}

bool HasCurrentDefaults(const Recipe& recipe) { return recipe.version() != 1; }

bool AnySettings(const Recipe& recipe,
                 absl::FunctionRef<bool(const Settings&)> test) {
  return test(recipe.defaults()) ||
         absl::c_any_of(recipe.layers(), [&](const Recipe::Rule& rule) {
           return test(rule.settings());
         });
}

}  // namespace graft
