#ifndef GRAFT_WORKFLOWS_COMPARE_H_
#define GRAFT_WORKFLOWS_COMPARE_H_

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/runtime/tuned/options.h"
#include "graft/workflows/progress.h"

namespace graft {

struct CompareJob {
  // By default, the reference's own sample inputs.
  std::optional<Dataset> inputs = {};
  // With kBfloat16, the other model runs with the tuned engine's bfloat16
  // products.
  EnginePrecision precision = EnginePrecision::kFloat32;
  bool timed = false;  // Adds each layer's latency and kernel.
  // The table that the other model was quantized with.
  const PatternTable* patterns = &PatternTable::Default();
  Progress progress = {};
  // Gives the comparison's output its `metric`.
  std::optional<Metric> metric = {};
};

struct CompareReport {
  // How the other model was made.
  struct Origin {
    bool default_patterns = true;
    bool needs_calibration = false;
  };

  Comparison comparison = {};
  std::optional<Origin> origin =
      {};  // Nothing if the model does not record it.
  // To eval mode, in the reference and in the other model: calls, by rule.
  std::array<std::map<std::string, int>, 2> switched = {};
  std::vector<std::string> warnings = {};
};

// What `graft compare` does between loading and printing. Neither model
// changes.
absl::StatusOr<CompareReport> CompareLayers(const Model& reference,
                                            const Model& other,
                                            const CompareJob& job = {});

// The same against the tensor files at `logs`, one for each call. Only the
// job's inputs, progress and metric count.
absl::StatusOr<CompareReport> CompareWithLogFiles(const Model& reference,
                                                  const std::string& logs,
                                                  const CompareJob& job = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_COMPARE_H_
