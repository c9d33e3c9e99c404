#include "graft/numeric_suite/report/diagnosis.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "absl/strings/str_format.h"

namespace graft {
namespace {

using Cause = LayerComparison::Cause;

struct Wording {
  absl::string_view name;
  absl::string_view cure;
};

// In the order of Cause.
constexpr auto kWordings = std::to_array<Wording>({
    {"", ""},
    {"not finite", "Keep the layer in float."},
    {"calibration",
     "The calibration data was probably preprocessed differently. Calibrate "
     "again, on data that is prepared as these inputs are."},
    {"clipping",
     "Calibrate on more data that is like these inputs, or with --observer "
     "min-max."},
    {"activations",
     "A few large values may set the scale for all the others. Give the layer "
     "finer scales, or keep it in float."},
    {"weights", "Give the layer more bits, or keep it in float."},
});

std::string RangeFinding(const std::string& layer,
                         const RoundedTensor& tensor) {
  const std::string ranges = absl::StrFormat(
      "it runs from %.3g to %.3g, and was calibrated for %.3g to %.3g",
      tensor.values.min, tensor.values.max, tensor.low, tensor.high);
  if (tensor.clipping_noise_share < 0.5) {
    return absl::StrFormat("The input of %s uses few of its integers: %s.",
                           layer, ranges);
  }
  return absl::StrFormat("%.3g%% of the %s of %s is clipped: %s.",
                         100 * tensor.clipped_share,
                         tensor.is_input ? "input" : "result", layer, ranges);
}

std::string Finding(const LayerComparison& layer, Cause cause) {
  const std::string& name = layer.layer.name;
  switch (cause) {
    case Cause::kCalibration:
      return RangeFinding(name, *layer.miscalibrated());
    case Cause::kClipping:
      return RangeFinding(
          name, *std::ranges::max_element(
                    layer.rounded, {}, &RoundedTensor::clipping_noise_share));
    case Cause::kNotFinite:
      return absl::StrFormat(
          "%s gives an infinity or a NaN where its float form does not.", name);
    default:
      return absl::StrFormat(
          "The worst layer, %s, has %.1f dB, mostly from rounding its %s.",
          name, layer.local->sqnr_db, CauseName(cause));
  }
}

}  // namespace

absl::string_view CauseName(Cause cause) {
  return kWordings[static_cast<size_t>(cause)].name;
}

std::optional<Diagnosis> Diagnosis::Of(const Comparison& comparison) {
  if (comparison.layers.empty()) return std::nullopt;
  const LayerComparison* layer = comparison.Miscalibrated();
  if (layer == nullptr) layer = comparison.WorstFirst().front();
  const Cause cause = layer->cause();
  if (cause == Cause::kNone) return std::nullopt;
  return Diagnosis{
      .cause = cause,
      .layer = layer->layer.name,
      .finding = Finding(*layer, cause),
      .cure = std::string(kWordings[static_cast<size_t>(cause)].cure)};
}

}  // namespace graft
