// graft partition: cuts a model into regions that a back end supports.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/model/model_file.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/page_flag.h"
#include "graft/tools/graft/partition/summary.h"
#include "graft/tools/graft/partition/support.h"
#include "graft/tools/graft/terminal.h"
#include "graft/workflows/partition/partition_model.h"
#include "graft/workflows/picture/pages.h"

namespace graft::cli {
namespace {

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
            page_.Describe("the regions"),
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
      ABSL_ASSIGN_OR_RETURN(table, LoadBackendTable(patterns_));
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
    Summarize(*partitioned, files, output);
    return page_.Save(
        [&] { return RegionsToHtml(model, *partitioned, model_); }, output);
  }

 private:
  bool MayReplaceModel() const {
    std::error_code error;
    const std::filesystem::path path =
        std::filesystem::canonical(model_, error);
    return absl::StartsWith(path.filename().string(), "region_") &&
           std::filesystem::equivalent(path.parent_path(), folder_, error);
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
  PageFlag page_;
};

const bool kRegistered = RegisterCommand(std::make_unique<PartitionCommand>());

}  // namespace
}  // namespace graft::cli
