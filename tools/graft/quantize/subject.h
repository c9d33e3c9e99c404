// What `graft calibrate` and `graft quantize` both start from.

#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_SUBJECT_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_SUBJECT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quantizer/statistics.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// "1 call", "8 calls".
std::string CountOfCalls(size_t calls);

// A float model, prepared, with its pattern table and its calibration data.
// Like its command, it is never moved.
class Subject {
 public:
  // MODEL, --calibration and --patterns.
  std::vector<Option> Options(bool needs_calibration);

  // Puts the model in eval mode, and says so in `output`.
  absl::Status Load(Output output);
  // Loads what is at `path` as inputs of the model.
  absl::StatusOr<Dataset> Open(const std::string& path) const;
  // On `data`, which is all or part of calibration(), with a progress bar.
  absl::StatusOr<Statistics> Calibrate(const Dataset& data) const;

  const std::string& path() const { return model_path_; }
  bool has_calibration() const { return !calibration_path_.empty(); }
  const std::optional<Dataset>& calibration() const { return calibration_; }
  bool has_patterns() const { return !patterns_path_.empty(); }
  const Model& prepared() const { return *prepared_; }
  const PatternTable& patterns() const {
    return patterns_ ? *patterns_ : PatternTable::Default();
  }

 private:
  absl::Status LoadPatterns();

  std::string model_path_;
  std::string calibration_path_;
  std::string patterns_path_;
  std::optional<Model> model_;
  std::optional<Dataset> calibration_;
  std::optional<PatternTable> patterns_;
  std::optional<Model> prepared_;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_SUBJECT_H_
