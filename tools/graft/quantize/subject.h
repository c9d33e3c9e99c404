// What `graft calibrate` and `graft quantize` both start from.

#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_SUBJECT_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_SUBJECT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/tools/graft/command.h"
#include "graft/workflows/quantize.h"

namespace graft::cli {

// A float model, with its pattern table and its calibration data. Like its
// command, it is never moved.
class Subject {
 public:
  // MODEL, --calibration and --patterns.
  std::vector<Option> Options(bool needs_calibration);

  // Returns a job with the table and the data, which holds while this lives.
  absl::StatusOr<QuantizeJob> Load();

  const Model& model() const { return *model_; }
  const std::string& path() const { return model_path_; }
  bool has_calibration() const { return !calibration_path_.empty(); }
  bool has_patterns() const { return !patterns_path_.empty(); }

 private:
  std::string model_path_;
  std::string calibration_path_;
  std::string patterns_path_;
  std::optional<Model> model_;
  std::optional<PatternTable> patterns_;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_SUBJECT_H_
