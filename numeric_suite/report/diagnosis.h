// What went wrong in a comparison, and its cure, in words.

#ifndef GRAFT_NUMERIC_SUITE_REPORT_DIAGNOSIS_H_
#define GRAFT_NUMERIC_SUITE_REPORT_DIAGNOSIS_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "graft/numeric_suite/comparison.h"

namespace graft {

// "calibration", "clipping", "activations", "weights" or "not finite"; empty
// for none.
absl::string_view CauseName(LayerComparison::Cause cause);

struct Diagnosis {
  // Of the layer that shows a wrong calibration, or else of the worst one.
  // Nothing if the cause of its error is not known.
  static std::optional<Diagnosis> Of(const Comparison& comparison);

  LayerComparison::Cause cause = LayerComparison::Cause::kNone;
  std::string layer;
  std::string finding;  // A sentence, which names the layer.
  std::string cure;     // Another.
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_REPORT_DIAGNOSIS_H_
