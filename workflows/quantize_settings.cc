#include "graft/workflows/quantize_settings.h"

#include <algorithm>
#include <initializer_list>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

using proto::Settings;

absl::Status CheckWord(absl::string_view setting, absl::string_view word,
                       std::initializer_list<absl::string_view> choices) {
  if (word.empty() || std::ranges::count(choices, word) > 0)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(setting, " is one of ",
                                                 absl::StrJoin(choices, ", "),
                                                 ", and not '", word, "'"));
}

absl::Status CheckWords(const QuantizeSettings& given) {
  if (given.float16 && (given.dynamic || !given.weights.empty())) {
    return absl::InvalidArgumentError(absl::StrCat(
        "choose one of ", given.dynamic ? "--dynamic" : "--weights",
        " and --float16"));
  }
  if (given.group_size < 0) {
    return absl::InvalidArgumentError("the group size cannot be negative");
  }
  ABSL_RETURN_IF_ERROR(CheckWord("weights", given.weights, {"int8", "int4"}));
  ABSL_RETURN_IF_ERROR(CheckWord("effort", given.effort, {"fast", "best"}));
  ABSL_RETURN_IF_ERROR(CheckWord("target", given.target, {"avx2", "vnni"}));
  return CheckWord("observer", given.observer,
                   {"histogram", "min-max", "percentile"});
}

Settings DefaultsFor(const QuantizeSettings& given) {
  Settings settings;
  if (given.dynamic || !given.weights.empty())
    settings.set_precision(Settings::GROUPED);
  if (!given.weights.empty()) {
    settings.mutable_weights()->set_bits(given.weights == "int4" ? 4 : 8);
  }
  if (given.group_size > 0)
    settings.mutable_weights()->set_group_size(given.group_size);
  if (given.effort == "best")
    settings.mutable_weights()->set_rounding(Settings::LEARNED);
  if (given.target == "vnni")
    settings.mutable_weights()->set_reduce_range(false);
  if (given.float16) settings.set_precision(Settings::FLOAT16);
  if (given.smoothing) settings.set_smoothing(*given.smoothing);
  if (!given.observer.empty()) {
    settings.mutable_activations()->set_observer(
        given.observer == "histogram" ? Settings::HISTOGRAM
        : given.observer == "min-max" ? Settings::MIN_MAX
                                      : Settings::PERCENTILE);
  }
  return settings;
}

}  // namespace

absl::StatusOr<Recipe> RecipeFor(const QuantizeSettings& settings,
                                 Recipe base) {
  ABSL_RETURN_IF_ERROR(CheckWords(settings));
  Recipe top;
  *top.mutable_defaults() = DefaultsFor(settings);
  for (const std::string& layer : settings.keep_float) KeepFloat(layer, top);
  if (const absl::Status status = CheckRecipe(top); !status.ok()) {
    return absl::InvalidArgumentError(status.message());
  }
  // Under a recipe of version 1, `dynamic` keeps its meaning.
  if (settings.dynamic && settings.weights.empty() &&
      !HasCurrentDefaults(base)) {
    top.mutable_defaults()->set_precision(Settings::DYNAMIC_INT8);
  }
  base.MergeFrom(top);
  if (settings.effort == "fast" &&
      base.defaults().weights().rounding() == Settings::LEARNED) {
    base.mutable_defaults()->mutable_weights()->set_rounding(
        Settings::COMPENSATED);
  }
  if (settings.target == "avx2" && !base.defaults().weights().reduce_range()) {
    base.mutable_defaults()->mutable_weights()->clear_reduce_range();
  }
  return base;
}

}  // namespace graft
