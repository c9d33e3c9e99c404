#ifndef GRAFT_WORKFLOWS_QAT_QAT_H_
#define GRAFT_WORKFLOWS_QAT_QAT_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quantizer/qat/qat.h"  // IWYU pragma: export
#include "graft/workflows/progress.h"

namespace graft {

struct QatConvertJob {
  // By default, the model's sample inputs.
  std::optional<Dataset> validation = {};
  const PatternTable* patterns = &PatternTable::Default();
  Progress progress = {};
};

struct QatConvertReport {
  // False if the int8 model is ruined, by the measure of QuantizeAndCheck().
  // Outputs that are only integers, or that differ in shape, are not judged.
  bool ok() const;

  QatModel converted;
  // Against the trained model in eval mode; nothing if there were no inputs.
  std::optional<OutputError> error = {};
};

// What `graft qat convert` does between loading and saving.
absl::StatusOr<QatConvertReport> ConvertTrainedAndCheck(
    const Model& trained, const QatConvertJob& job = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_QAT_QAT_H_
