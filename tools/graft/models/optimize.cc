// graft optimize and graft freeze, which differ in the switch to eval mode.

#include "graft/workflows/optimize.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/status.h"
#include "graft/model/model_file.h"
#include "graft/runtime/agreement.h"
#include "graft/tools/graft/common/culprit.h"
#include "graft/tools/graft/common/switched.h"
#include "graft/tools/graft/models/model_call.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const FrozenPass& pass : BuiltInFrozenPasses())
    names.emplace_back(pass.name);
  return names;
}

void ReportFolds(const FoldReport& report, bool explain, Output output) {
  output.json["rules"] = report.fired;
  std::vector<std::vector<std::string>> rows = {{"times", "rule"}};
  for (const auto& [rule, times] : report.fired)
    rows.push_back({absl::StrCat(times), rule});
  output.text += report.fired.empty() ? "no rule fired\n" : FormatTable(rows);

  nlohmann::ordered_json& declined = output.json["declined"] =
      nlohmann::ordered_json::array();
  rows = {{"declined", "at", "because"}};
  for (const auto& [rule, layer, reason] : report.refusals) {
    declined.push_back({{"rule", rule}, {"layer", layer}, {"reason", reason}});
    rows.push_back({rule, layer, reason});
  }
  if (report.refusals.empty()) return;
  output.text += explain ? absl::StrCat("\n", FormatTable(rows), "\n")
                         : absl::StrCat(report.refusals.size(),
                                        " declined; --explain says why\n");
}

void ReportDropped(const std::vector<std::string>& dropped, Output output) {
  output.json["dropped"] = dropped;
  if (dropped.empty()) return;
  absl::StrAppend(&output.text, "dropped ",
                  Printable(absl::StrJoin(dropped, ", ")), "\n");
}

class FreezeCommand : public Command {
 public:
  explicit FreezeCommand(bool to_eval_mode) : to_eval_mode_(to_eval_mode) {}

  Description Describe() override {
    std::vector<Option> options = call_.Describe(
        {Writes(Content::kModel, {"-o,--output", &output_path_,
                                  "Where to save the result", "FILE",
                                  /*required=*/true}),
         {"--preserve", &preserve_, "Keep this attribute, submodule or method",
          "NAME"},
         {"--explain", &explain_, "Say why each declined fold was declined"},
         {"--no-verify", &no_verify_,
          "Do not check the result against the original"},
         {"--exact", &exact_, "Leave out the folds that change rounding"},
         {"--skip", &skip_, "Leave this pass out", "PASS", false, PassNames()},
         {"--target",
          &target_,
          "Where the result will run; cpu by default",
          "",
          false,
          {"cpu", "cuda"}}});
    if (to_eval_mode_) {
      options.push_back(
          {"--drop", &drop_,
           "Leave out this method, or this attribute or submodule "
           "that no method reads",
           "NAME"});
      return {"optimize", "Switch to eval mode, freeze, fold, check and save",
              "graft optimize model.pt2 -o model.opt.pt2 --explain",
              std::move(options)};
    }
    options.push_back(
        {"--no-fold", &no_fold_, "Stop once the state is constant"});
    return {"freeze", "Make constants of what is never written, and fold them",
            "graft freeze model.pt -o frozen.pt --preserve encode",
            std::move(options)};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(Model model, call_.Load());
    OptimizeOptions options = Options();
    ABSL_ASSIGN_OR_RETURN(options.freeze.folds.example_inputs,
                          call_.FindInputs(model));
    ProgressBar bar;
    options.progress = bar.AsProgress();
    absl::StatusOr<OptimizeReport> report = OptimizeAndCheck(model, options);
    bar.Wipe();
    ABSL_RETURN_IF_ERROR(InContext(call_.path, report.status()));
    if (to_eval_mode_) ReportSwitch(call_.path, report->switched, output);
    for (const std::string& warning : report->warnings) Warn(warning);
    if (options.verify && !options.freeze.folds.example_inputs) {
      Warn("the result is unchecked; pass --inputs to check it");
    }
    for (const auto& [rule, calls] : report->switched)
      report->folds.fired[rule] += calls;
    ReportFolds(report->folds, explain_, output);
    ReportDropped(report->dropped, output);
    ABSL_RETURN_IF_ERROR(InContext(call_.path, ReportCheck(*report, output)));
    ABSL_RETURN_IF_ERROR(SaveModel(model, output_path_));
    absl::StrAppend(&output.text, "saved ", Printable(output_path_), "\n");
    return absl::OkStatus();
  }

 private:
  OptimizeOptions Options() const {
    FreezeOptions freeze = {
        .preserve = preserve_,
        .fold = !no_fold_,
        .folds = {.optimize_numerics = !exact_,
                  .target = target_ == "cuda" ? Target::kCuda : Target::kCpu},
        .drop = drop_};
    for (const std::string& name : skip_)
      freeze.folds.skip.push_back(*FrozenPassFromName(name));
    return {.freeze = std::move(freeze),
            .to_eval_mode = to_eval_mode_,
            .verify = !no_verify_};
  }

  absl::Status ReportCheck(const OptimizeReport& report, Output output) const {
    const std::optional<Agreement>& agreement = report.agreement;
    output.json["max_abs_error"] = nullptr;
    if (!agreement) {
      return absl::OkStatus();
    }
    output.json["max_abs_error"] = agreement->max_abs_error;
    absl::StrAppendFormat(&output.text,
                          "largest difference from the original: %.3g\n",
                          agreement->max_abs_error);
    if (agreement->ok()) return absl::OkStatus();
    return CheckMissed(absl::StrCat("nothing was saved, because ",
                                    agreement->mismatch,
                                    ReportCulprit(report.culprit, output),
                                    "; --skip leaves out a rule, and --exact "
                                    "the folds that change rounding"));
  }

  const bool to_eval_mode_;
  ModelCall call_;
  std::string output_path_;
  std::vector<std::string> preserve_;
  std::vector<std::string> drop_;
  std::vector<std::string> skip_;
  std::string target_ = "cpu";
  bool explain_ = false;
  bool no_verify_ = false;
  bool exact_ = false;
  bool no_fold_ = false;
};

const bool kOptimizeRegistered =
    RegisterCommand(std::make_unique<FreezeCommand>(true));
const bool kFreezeRegistered =
    RegisterCommand(std::make_unique<FreezeCommand>(false));

}  // namespace
}  // namespace graft::cli
