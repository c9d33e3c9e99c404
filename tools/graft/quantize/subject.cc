#include "graft/tools/graft/quantize/subject.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model_file.h"
#include "graft/tools/graft/common/pattern_table_file.h"

namespace graft::cli {

std::vector<Option> Subject::Options(bool needs_calibration) {
  return {
      Reads(Content::kModel,
            {"MODEL", &model_path_, "A float model: .pt2 or TorchScript"}),
      Reads(Content::kInputs,
            {"--calibration", &calibration_path_,
             "Typical inputs: a tensor file, or a folder of them", "DATA",
             needs_calibration}),
      Reads(Content::kPatternTable,
            {"--patterns", &patterns_path_,
             "A table of the operators that fuse, in place of the x86 one",
             "FILE"}),
  };
}

absl::StatusOr<QuantizeJob> Subject::Load() {
  ABSL_ASSIGN_OR_RETURN(patterns_, LoadPatternTable(patterns_path_));
  ABSL_ASSIGN_OR_RETURN(model_, LoadModel(model_path_));
  QuantizeJob job;
  if (patterns_) job.patterns = &*patterns_;
  if (has_calibration()) {
    ABSL_ASSIGN_OR_RETURN(Dataset data,
                          Dataset::Open(*model_, calibration_path_));
    job.calibration = {std::move(data), calibration_path_};
  }
  return job;
}

}  // namespace graft::cli
