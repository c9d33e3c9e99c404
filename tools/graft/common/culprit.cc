#include "graft/tools/graft/common/culprit.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {

std::string ReportCulprit(const std::optional<Culprit>& culprit,
                          Output output) {
  if (!culprit) return "";
  output.json["culprit"] = {{"rule", culprit->rule},
                            {"layer", culprit->layer},
                            {"number", culprit->number},
                            {"rewrites", culprit->rewrites},
                            {"error_before", culprit->error_before},
                            {"mismatch", culprit->with.mismatch}};
  absl::StrAppend(&output.text, "The fault is in ",
                  Printable(culprit->ToString()), ".\n");
  if (culprit->number > 0) {
    absl::StrAppendFormat(
        &output.text,
        "  Before it, the largest difference is %.3g.\n  With it, %s.\n",
        culprit->error_before, Printable(culprit->with.mismatch));
  }
  return absl::StrCat("; the fault is in ", culprit->ToString());
}

}  // namespace graft::cli
