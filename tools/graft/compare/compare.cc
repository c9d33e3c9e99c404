// graft compare: the Numeric Suite.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/model.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/costs.h"
#include "graft/numeric_suite/report/report.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string Decibels(const std::optional<ErrorMetrics>& error) {
  return error ? absl::StrFormat("%.1f", error->sqnr_db) : "-";
}

std::string LayerTable(const Comparison& comparison, bool with_costs) {
  Table rows = {{"layer", "operators", "type", "weight dB", "local dB",
                 "cumulative dB", "clipped"}};
  if (with_costs) rows[0].insert(rows[0].end(), {"ms", "kernel"});
  for (const LayerComparison* layer : comparison.WorstFirst()) {
    const RoundedTensor* clipped = layer->most_clipped();
    rows.push_back(
        {layer->layer.name, absl::StrJoin(layer->layer.operators, "+"),
         std::string(PrecisionName(layer->layer.precision)),
         Decibels(layer->weight()), Decibels(layer->local),
         Decibels(layer->cumulative),
         clipped == nullptr
             ? "-"
             : absl::StrFormat("%.2f%%", 100 * clipped->clipped_share)});
    if (!with_costs) continue;
    rows.back().push_back(layer->milliseconds
                              ? absl::StrFormat("%.3f", *layer->milliseconds)
                              : "-");
    rows.back().push_back(layer->kernel);
  }
  return FormatTable(rows);
}

std::string UnmatchedTable(const Comparison& comparison) {
  if (comparison.unmatched.empty()) return "";
  Table rows = {{"not paired", "operator", "why"}};
  for (const UnmatchedLayer& layer : comparison.unmatched) {
    rows.push_back({layer.name, layer.op, layer.reason});
  }
  return absl::StrCat("\n", FormatTable(rows));
}

std::string Summary(const Comparison& comparison, const ComparedFiles& files) {
  std::string text = absl::StrFormat(
      "\nOutput: %.1f dB over %d call%s", comparison.output.sqnr_db,
      comparison.calls, comparison.calls == 1 ? "" : "s");
  if (comparison.output.top1_agreement) {
    absl::StrAppendFormat(&text, "; the top class is the same in %.1f%%",
                          100 * *comparison.output.top1_agreement);
  }
  absl::StrAppend(&text, ".\n");
  if (const std::optional<FixCommand> fix =
          FixCommand::For(comparison, files)) {
    absl::StrAppend(&text, "To keep the worst in float:\n  ",
                    Printable(fix->ToString()), "\n");
  }
  return text;
}

class CompareCommand final : public Command {
 public:
  Description Describe() override {
    return {
        .name = "compare",
        .summary =
            "Show, layer by layer, where a model departs from the float one",
        .example =
            "graft compare model.pt2 int8.pt2 --inputs held_out/ --html "
            "report.html",
        .options = {
            {"FLOAT", &files_.reference, "The float model"},
            {"OTHER", &files_.other, "Its quantized or rewritten form"},
            {"--inputs", &inputs_,
             "A tensor file, or a folder of them; by default the model's own "
             "sample inputs",
             "DATA"},
            {"--html", &html_, "Also write the report as one page", "FILE"},
            {"--profile", &profile_,
             "Add each layer's latency and kernel, as --html does"},
            {"--calibration", &files_.calibration,
             "The data for the suggested command; by default the inputs",
             "DATA"},
        }};
  }

  absl::Status Run(Output output) override {
    // A page that cannot be written should fail before the long part.
    std::optional<AtomicFile> page;
    if (!html_.empty()) {
      ABSL_RETURN_IF_ERROR(CheckPageIsNoInput());
      ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(html_));
      page.emplace(std::move(file));
    }
    if (files_.calibration.empty()) {
      files_.calibration = inputs_.empty() ? "DATA" : inputs_;
    }
    ABSL_ASSIGN_OR_RETURN(const Comparison comparison, Measure());
    if (page) {
      ABSL_RETURN_IF_ERROR(page->Append(ComparisonToHtml(comparison, files_)));
      ABSL_RETURN_IF_ERROR(page->Commit());
    }
    output.text =
        absl::StrCat(LayerTable(comparison, profile_),
                     UnmatchedTable(comparison), Summary(comparison, files_));
    output.json = ComparisonToJson(comparison, files_);
    return absl::OkStatus();
  }

 private:
  absl::Status CheckPageIsNoInput() const {
    for (const std::string& input : {files_.reference, files_.other, inputs_}) {
      std::error_code missing;
      if (std::filesystem::equivalent(html_, input, missing)) {
        return UsageError(absl::StrCat("--html would overwrite ", input,
                                       "; name another file"));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Dataset> OpenInputs(const Model& model) const {
    if (!inputs_.empty()) return Dataset::Open(model, inputs_);
    if (model.sample_inputs()) {
      return Dataset::FromMemory({*model.sample_inputs()});
    }
    return UsageError(
        absl::StrCat(files_.reference, " has no sample inputs; pass --inputs"));
  }

  absl::StatusOr<Comparison> Measure() const {
    ABSL_ASSIGN_OR_RETURN(const Model reference, LoadModel(files_.reference));
    ABSL_ASSIGN_OR_RETURN(const Model other, LoadModel(files_.other));
    ABSL_ASSIGN_OR_RETURN(const Dataset inputs, OpenInputs(reference));
    ProgressBar bar;
    absl::StatusOr<Comparison> comparison = Compare(
        reference, other, inputs, {.progress = [&](size_t done, size_t total) {
          bar.Update("comparing", done, total);
        }});
    if (!comparison.ok()) {
      return InContext(
          absl::StrCat(files_.other, " against ", files_.reference),
          comparison.status());
    }
    if (profile_ || !html_.empty()) {
      ABSL_ASSIGN_OR_RETURN(const Values first, inputs.Read(0));
      if (const absl::Status timed = AddCosts(other, first, *comparison);
          !timed.ok()) {
        Warn(absl::StrCat("the report has no latencies: ", timed.message()));
      }
    }
    return comparison;
  }

  ComparedFiles files_;
  std::string inputs_;
  std::string html_;
  bool profile_ = false;
};

const bool kRegistered = RegisterCommand(std::make_unique<CompareCommand>());

}  // namespace
}  // namespace graft::cli
