// graft mode: the train/eval switch.

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/ir/status.h"
#include "graft/model/model_file.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

class ModeCommand final : public Command {
 public:
  Description Describe() override {
    return {
        .name = "mode",
        .summary = "Switch a model to train or eval mode",
        .example = "graft mode eval trained.pt2 -o model.pt2",
        .options = {
            {.names = "MODE",
             .target = &mode_,
             .help = "The mode to switch to",
             .choices = {"train", "eval"}},
            Reads(Content::kModel,
                  {"MODEL", &model_, "A .pt2 or TorchScript file"}),
            Writes(Content::kModel, {"-o,--output", &output_,
                                     "Where to save the result", "OUT", true}),
            {"--keep", &keep_,
             "Leave this layer as it is: it does the same in both modes",
             "LAYER"}}};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(model_));
    const absl::StatusOr<ModeReport> report = SetMode(
        mode_ == "train" ? Mode::kTrain : Mode::kEval, model, {.keep = keep_});
    ABSL_RETURN_IF_ERROR(InContext(model_, report.status()));
    ABSL_RETURN_IF_ERROR(SaveModel(model, output_));
    for (const Refusal& warning : report->warnings) {
      Warn(absl::StrCat(warning.layer, ": ", warning.reason));
    }
    if (!report->assumed.empty()) {
      Warn(absl::StrCat(
          "switched ", absl::StrJoin(report->assumed, ", "),
          ", whose code may fix the mode; if it does, use --keep"));
    }
    output.json["mode"] = mode_;
    output.json["switched"] = report->switched;
    output.json["assumed"] = report->assumed;
    output.json["warnings"] = ToJson(report->warnings);
    output.text =
        absl::StrCat(CountsTable(report->switched),
                     report->switched.empty() ? "Nothing had to change for "
                                              : "Switched to ",
                     mode_, " mode.\n");
    return absl::OkStatus();
  }

 private:
  std::string mode_;
  std::string model_;
  std::string output_;
  std::vector<std::string> keep_;
};

const bool kRegistered = RegisterCommand(std::make_unique<ModeCommand>());

}  // namespace
}  // namespace graft::cli
