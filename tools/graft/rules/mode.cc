// graft mode: the train/eval switch.

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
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
    return {.name = "mode",
            .summary = "Switch a model to train or eval mode",
            .example = "graft mode eval trained.pt2 -o model.pt2",
            .options = {{.names = "MODE",
                         .target = &mode_,
                         .help = "The mode to switch to",
                         .choices = {"train", "eval"}},
                        {"MODEL", &model_, "A .pt2 or TorchScript file"},
                        {"-o,--output", &output_, "Where to save the result",
                         "OUT", true}}};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(model_));
    const absl::StatusOr<ModeReport> report =
        SetMode(mode_ == "train" ? Mode::kTrain : Mode::kEval, model);
    ABSL_RETURN_IF_ERROR(InContext(model_, report.status()));
    ABSL_RETURN_IF_ERROR(SaveModel(model, output_));
    for (const Refusal& warning : report->warnings) {
      Warn(absl::StrCat(warning.layer, ": ", warning.reason));
    }
    output.json["mode"] = mode_;
    output.json["switched"] = report->switched;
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
};

const bool kRegistered = RegisterCommand(std::make_unique<ModeCommand>());

}  // namespace
}  // namespace graft::cli
