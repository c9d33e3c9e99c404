// Reads the cause of a layer's error off its figures.

#include <algorithm>
#include <optional>

#include "absl/algorithm/container.h"
#include "graft/numeric_suite/comparison.h"

namespace graft {
namespace {

// Above this, the error is that of float32 arithmetic.
constexpr double kNegligibleDb = 80;
// A result this much worse than its weight has half of its noise from
// elsewhere.
constexpr double kHalfTheNoiseDb = 3;
// No observer clips so much of the data that it saw.
constexpr double kUnseenShare = 0.02;
// Values that fill less of their range have lost three of their eight bits.
constexpr double kIdleRange = 1.0 / 8;

bool IsMostlyClipped(const RoundedTensor& tensor) {
  return tensor.clipping_noise_share > 0.5;
}

bool LeavesRangeIdle(const RoundedTensor& tensor) {
  // A range takes in zero.
  const double span =
      std::max(tensor.values.max, 0.0) - std::min(tensor.values.min, 0.0);
  return span > 0 && span < kIdleRange * (tensor.high - tensor.low);
}

bool WeightsExplain(const LayerComparison& layer) {
  const std::optional<ErrorMetrics> weight = layer.weight();
  return weight && layer.local &&
         layer.local->sqnr_db > weight->sqnr_db - kHalfTheNoiseDb;
}

}  // namespace

const RoundedTensor* LayerComparison::miscalibrated() const {
  if (WeightsExplain(*this)) return nullptr;
  const auto found = absl::c_find_if(rounded, [](const RoundedTensor& tensor) {
    return tensor.from_inputs &&
           ((tensor.clipped_share > kUnseenShare && IsMostlyClipped(tensor)) ||
            LeavesRangeIdle(tensor));
  });
  return found == rounded.end() ? nullptr : &*found;
}

LayerComparison::Cause LayerComparison::cause() const {
  using enum Layer::Precision;
  if (!local || local->sqnr_db > kNegligibleDb) return Cause::kNone;
  if (local->non_finite_mismatches > 0) return Cause::kNotFinite;
  if (miscalibrated() != nullptr) return Cause::kCalibration;
  if (layer.precision == kFloat || layer.precision == kBfloat16) {
    return Cause::kNone;
  }
  const bool weights_dominate = layer.precision == kFloat16 ||
                                layer.precision == kInt8Weights ||
                                layer.precision == kGroupedInt4;
  if (weights_dominate || WeightsExplain(*this)) {
    return weights.empty() ? Cause::kNone : Cause::kWeights;
  }
  return absl::c_any_of(rounded, IsMostlyClipped) ? Cause::kClipping
                                                  : Cause::kActivations;
}

const LayerComparison* Comparison::Miscalibrated() const {
  const auto found = absl::c_find_if(layers, [](const LayerComparison& layer) {
    return layer.cause() == LayerComparison::Cause::kCalibration;
  });
  return found == layers.end() ? nullptr : &*found;
}

}  // namespace graft
