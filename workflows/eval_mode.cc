#include "graft/workflows/eval_mode.h"

#include "absl/strings/str_cat.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/ir/status.h"

namespace graft {

absl::StatusOr<Model> InEvalMode(const Model& model, Switched& switched,
                                 std::vector<std::string>& warnings) {
  ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const ModeReport report,
                        SetMode(Mode::kEval, copy, {.ask = true}));
  for (const auto& [rule, calls] : report.switched) switched[rule] += calls;
  for (const Refusal& warning : report.warnings)
    warnings.push_back(absl::StrCat(warning.layer, ": ", warning.reason));
  return copy;
}

}  // namespace graft
