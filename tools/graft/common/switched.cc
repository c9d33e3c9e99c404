#include "graft/tools/graft/common/switched.h"

#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {

void ReportSwitch(absl::string_view path,
                  const std::map<std::string, int>& switched, Output output) {
  nlohmann::ordered_json& counts = output.json["switched"];
  if (counts.is_null()) counts = nlohmann::ordered_json::object();
  for (const auto& [rule, calls] : switched)
    counts[rule] = counts.value(rule, 0) + calls;
  if (switched.empty()) return;
  absl::FPrintF(stderr, "%s: switched to eval mode (%s)\n", Printable(path),
                absl::StrJoin(switched, ", ", absl::PairFormatter(": ")));
}

}  // namespace graft::cli
