// Where a quantized or rewritten model departs from the float one, layer by
// layer. docs/numeric_suite.md defines each figure.

#ifndef GRAFT_NUMERIC_SUITE_COMPARISON_H_
#define GRAFT_NUMERIC_SUITE_COMPARISON_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/distribution.h"   // IWYU pragma: export
#include "graft/numeric_suite/error_metrics.h"  // IWYU pragma: export
#include "graft/numeric_suite/layer.h"          // IWYU pragma: export
#include "graft/numeric_suite/output_error.h"   // IWYU pragma: export
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

// A tensor that is rounded to a fixed range on a layer's account.
struct RoundedTensor {
  bool is_input = true;  // If not, it is the layer's result.
  // The lowest and the highest value that its integers stand for.
  double low = 0;
  double high = 0;
  // Of the elements, those that lie more than half a step outside.
  double clipped_share = 0;
  Distribution values = {};  // Before rounding.
  // Of the noise of its rounding, the share that those elements make.
  double clipping_noise_share = 0;
  // No layer with a weight lies between the model's inputs and this tensor.
  bool from_inputs = false;
};

struct LayerComparison {
  struct Weight {
    std::string name;
    ErrorMetrics error;
  };
  // Where most of a layer's local error comes from.
  enum class Cause : uint8_t {
    kNone,  // It adds next to no error, or that was not measured.
    kNotFinite,
    // It reads the model's inputs, which lie far outside their calibrated
    // range, or fill a small part of it.
    kCalibration,
    kClipping,     // Values beyond the calibrated range.
    kActivations,  // The steps between the integers that stand for them.
    kWeights,
  };

  // That of its worst weight.
  std::optional<ErrorMetrics> weight() const;
  // The one with the highest clipped share; null if there is none.
  const RoundedTensor* most_clipped() const;
  // The one that makes the cause kCalibration; else null.
  const RoundedTensor* miscalibrated() const;
  Cause cause() const;

  Layer layer;
  std::vector<Weight> weights = {};
  // Against its float form on the same input: what this layer adds.
  std::optional<ErrorMetrics> local = {};
  // Against the float model: what has built up by here.
  std::optional<ErrorMetrics> cumulative = {};
  std::string note = {};  // Why one of the two is missing.
  // Its outputs in each model, over the same bins.
  Distribution reference_values = {};
  Distribution other_values = {};
  std::vector<RoundedTensor> rounded = {};

  // From AddCosts() in costs.h.
  std::optional<double> milliseconds = {};
  std::string kernel = {};
};

struct Comparison {
  // By rising local SQNR; those that have none come last.
  std::vector<const LayerComparison*> WorstFirst() const;
  // The first layer that shows the calibration data to have been unlike these
  // inputs; else null.
  const LayerComparison* Miscalibrated() const;
  // The few quantized layers that make half of the local noise, worst first.
  // None if the cure is to calibrate again.
  std::vector<std::string> LayersToKeepFloat() const;

  size_t calls = 0;
  OutputError output = {};
  std::vector<LayerComparison> layers = {};  // In the model's order.
  std::vector<UnmatchedLayer> unmatched = {};
};

struct CompareOptions {
  // Told after each call.
  std::function<void(size_t done, size_t total)> progress = {};
  // Which operators fuse into one layer, and which are related.
  const PatternTable* patterns = &PatternTable::Default();
  // Gives Comparison::output its `metric`. One that cannot be measured is an
  // error.
  std::optional<Metric> metric = {};
};

// Runs frozen copies of both models, in eval mode, on each of `inputs`. Memory
// does not grow with the number of calls. The models may be of either format.
// Fails if they are unrelated, or if the inputs do not fit one of them. Results
// that differ in shape are noted, and the rest is still compared.
//
//   ABSL_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model, "held_out"));
//   ABSL_ASSIGN_OR_RETURN(Comparison found, Compare(model, int8, data));
//   for (const std::string& layer : found.LayersToKeepFloat()) {
//     KeepFloat(layer, recipe);
//   }
absl::StatusOr<Comparison> Compare(const Model& reference, const Model& other,
                                   const Dataset& inputs,
                                   const CompareOptions& options = {});

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_COMPARISON_H_
