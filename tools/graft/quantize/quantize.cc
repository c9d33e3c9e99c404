// graft quantize

#include "graft/workflows/quantize.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model_file.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/origin.h"
#include "graft/quantizer/recipe.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/switched.h"
#include "graft/tools/graft/quantize/budget_flags.h"
#include "graft/tools/graft/quantize/progress_log.h"
#include "graft/tools/graft/quantize/subject.h"
#include "graft/tools/graft/quantize/summary.h"
#include "graft/tools/graft/terminal.h"
#include "graft/workflows/quantize_settings.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

// Where a search's recipe goes if no file is named for it: beside `model`, and
// never over other text.
std::string FreeRecipePath(const std::string& model, absl::string_view text) {
  for (int n = 1;; ++n) {
    std::string path = absl::StrCat(
        model, ".recipe", n == 1 ? "" : absl::StrCat(".", n), ".textproto");
    std::error_code error;
    if (!std::filesystem::exists(
            std::filesystem::symlink_status(path, error)) ||
        (std::filesystem::is_regular_file(path, error) &&
         ReadFile(path).value_or("") == text)) {
      return path;
    }
  }
}

// 0 for a pipe, say.
uintmax_t FileSize(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

class QuantizeCommand : public Command {
 public:
  Description Describe() override {
    std::vector<Option> options = subject_.Options(/*needs_calibration=*/false);
    options.insert(
        options.end(),
        {Writes(Content::kModel, {"-o,--output", &output_path_,
                                  "Where to save the model", "OUT", true}),
         {"--dynamic", &settings_.dynamic,
          "Find the ranges of linear and recurrent layers on each call"},
         {"--weights",
          &settings_.weights,
          "Store linear layers and embeddings with a scale for each group of "
          "weights",
          "TYPE",
          false,
          {"int8", "int4"}},
         {.names = "--group-size",
          .target = &settings_.group_size,
          .help = "How many weights share a scale (default: 32)",
          .value_name = "N",
          .minimum = 2},
         {"--effort",
          &settings_.effort,
          "best spends minutes on learning the rounding (default: fast)",
          "LEVEL",
          false,
          {"fast", "best"}},
         {"--target",
          &settings_.target,
          "The processors to suit; vnni allows all 8 bits in every weight "
          "(default: avx2)",
          "CPU",
          false,
          {"avx2", "vnni"}},
         {"--float16", &settings_.float16, "Only store the weights in float16"},
         {"--keep-float", &settings_.keep_float,
          "Leave this layer or module in float", "LAYER"},
         {"--no-verify", &no_verify_,
          "Save the model however far its output is from the float one's"},
         Reads(Content::kInputs,
               {"--validation", &validation_path_,
                "Inputs to measure the output's error on", "DATA"}),
         {"--observer",
          &settings_.observer,
          "How ranges are chosen (default: histogram)",
          "KIND",
          false,
          {"histogram", "min-max", "percentile"}},
         {"--smoothing", &settings_.smoothing,
          "Move this share of a linear layer's input spread into its weight",
          "ALPHA"},
         Reads(Content::kStatistics,
               {"--statistics", &statistics_paths_,
                "What `graft calibrate` saved; several are merged", "FILE"}),
         Reads(Content::kRecipe,
               {"--recipe", &recipe_path_, "Settings for each layer", "FILE"}),
         Reads(Content::kModel,
               {"--recipe-of", &recipe_of_path_,
                "Start from the settings that made this quantized model",
                "INT8"}),
         Writes(Content::kRecipe,
                {"--save-recipe", &saved_recipe_path_,
                 "Save what was chosen, to edit and replay", "FILE"})});
    budget_.AddOptions(options);
    return {"quantize",
            "Optimize a model, calibrate it and convert it to int8 or int4",
            "graft quantize model.pt2 --calibration inputs/ -o int8.pt2",
            options};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const Recipe recipe, BuildRecipe());
    ABSL_RETURN_IF_ERROR(CheckData(recipe));
    ABSL_ASSIGN_OR_RETURN(QuantizeJob job, LoadJob(recipe));
    ProgressBar bar;
    job.progress = WithLog(bar.AsProgress(), /*every_stage=*/NeedsData(recipe));
    const absl::StatusOr<QuantizeReport> report =
        QuantizeAndCheck(subject_.model(), job);
    bar.Wipe();
    ABSL_RETURN_IF_ERROR(InContext(subject_.path(), report.status()));
    ReportSwitch(subject_.path(), report->switched, output);
    for (const std::string& warning : report->warnings) Warn(warning);
    const absl::Status checked = Summarize(*report, output);
    return checked.ok() || no_verify_ ? Save(report->quantized, output)
                                      : checked;
  }

 private:
  // The file's recipe, with the flags on top.
  absl::StatusOr<Recipe> BuildRecipe() const {
    if (!recipe_path_.empty() && !recipe_of_path_.empty()) {
      return UsageError("choose one of --recipe and --recipe-of");
    }
    if (const auto alone = RecipeFor(settings_); !alone.ok()) {
      return UsageError(alone.status().message());
    }
    ABSL_ASSIGN_OR_RETURN(Recipe recipe, ReadRecipe());
    return RecipeFor(settings_, std::move(recipe));
  }

  absl::StatusOr<Recipe> ReadRecipe() const {
    if (!recipe_path_.empty()) return LoadRecipe(recipe_path_);
    if (recipe_of_path_.empty()) return Recipe();
    ABSL_ASSIGN_OR_RETURN(const Model model, LoadModel(recipe_of_path_));
    ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
    std::optional<quantizer::Origin> origin = quantizer::OriginOf(*graph);
    if (!origin) {
      return absl::InvalidArgumentError(absl::StrCat(
          recipe_of_path_, ": the model records no recipe; use --recipe"));
    }
    if (!origin->default_patterns && !subject_.has_patterns()) {
      return UsageError(absl::StrCat(
          recipe_of_path_, " was made with --patterns; give that table again"));
    }
    return std::move(origin->recipe);
  }

  absl::Status CheckData(const Recipe& recipe) const {
    ABSL_RETURN_IF_ERROR(budget_.Check(
        no_verify_, subject_.has_calibration() || !validation_path_.empty()));
    if (subject_.has_calibration()) return absl::OkStatus();
    if (NeedsStatistics(recipe) && statistics_paths_.empty()) {
      return UsageError(
          "give typical inputs with --calibration; --dynamic and --weights "
          "alone need none");
    }
    if (NeedsData(recipe)) {
      return UsageError(
          absl::StrCat(settings_.effort == "best" ? "--effort best"
                                                  : "the recipe's rounding",
                       " needs typical inputs; give them with --calibration"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<QuantizeJob> LoadJob(const Recipe& recipe) {
    ABSL_ASSIGN_OR_RETURN(QuantizeJob job, subject_.Load());
    job.recipe = {recipe, recipe_path_};
    ABSL_RETURN_IF_ERROR(budget_.AddTo(job));
    for (const std::string& path : statistics_paths_) {
      ABSL_ASSIGN_OR_RETURN(Statistics shard, LoadStatistics(path));
      job.statistics.push_back({std::move(shard), path});
    }
    if (!validation_path_.empty()) {
      ABSL_ASSIGN_OR_RETURN(job.validation,
                            Dataset::Open(subject_.model(), validation_path_));
    }
    return job;
  }

  // Writes both files or neither.
  absl::Status Save(const QuantizedModel& result, Output output) const {
    const std::string text = PrintRecipe(result.recipe);
    const std::string recipe_path =
        saved_recipe_path_.empty() && budget_.given()
            ? FreeRecipePath(output_path_, text)
            : saved_recipe_path_;
    std::optional<AtomicFile> recipe;
    if (!recipe_path.empty()) {
      ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(recipe_path));
      ABSL_RETURN_IF_ERROR(recipe.emplace(std::move(file)).Append(text));
    }
    const uintmax_t before = FileSize(subject_.path());
    ABSL_RETURN_IF_ERROR(SaveModel(result.model, output_path_));
    if (recipe) {
      ABSL_RETURN_IF_ERROR(recipe->Commit());
      output.json["recipe"] = recipe_path;
      absl::StrAppend(&output.text, "Wrote ", Printable(recipe_path), "\n");
    }
    const uintmax_t after = FileSize(output_path_);
    absl::StrAppend(&output.text, "Wrote ", Printable(output_path_));
    if (before > 0 && after > 0) {
      output.json["bytes"] = after;
      output.json["float_bytes"] = before;
      absl::StrAppendFormat(
          &output.text, " (%.2f times the float model's size)",
          static_cast<double>(after) / static_cast<double>(before));
    }
    output.text += "\n";
    return absl::OkStatus();
  }

  Subject subject_;
  std::string output_path_;
  QuantizeSettings settings_;
  BudgetFlags budget_;
  bool no_verify_ = false;
  std::string validation_path_;
  std::vector<std::string> statistics_paths_;
  std::string recipe_path_;
  std::string recipe_of_path_;
  std::string saved_recipe_path_;
};

const bool kRegistered = RegisterCommand(std::make_unique<QuantizeCommand>());

}  // namespace
}  // namespace graft::cli
