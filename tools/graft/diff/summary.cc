#include "graft/tools/graft/diff/summary.h"

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {

void Summarize(const ModelDiff& diff, Output output) {
  output.json["calls_before"] = diff.calls_before;
  output.json["calls_after"] = diff.calls_after;
  output.json["changes"] = nlohmann::ordered_json::array();
  std::vector<std::vector<std::string>> rows = {{"layer", "was", "how"}};
  std::map<LayerChange::Kind, int> counts;
  for (const LayerChange& change : diff.changes) {
    const std::string kind(KindName(change.kind));
    output.json["changes"].push_back({{"kind", kind},
                                      {"layer", change.layers.front()},
                                      {"layers", change.layers},
                                      {"detail", change.detail}});
    rows.push_back({change.layers.front(), kind, change.detail});
    ++counts[change.kind];
  }
  std::vector<std::string> totals;
  for (const auto& [kind, count] : counts)
    totals.push_back(absl::StrCat(count, " ", KindName(kind)));
  absl::StrAppend(&output.text,
                  totals.empty() ? "No layer differs"
                                 : absl::StrCat(FormatTable(rows),
                                                absl::StrJoin(totals, ", ")),
                  ". Calls: ", diff.calls_before, " before, ", diff.calls_after,
                  " after.\n");
}

}  // namespace graft::cli
