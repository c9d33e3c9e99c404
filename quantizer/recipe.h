#ifndef GRAFT_QUANTIZER_RECIPE_H_
#define GRAFT_QUANTIZER_RECIPE_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/quantizer/recipe.pb.h"  // IWYU pragma: export

namespace graft {

using Recipe = proto::Recipe;
using Precision = proto::Settings::Precision;

inline constexpr uint32_t kRecipeVersion = 2;

// Fails for a newer version, or a setting that is out of its range.
absl::Status CheckRecipe(const Recipe& recipe);

// Recipes are stored as textproto. Each keeps its version.
absl::StatusOr<Recipe> ParseRecipe(absl::string_view text);
std::string PrintRecipe(const Recipe& recipe);
// Fails for a file that says nothing, too.
absl::StatusOr<Recipe> LoadRecipe(const std::string& path);
absl::Status SaveRecipe(const Recipe& recipe, const std::string& path);

// Adds a rule that leaves what `selector` selects in float.
void KeepFloat(absl::string_view selector, Recipe& recipe);

// False if no part of `recipe` can depend on what Calibrate() records.
bool NeedsStatistics(const Recipe& recipe);

// True if some weight is rounded with the calibration inputs themselves.
bool NeedsData(const Recipe& recipe);

// False for version 1, whose recipes must go on giving what they gave.
bool HasCurrentDefaults(const Recipe& recipe);

// True if `test` holds of the defaults, or of what some rule sets.
bool AnySettings(const Recipe& recipe,
                 absl::FunctionRef<bool(const proto::Settings&)> test);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_RECIPE_H_
