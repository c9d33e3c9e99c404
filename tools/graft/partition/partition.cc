// graft partition: cuts a model into regions that a back end supports.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model.h"
#include "graft/model/model_file.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/terminal.h"
#include "graft/workflows/partition/partition_model.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

// Takes PyTorch's other spellings too: "aten::relu", "torch.ops.aten.relu" and
// "relu".
std::vector<std::string> OperatorNames(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (absl::string_view name :
         absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      name = absl::StripPrefix(absl::StripAsciiWhitespace(name), "torch.ops.");
      std::string dotted = absl::StrReplaceAll(name, {{"::", "."}});
      names.push_back(absl::StrContains(dotted, '.') ? std::move(dotted)
                                                     : "aten." + dotted);
    }
  }
  return names;
}

// A misspelt name would else only show as smaller regions.
void WarnOfUnusedNames(std::vector<std::string> names, const Graph& graph) {
  const std::vector<Node*> nodes = graph.AllNodes();
  std::erase_if(names, [&](const std::string& name) {
    const Support supports = SupportOperators({name});
    return absl::c_any_of(nodes, [&](Node* node) { return supports(*node); });
  });
  if (names.empty()) return;
  Warn(absl::StrCat("the model does not call ", absl::StrJoin(names, ", ")));
}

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

void Report(const PartitionedModel& partitioned,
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

class PartitionCommand final : public Command {
 public:
  Description Describe() override {
    return {
        .name = "partition",
        .summary = "Cut a model into regions that a back end supports",
        .example =
            "graft partition model.pt2 --supported "
            "aten.conv2d,aten.relu -o regions/",
        .options = {
            Reads(Content::kModel, {"MODEL", &model_, "The model to cut"}),
            {"--supported", &supported_,
             "The operators that the back end runs; may be repeated",
             "OP,OP,..."},
            Reads(Content::kPatternTable,
                  {"--patterns", &patterns_,
                   "A table of the chains that it fuses: a file, or the name "
                   "of a built-in one",
                   "TABLE"}),
            Reads(Content::kInputs,
                  {"--inputs", &inputs_,
                   "One call, which gives each region its sample inputs; by "
                   "default the model's own",
                   "FILE"}),
            Writes(Content::kModel, {"-o,--output", &folder_,
                                     "Where the regions go", "FOLDER", true}),
        }};
  }

  absl::Status Run(Output output) override {
    const std::vector<std::string> names = OperatorNames(supported_);
    if (names.empty() && patterns_.empty()) {
      return UsageError("--supported or --patterns is required");
    }
    if (MayReplaceModel()) {
      return UsageError(absl::StrCat(
          model_, ": the regions would replace it; name another folder"));
    }
    std::optional<PatternTable> table;
    if (!patterns_.empty()) {
      ABSL_ASSIGN_OR_RETURN(table, LoadTable());
    }
    ABSL_ASSIGN_OR_RETURN(const Model model, LoadModel(model_));
    absl::StatusOr<PartitionedModel> partitioned =
        PartitionModel(model, {.supports = SupportOperators(names),
                               .table = table ? &*table : nullptr});
    ABSL_RETURN_IF_ERROR(InContext(model_, partitioned.status()));
    WarnOfUnusedNames(names, model.graph());
    ABSL_RETURN_IF_ERROR(AddSamples(model, *partitioned));
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> files,
                          SaveRegions(*partitioned, folder_));
    Report(*partitioned, files, output);
    return absl::OkStatus();
  }

 private:
  bool MayReplaceModel() const {
    std::error_code error;
    const std::filesystem::path path =
        std::filesystem::canonical(model_, error);
    return absl::StartsWith(path.filename().string(), "region_") &&
           std::filesystem::equivalent(path.parent_path(), folder_, error);
  }

  absl::StatusOr<PatternTable> LoadTable() const {
    if (absl::c_linear_search(PatternTable::Backends(), patterns_) &&
        !std::filesystem::is_regular_file(patterns_)) {
      return PatternTable::ForBackend(patterns_);
    }
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(patterns_));
    absl::StatusOr<PatternTable> table = PatternTable::Parse(text);
    ABSL_RETURN_IF_ERROR(InContext(patterns_, table.status()));
    return table;
  }

  // A model may call operators that have a kernel only on the device.
  absl::Status AddSamples(const Model& model,
                          PartitionedModel& partitioned) const {
    if (!inputs_.empty()) {
      ABSL_ASSIGN_OR_RETURN(const Values inputs, ReadInputs(model, inputs_));
      return InContext(model_, AddSampleInputs(inputs, partitioned));
    }
    const absl::Status added =
        model.sample_inputs()
            ? AddSampleInputs(*model.sample_inputs(), partitioned)
            : absl::NotFoundError("the model has none; pass --inputs");
    if (!added.ok() && !partitioned.regions.empty()) {
      Warn(
          absl::StrCat("the regions have no sample inputs: ", added.message()));
    }
    return absl::OkStatus();
  }

  std::string model_;
  std::vector<std::string> supported_;
  std::string patterns_;
  std::string inputs_;
  std::string folder_;
};

const bool kRegistered = RegisterCommand(std::make_unique<PartitionCommand>());

}  // namespace
}  // namespace graft::cli
