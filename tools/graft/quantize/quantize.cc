// graft quantize

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model_file.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/origin.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/search/holdout.h"
#include "graft/quantizer/search/search.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/quantize/check.h"
#include "graft/tools/graft/quantize/subject.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using proto::Settings;

const char* PrecisionName(Precision precision) {
  switch (precision) {
    case Settings::STATIC_INT8:
      return "static int8";
    case Settings::DYNAMIC_INT8:
      return "dynamic int8";
    case Settings::FLOAT16:
      return "float16";
    default:
      return "float";
  }
}

void ReportLayers(const QuantizedModel& result, Output output) {
  output.json["quantized"] = result.quantized();
  output.json["kept_float"] = result.kept_float();
  std::map<Precision, int> counts;
  std::vector<std::vector<std::string>> kept = {{"In float", "Why"}};
  for (const LayerChoice& layer : result.layers) {
    ++counts[layer.precision];
    if (!layer.is_quantized()) kept.push_back({layer.name, layer.reason});
    output.json["layers"].push_back(
        {{"name", layer.name},
         {"precision", PrecisionName(layer.precision)},
         {"fused", layer.fused},
         {"reason", layer.reason}});
  }
  if (kept.size() > 1) absl::StrAppend(&output.text, FormatTable(kept), "\n");
  std::vector<std::string> parts;
  for (const auto& [precision, count] : counts) {
    parts.push_back(absl::StrCat(count, " in ", PrecisionName(precision)));
  }
  absl::StrAppend(&output.text, "Layers: ", absl::StrJoin(parts, ", "), "\n");
}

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
         {"--dynamic", &dynamic_,
          "Find the ranges of linear and recurrent layers on each call"},
         {"--float16", &float16_, "Only store the weights in float16"},
         {"--keep-float", &keep_float_, "Leave this layer or module in float",
          "LAYER"},
         {"--min-sqnr", &min_sqnr_db_,
          "Keep layers in float until the output is this accurate", "DB"},
         {"--no-verify", &no_verify_,
          "Save the model however far its output is from the float one's"},
         Reads(Content::kInputs,
               {"--validation", &validation_path_,
                "Inputs to measure the output's error on", "DATA"}),
         {"--observer",
          &observer_,
          "How ranges are chosen (default: histogram)",
          "KIND",
          false,
          {"histogram", "min-max", "percentile"}},
         {"--smoothing", &smoothing_,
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
    return {"quantize", "Optimize a model, calibrate it and convert it to int8",
            "graft quantize model.pt2 --calibration inputs/ -o int8.pt2",
            options};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const Recipe recipe, BuildRecipe());
    ABSL_RETURN_IF_ERROR(CheckData(recipe));
    ABSL_RETURN_IF_ERROR(subject_.Load(output));
    ABSL_RETURN_IF_ERROR(CheckSettings(recipe));
    ABSL_RETURN_IF_ERROR(ChooseData(recipe));
    ABSL_ASSIGN_OR_RETURN(Statistics statistics, GatherStatistics());
    output.json["calibration_calls"] = statistics.calls();
    if (statistics.calls() > 0) {
      absl::StrAppend(&output.text, "Calibrated on ",
                      CountOfCalls(statistics.calls()), "\n");
    }
    ABSL_ASSIGN_OR_RETURN(
        Converter converter,
        Converter::Create(subject_.prepared(), std::move(statistics),
                          subject_.patterns()));
    ABSL_ASSIGN_OR_RETURN(const QuantizedModel result,
                          min_sqnr_db_
                              ? Search(converter, recipe, output)
                              : ConvertOnce(converter, recipe, output));
    return Save(result, output);
  }

 private:
  // The file's recipe, with the flags on top.
  absl::StatusOr<Recipe> BuildRecipe() const {
    if (dynamic_ && float16_) {
      return UsageError("choose one of --dynamic and --float16");
    }
    if (!recipe_path_.empty() && !recipe_of_path_.empty()) {
      return UsageError("choose one of --recipe and --recipe-of");
    }
    Recipe flags;
    Settings settings;
    if (dynamic_) settings.set_precision(Settings::DYNAMIC_INT8);
    if (float16_) settings.set_precision(Settings::FLOAT16);
    if (smoothing_) settings.set_smoothing(*smoothing_);
    if (!observer_.empty()) {
      settings.mutable_activations()->set_observer(
          observer_ == "histogram" ? Settings::HISTOGRAM
          : observer_ == "min-max" ? Settings::MIN_MAX
                                   : Settings::PERCENTILE);
    }
    *flags.mutable_defaults() = std::move(settings);
    for (const std::string& layer : keep_float_) KeepFloat(layer, flags);
    if (const absl::Status status = CheckRecipe(flags); !status.ok()) {
      return UsageError(status.message());
    }
    ABSL_ASSIGN_OR_RETURN(Recipe recipe, ReadRecipe());
    recipe.MergeFrom(flags);
    return recipe;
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

  absl::Status CheckSettings(const Recipe& recipe) const {
    const Model& model = subject_.prepared();
    absl::Status status = CheckSelectors(model, recipe, subject_.patterns());
    if (status.ok()) status = CheckDefaults(model, recipe, subject_.patterns());
    return InContext(
        recipe_path_.empty()
            ? subject_.path()
            : absl::StrCat(subject_.path(), " with ", recipe_path_),
        status);
  }

  absl::Status CheckData(const Recipe& recipe) const {
    if (min_sqnr_db_ && !std::isfinite(*min_sqnr_db_)) {
      return UsageError("--min-sqnr takes a finite number of decibels");
    }
    if (min_sqnr_db_ && no_verify_) {
      return UsageError("choose one of --min-sqnr and --no-verify");
    }
    if (subject_.has_calibration()) return absl::OkStatus();
    if (NeedsStatistics(recipe) && statistics_paths_.empty()) {
      return UsageError(
          "give typical inputs with --calibration; --dynamic alone needs none");
    }
    if (min_sqnr_db_ && validation_path_.empty()) {
      return UsageError("--min-sqnr needs --calibration or --validation");
    }
    return absl::OkStatus();
  }

  // Sets `calibration_` and `validation_`. A search may not be judged on the
  // data that gave the ranges.
  absl::Status ChooseData(const Recipe& recipe) {
    if (NeedsStatistics(recipe)) calibration_ = subject_.calibration();
    if (!validation_path_.empty()) {
      ABSL_ASSIGN_OR_RETURN(Dataset data, subject_.Open(validation_path_));
      validation_ = {std::move(data), "the validation data"};
    } else if (min_sqnr_db_ && calibration_) {
      ABSL_ASSIGN_OR_RETURN(Holdout split, HoldOut(*calibration_));
      calibration_ = std::move(split.calibration);
      validation_ = {std::move(split.validation),
                     "data held out of calibration"};
    } else if (subject_.has_calibration()) {
      validation_ = {*subject_.calibration(), "the calibration data"};
    } else if (const auto& sample = subject_.prepared().sample_inputs()) {
      validation_ = {Dataset::FromMemory({*sample}),
                     "the model's sample inputs"};
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Statistics> GatherStatistics() const {
    Statistics total;
    if (!statistics_paths_.empty()) {
      ABSL_ASSIGN_OR_RETURN(total, BlankStatistics(subject_.prepared()));
    }
    for (const std::string& path : statistics_paths_) {
      ABSL_ASSIGN_OR_RETURN(const Statistics shard, LoadStatistics(path));
      ABSL_RETURN_IF_ERROR(InContext(path, MergeStatistics(shard, total)));
    }
    if (calibration_) {
      ABSL_ASSIGN_OR_RETURN(const Statistics seen,
                            subject_.Calibrate(*calibration_));
      ABSL_RETURN_IF_ERROR(MergeStatistics(seen, total));
    }
    return total;
  }

  absl::StatusOr<QuantizedModel> ConvertOnce(Converter& converter,
                                             const Recipe& recipe,
                                             Output output) const {
    absl::StatusOr<QuantizedModel> result = converter.Convert(recipe);
    ABSL_RETURN_IF_ERROR(InContext(subject_.path(), result.status()));
    ReportLayers(*result, output);
    const absl::Status checked =
        CheckResult(subject_, *result, validation_, output);
    if (checked.ok() || (no_verify_ && ExitStatus(checked) == 3)) return result;
    return checked;
  }

  absl::StatusOr<QuantizedModel> Search(Converter& converter,
                                        const Recipe& recipe, Output output) {
    ProgressBar bar;
    absl::StatusOr<SearchResult> found = SearchRecipe(
        subject_.prepared(), converter, validation_->data,
        {.min_sqnr_db = *min_sqnr_db_,
         .recipe = recipe,
         .progress = [&](absl::string_view stage, size_t done, size_t total) {
           bar.Update(stage, done, total);
         }});
    ABSL_RETURN_IF_ERROR(InContext(subject_.path(), found.status()));
    ReportLayers(found->quantized, output);
    ReportError(found->error,
                found->aligned ? std::optional(found->sqnr_db) : std::nullopt,
                *validation_, output);
    output.json["search"] = {{"met", found->met},
                             {"initial_sqnr_db", found->initial_sqnr_db},
                             {"kept", found->kept},
                             {"work_share", found->work_share},
                             {"added_weight_bytes", found->added_weight_bytes},
                             {"trials", found->trials}};
    if (!found->met) return CheckMissed(found->ToString());
    for (const absl::string_view line :
         absl::StrSplit(found->ToString(), '\n', absl::SkipEmpty())) {
      absl::StrAppend(&output.text, Printable(line), "\n");
    }
    return std::move(found->quantized);
  }

  // Writes both files or neither.
  absl::Status Save(const QuantizedModel& result, Output output) const {
    const std::string text = PrintRecipe(result.recipe);
    const std::string recipe_path = saved_recipe_path_.empty() && min_sqnr_db_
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
  bool dynamic_ = false;
  bool float16_ = false;
  std::vector<std::string> keep_float_;
  std::optional<double> min_sqnr_db_;
  bool no_verify_ = false;
  std::string validation_path_;
  std::string observer_;
  std::optional<double> smoothing_;
  std::vector<std::string> statistics_paths_;
  std::string recipe_path_;
  std::string recipe_of_path_;
  std::string saved_recipe_path_;

  std::optional<Dataset> calibration_;
  std::optional<Validation> validation_;
};

const bool kRegistered = RegisterCommand(std::make_unique<QuantizeCommand>());

}  // namespace
}  // namespace graft::cli
