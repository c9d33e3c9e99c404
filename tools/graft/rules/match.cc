// graft match: lists the occurrences of a pattern.

#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/matcher/matcher.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/normal_form.h"
#include "graft/tools/graft/command.h"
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

void Add(const Rule& rule, Json entry, Json& list) {
  if (!rule.name.empty()) entry["rule"] = rule.name;
  list.push_back(std::move(entry));
}

class MatchCommand final : public Command {
 public:
  Description Describe() override {
    Description description = {
        .name = "match",
        .summary = "List the places where a pattern occurs in a model",
        .example = "graft match resnet18.pt2 --pattern conv_bn.pt2 --explain",
        .options = {
            Reads(Content::kModel,
                  {"MODEL", &model_, "A .pt2 or TorchScript file"}),
            Reads(Content::kPattern, {"--pattern", &pattern_,
                                      "A .pt2 of a small module, or graph "
                                      "text, in a file or as it is",
                                      "P"}),
            Reads(Content::kRules,
                  {"--rules", &rules_,
                   "Or a file of rules, to seek the pattern of each", "FILE"}),
            {"--normalize", &normalize_, "Search the model's normal form"},
            {"--explain", &explain_, "Say why each near miss is not a match"},
            {"--overlapping", &overlapping_,
             "Also list matches that share a node with an earlier one"}}};
    flags_.AddTo(description.options);
    return description;
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Rule> rules, LoadPatterns());
    ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(model_));
    for (Method& method : model.methods()) {
      if (!normalize_ && rules.front().prepare == nullptr) break;
      ABSL_RETURN_IF_ERROR(InContext(model_, Normalize(method.graph).status()));
    }
    output.json["matches"] = Json::array();
    output.json["match_ms"] = 0.0;
    for (const Rule& rule : rules) {
      if (rule.name.empty()) return Seek(rule, model, output);
      absl::StrAppend(&output.text, "Rule ", Printable(rule.name), ":\n");
      ABSL_RETURN_IF_ERROR(
          InContext("rule " + rule.name, Seek(rule, model, output)));
    }
    return absl::OkStatus();
  }

 private:
  // A lone pattern comes as a rule without a name.
  absl::StatusOr<std::vector<Rule>> LoadPatterns() const {
    if (rules_.empty() == pattern_.empty()) {
      return UsageError("give either --pattern or --rules");
    }
    if (!rules_.empty()) return LoadRulesOfFlags(rules_, "", "", flags_);
    ABSL_ASSIGN_OR_RETURN(Pattern pattern,
                          LoadPattern(pattern_, flags_.pattern));
    return std::vector<Rule>{{.pattern = std::move(pattern)}};
  }

  absl::Status Seek(const Rule& rule, const Model& model, Output output) const {
    const MatchOptions options = {.remove_overlapping_matches = !overlapping_,
                                  .max_steps = flags_.max_steps};
    std::vector<std::vector<std::string>> rows = {{"match", "layers"}};
    std::chrono::duration<double, std::milli> elapsed{};
    for (const Method& method : model.methods()) {
      const auto start = std::chrono::steady_clock::now();
      const auto matches = FindMatches(rule.pattern, method.graph, options);
      elapsed += std::chrono::steady_clock::now() - start;
      ABSL_RETURN_IF_ERROR(InContext(model_, matches.status()));
      for (const Match& match : *matches) {
        Add(rule, ToJson(match, method.name), output.json["matches"]);
        rows.push_back(
            {absl::StrCat(rows.size()), absl::StrJoin(Layers(match), ", ")});
      }
    }
    const size_t count = rows.size() - 1;
    output.json["match_ms"] =
        output.json["match_ms"].get<double>() + elapsed.count();
    if (count > 0) output.text += FormatTable(rows);
    absl::StrAppendFormat(&output.text, "%s in %.2f ms.\n",
                          Counted(count, "match", "matches"), elapsed.count());
    if (count > 0 && !explain_) return absl::OkStatus();
    return Explain(rule, model, options, output);
  }

  absl::Status Explain(const Rule& rule, const Model& model,
                       const MatchOptions& options, Output output) const {
    std::vector<Miss> misses;
    for (const Method& method : model.methods()) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Miss> found,
                            ExplainMisses(rule.pattern, method.graph, options));
      misses.insert(misses.end(), found.begin(), found.end());
    }
    absl::c_stable_sort(misses, [](const Miss& a, const Miss& b) {
      return a.matched > b.matched;
    });
    if (!explain_ && !misses.empty()) misses.resize(1);
    if (!output.json.contains("misses")) output.json["misses"] = Json::array();
    if (!misses.empty()) {
      absl::StrAppend(&output.text,
                      explain_ ? "Misses, the nearest first:\n"
                               : "The nearest miss (--explain lists all):\n");
    }
    for (const Miss& miss : misses) {
      absl::StrAppend(&output.text, "  ", Printable(miss.reason), "\n");
      Add(rule,
          {{"layer", miss.node ? Json(miss.node->label()) : Json()},
           {"matched", miss.matched},
           {"reason", miss.reason}},
          output.json["misses"]);
    }
    return absl::OkStatus();
  }

  std::string model_;
  std::string pattern_;
  std::string rules_;
  bool normalize_ = false;
  bool explain_ = false;
  bool overlapping_ = false;
  SearchFlags flags_;
};

const bool kRegistered = RegisterCommand(std::make_unique<MatchCommand>());

}  // namespace
}  // namespace graft::cli
