#include "graft/tools/graft/partition/summary.h"

#include <cstddef>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/strings/str_cat.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

Json Signature(absl::Span<const Argument> arguments) {
  Json values = Json::array();
  for (const Argument& argument : arguments) {
    values.push_back({{"name", argument.value()->name()},
                      {"type", argument.value()->type().ToString()}});
  }
  return values;
}

std::string LeftOutTable(const PartitionedModel& partitioned) {
  Table rows = {{"left out", "calls", "why"}};
  absl::btree_map<std::string, std::pair<size_t, int>> by_reason;
  for (const auto& [node, op, reason] : partitioned.left_out) {
    const auto [entry, added] = by_reason.try_emplace(reason, rows.size(), 0);
    if (added) rows.push_back({node, "", reason});
    auto& [row, count] = entry->second;
    if (++count == 2) rows[row][0] += ", ...";
    rows[row][1] = absl::StrCat(count);
  }
  return rows.size() == 1 ? "" : absl::StrCat("\n", FormatTable(rows));
}

}  // namespace

void Summarize(const PartitionedModel& partitioned,
               const std::vector<std::string>& files, Output output) {
  Table rows = {{"file", "calls", "inputs", "outputs", "from", "to"}};
  output.json["regions"] = Json::array();
  for (size_t i = 0; i < files.size(); ++i) {
    const Region& region = partitioned.regions[i];
    const Graph& graph = region.model.graph();
    const std::vector<Value*> inputs = graph.inputs();
    output.json["regions"].push_back(
        {{"name", region.name},
         {"file", files[i]},
         {"nodes", region.nodes},
         {"inputs", Signature(*Argument::Values(inputs).list())},
         {"outputs", Signature(graph.outputs())}});
    rows.push_back({files[i], absl::StrCat(region.nodes.size()),
                    absl::StrCat(inputs.size()),
                    absl::StrCat(graph.outputs().size()), region.nodes.front(),
                    region.nodes.back()});
  }
  output.json["left_out"] = Json::array();
  for (const auto& [node, op, reason] : partitioned.left_out) {
    output.json["left_out"].push_back(
        {{"node", node}, {"operator", op}, {"reason", reason}});
  }
  output.text = absl::StrCat(
      files.empty() ? "No call is in a region.\n" : FormatTable(rows),
      LeftOutTable(partitioned));
}

}  // namespace graft::cli
