#ifndef GRAFT_WORKFLOWS_QUANTIZE_SETTINGS_H_
#define GRAFT_WORKFLOWS_QUANTIZE_SETTINGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/quantizer/recipe.h"

namespace graft {

// The flags of `graft quantize` that shape a recipe. Empty or 0 is not given.
struct QuantizeSettings {
  bool dynamic = false;
  bool float16 = false;
  std::string weights = {};   // "int8" or "int4".
  std::string effort = {};    // "fast" or "best".
  std::string target = {};    // "avx2" or "vnni".
  std::string observer = {};  // "histogram", "min-max" or "percentile".
  int group_size = 0;
  std::optional<double> smoothing = {};
  std::vector<std::string> keep_float = {};
};

// `base` with `settings` on top. Fails with kInvalidArgument for an unknown
// word, a number out of its range, or settings that clash.
absl::StatusOr<Recipe> RecipeFor(const QuantizeSettings& settings,
                                 Recipe base = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_QUANTIZE_SETTINGS_H_
