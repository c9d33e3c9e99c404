// graft qat prepare, and graft qat convert.

#include "graft/workflows/qat/qat.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/model/model_file.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/pattern_table_file.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

constexpr char kFamilySummary[] =
    "Quantization-aware training: prepare, convert";

class QatCommand : public Command {
 protected:
  std::vector<Option> WithFiles(std::string model, std::vector<Option> more) {
    more.insert(
        more.begin(),
        {Reads(Content::kModel, {"MODEL", &model_path_, std::move(model)}),
         Writes(Content::kModel, {"-o,--output", &output_path_,
                                  "Where to save the model", "OUT", true}),
         Reads(Content::kPatternTable,
               {"--patterns", &patterns_path_,
                "A table of the operators that fuse, in place of the x86 one",
                "FILE"})});
    return more;
  }

  absl::StatusOr<Model> Load() {
    ABSL_ASSIGN_OR_RETURN(table_, LoadPatternTable(patterns_path_));
    return LoadModel(model_path_);
  }

  const PatternTable* patterns() const {
    return table_ ? &*table_ : &PatternTable::Default();
  }

  absl::Status About(const absl::Status& status) const {
    return InContext(model_path_, status);
  }

  // `quantized` is what to call the layers that are.
  static void Report(const QatModel& result, absl::string_view quantized,
                     Output output) {
    for (const std::string& warning : result.warnings) Warn(warning);
    output.json["quantized"] = result.quantized;
    output.json["kept_float"] = nlohmann::ordered_json::array();
    std::vector<std::vector<std::string>> rows = {{"In float", "Why"}};
    for (const auto& [name, reason] : result.kept_float) {
      output.json["kept_float"].push_back(name);
      rows.push_back({name, reason});
    }
    if (rows.size() > 1) absl::StrAppend(&output.text, FormatTable(rows), "\n");
    absl::StrAppend(&output.text, "Layers: ", result.quantized.size(), " ",
                    quantized, ", ", result.kept_float.size(), " in float\n");
  }

  absl::Status Save(const Model& model, Output output) const {
    ABSL_RETURN_IF_ERROR(SaveModel(model, output_path_));
    absl::StrAppend(&output.text, "Wrote ", Printable(output_path_), "\n");
    return absl::OkStatus();
  }

 private:
  std::string model_path_;
  std::string output_path_;
  std::string patterns_path_;
  std::optional<PatternTable> table_;
};

class PrepareCommand final : public QatCommand {
 public:
  Description Describe() override {
    return {
        "qat prepare",
        "Add fake quantization to a model, for training in PyTorch",
        "graft qat prepare model.pt2 -o prepared.pt2",
        WithFiles("A float .pt2",
                  {{.names = "--weights",
                    .target = &weights_,
                    .help = "What the weights are trained for (default: int8)",
                    .choices = {"int8", "int4"}},
                   {"--keep-float", &keep_float_,
                    "Leave this layer or module in float", "LAYER"}}),
        kFamilySummary};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const Model model, Load());
    const absl::StatusOr<QatModel> prepared =
        PrepareForTraining(model, {.weight_bits = weights_ == "int4" ? 4 : 8,
                                   .keep_float = keep_float_,
                                   .patterns = patterns()});
    ABSL_RETURN_IF_ERROR(About(prepared.status()));
    Report(*prepared, "with fake quantization", output);
    return Save(prepared->model, output);
  }

 private:
  std::string weights_;
  std::vector<std::string> keep_float_;
};

class ConvertCommand final : public QatCommand {
 public:
  Description Describe() override {
    return {
        "qat convert",
        "Convert a model that was trained with fake quantization to int8",
        "graft qat convert trained.pt2 -o int8.pt2",
        WithFiles(
            "A .pt2 that graft or torchao prepared, exported after training",
            {Reads(Content::kInputs,
                   {"--validation", &validation_path_,
                    "Inputs to compare the two models on; by default, the "
                    "model's own samples",
                    "DATA"}),
             {"--no-verify", &no_verify_,
              "Save the model however far it is from the trained one"}}),
        kFamilySummary};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const Model model, Load());
    ProgressBar bar;
    QatConvertJob job = {.patterns = patterns(), .progress = bar.AsProgress()};
    if (!validation_path_.empty()) {
      ABSL_ASSIGN_OR_RETURN(job.validation,
                            Dataset::Open(model, validation_path_));
    }
    const absl::StatusOr<QatConvertReport> report =
        ConvertTrainedAndCheck(model, job);
    bar.Wipe();
    ABSL_RETURN_IF_ERROR(About(report.status()));
    Report(report->converted, "in int8", output);
    ReportError(report->error, output);
    if (report->ok() || no_verify_)
      return Save(report->converted.model, output);
    return CheckMissed(
        "the int8 model is far from the trained one; --no-verify saves it as "
        "it is, for `graft compare`");
  }

 private:
  static void ReportError(const std::optional<OutputError>& error,
                          Output output) {
    output.json["output_sqnr_db"] = nullptr;
    if (!error) {
      output.text +=
          "Not compared with the trained model; --validation does.\n";
    } else if (!error->mismatch.empty()) {
      absl::StrAppend(&output.text, "Output SQNR: none: ", error->mismatch,
                      "\n");
    } else {
      output.json["output_sqnr_db"] = error->sqnr_db;
      absl::StrAppendFormat(&output.text,
                            "Output SQNR: %.1f dB against the trained model\n",
                            error->sqnr_db);
    }
  }

  std::string validation_path_;
  bool no_verify_ = false;
};

const bool kPrepareRegistered =
    RegisterCommand(std::make_unique<PrepareCommand>());
const bool kConvertRegistered =
    RegisterCommand(std::make_unique<ConvertCommand>());

}  // namespace
}  // namespace graft::cli
