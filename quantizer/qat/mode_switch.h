#ifndef GRAFT_QUANTIZER_QAT_MODE_SWITCH_H_
#define GRAFT_QUANTIZER_QAT_MODE_SWITCH_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/ir/status.h"
#include "graft/quantizer/qat/qat.h"

namespace graft::qat {

// Sets the mode of result.model, and keeps the warnings.
inline absl::Status SwitchMode(Mode mode, QatModel& result) {
  ABSL_ASSIGN_OR_RETURN(const ModeReport report,
                        SetMode(mode, result.model, {.ask = true}));
  for (const Refusal& warning : report.warnings) {
    result.warnings.push_back(
        absl::StrCat(warning.layer, ": ", warning.reason));
  }
  return absl::OkStatus();
}

}  // namespace graft::qat

#endif  // GRAFT_QUANTIZER_QAT_MODE_SWITCH_H_
