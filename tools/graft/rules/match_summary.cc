#include "graft/tools/graft/rules/match_summary.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using Json = nlohmann::ordered_json;

// A weight is known by its name in the state dict.
std::string Show(const Argument& argument) {
  const Value* value = argument.value();
  return value != nullptr && value->node()->kind() == NodeKind::kGetAttr
             ? value->node()->target()
             : argument.ToString();
}

std::vector<std::string> Layers(const Match& match) {
  std::vector<std::string> layers;
  for (const Node* node : match.nodes()) {
    if (node->kind() != NodeKind::kGetAttr) layers.push_back(node->label());
  }
  return layers;
}

Json ToJson(const Match& match, const std::string& method) {
  Json json = {{"method", method},
               {"layers", Layers(match)},
               {"inputs", Json::object()},
               {"outputs", Json::array()},
               {"named", Json::object()}};
  for (const Value* input : match.pattern().graph().inputs()) {
    json["inputs"][input->name()] = Show(match.BindingOf(*input));
  }
  for (Value* output : match.outputs()) json["outputs"].push_back(Show(output));
  for (const auto& [name, node] : match.named_nodes()) {
    json["named"][name] = node->label();
  }
  return json;
}

void Add(const std::string& rule, Json entry, Json& list) {
  if (!rule.empty()) entry["rule"] = rule;
  list.push_back(std::move(entry));
}

void ListMatches(const MatchReport::OfRule& found, Output output) {
  std::vector<std::vector<std::string>> rows = {{"match", "layers"}};
  for (const auto& [method, match] : found.matches) {
    Add(found.rule, ToJson(match, method), output.json["matches"]);
    rows.push_back(
        {absl::StrCat(rows.size()), absl::StrJoin(Layers(match), ", ")});
  }
  if (!found.matches.empty()) output.text += FormatTable(rows);
  absl::StrAppendFormat(&output.text, "%s in %.2f ms.\n",
                        Counted(found.matches.size(), "match", "matches"),
                        found.milliseconds);
}

void ListMisses(const MatchReport::OfRule& found, bool all, Output output) {
  if (!output.json.contains("misses")) output.json["misses"] = Json::array();
  if (found.misses.empty()) return;
  output.text += all ? "Misses, the nearest first:\n"
                     : "The nearest miss (--explain lists all):\n";
  for (const Miss& miss :
       absl::MakeConstSpan(found.misses).first(all ? found.misses.size() : 1)) {
    absl::StrAppend(&output.text, "  ", Printable(miss.reason), "\n");
    Add(found.rule,
        {{"layer", miss.node ? Json(miss.node->label()) : Json()},
         {"matched", miss.matched},
         {"reason", miss.reason}},
        output.json["misses"]);
  }
}

}  // namespace

void Summarize(const MatchReport& report, bool explain, Output output) {
  output.json["matches"] = Json::array();
  double milliseconds = 0;
  for (const MatchReport::OfRule& found : report.rules)
    milliseconds += found.milliseconds;
  output.json["match_ms"] = milliseconds;
  for (const MatchReport::OfRule& found : report.rules) {
    if (!found.rule.empty())
      absl::StrAppend(&output.text, "Rule ", Printable(found.rule), ":\n");
    ListMatches(found, output);
    if (explain || found.matches.empty()) ListMisses(found, explain, output);
  }
}

}  // namespace graft::cli
