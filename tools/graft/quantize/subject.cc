#include "graft/tools/graft/quantize/subject.h"

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model_file.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"
#include "graft/tools/graft/terminal.h"

namespace graft::cli {

std::vector<Option> Subject::Options(bool needs_calibration) {
  return {
      {"MODEL", &model_path_, "A float model: .pt2 or TorchScript"},
      {"--calibration", &calibration_path_,
       "Typical inputs: a tensor file, or a folder of them", "DATA",
       needs_calibration},
      {"--patterns", &patterns_path_,
       "A table of the operators that fuse, in place of the x86 one", "FILE"},
  };
}

absl::Status Subject::LoadPatterns() {
  if (patterns_path_.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(patterns_path_));
  absl::StatusOr<PatternTable> table = PatternTable::Parse(text);
  ABSL_RETURN_IF_ERROR(InContext(patterns_path_, table.status()));
  patterns_ = *std::move(table);
  return absl::OkStatus();
}

absl::Status Subject::Load() {
  ABSL_RETURN_IF_ERROR(LoadPatterns());
  ABSL_ASSIGN_OR_RETURN(model_, LoadModel(model_path_));
  PrepareOptions options = {.patterns = &patterns()};
  if (has_calibration()) {
    ABSL_ASSIGN_OR_RETURN(calibration_, Open(calibration_path_));
    ABSL_ASSIGN_OR_RETURN(options.example_inputs, calibration_->Read(0));
  }
  absl::StatusOr<Model> prepared = Prepare(*model_, options);
  ABSL_RETURN_IF_ERROR(InContext(model_path_, prepared.status()));
  prepared_ = *std::move(prepared);
  return absl::OkStatus();
}

absl::StatusOr<Dataset> Subject::Open(const std::string& path) const {
  return Dataset::Open(*model_, path);
}

absl::StatusOr<Statistics> Subject::Calibrate(const Dataset& data) const {
  ProgressBar bar;
  absl::StatusOr<Statistics> statistics = graft::Calibrate(
      prepared(), data, {.progress = [&](size_t done, size_t total) {
        bar.Update("calibrating", done, total);
      }});
  if (statistics.ok() ||
      absl::StartsWith(statistics.status().message(), calibration_path_)) {
    return statistics;
  }
  return InContext(calibration_path_, statistics.status());
}

}  // namespace graft::cli
