#include "graft/tools/graft/eval_mode/eval_mode.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/ir/status.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {

absl::Status SwitchToEvalMode(absl::string_view path, Model& model,
                              Output output) {
  const absl::StatusOr<ModeReport> report =
      SetMode(Mode::kEval, model, {.ask = true});
  ABSL_RETURN_IF_ERROR(InContext(path, report.status()));
  nlohmann::ordered_json& switched = output.json["switched"];
  if (switched.is_null()) switched = nlohmann::ordered_json::object();
  for (const auto& [rule, calls] : report->switched) {
    switched[rule] = switched.value(rule, 0) + calls;
  }
  if (!report->switched.empty()) {
    absl::FPrintF(
        stderr, "%s: switched to eval mode (%s)\n", Printable(path),
        absl::StrJoin(report->switched, ", ", absl::PairFormatter(": ")));
  }
  for (const Refusal& warning : report->warnings) {
    Warn(absl::StrCat(warning.layer, ": ", warning.reason));
  }
  return absl::OkStatus();
}

}  // namespace graft::cli
