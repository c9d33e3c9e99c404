// graft compare: the Numeric Suite.

#include "graft/workflows/compare.h"

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/model.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/report/report.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/metric_flags.h"
#include "graft/tools/graft/common/pattern_table_file.h"
#include "graft/tools/graft/common/switched.h"
#include "graft/tools/graft/compare/tables.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

class CompareCommand final : public Command {
 public:
  Description Describe() override {
    Description description = {
        .name = "compare",
        .summary =
            "Show, layer by layer, where a model departs from the float one",
        .example =
            "graft compare model.pt2 int8.pt2 --inputs held_out/ --html "
            "report.html",
        .options = {
            Reads(Content::kModel,
                  {"FLOAT", &files_.reference, "The float model"}),
            Reads(Content::kModel, {.names = "OTHER",
                                    .target = &files_.other,
                                    .help = "Its quantized or rewritten form",
                                    .omissible = true}),
            Reads(Content::kResults, {"--logged", &logged_,
                                      "In place of OTHER: a tensor file for "
                                      "each call, keyed by layer name",
                                      "FOLDER"}),
            Reads(Content::kInputs, {"--inputs", &inputs_,
                                     "A tensor file, or a folder of them; by "
                                     "default the model's own "
                                     "sample inputs",
                                     "DATA"}),
            Writes(Content::kReport,
                   {"--html", &html_, "Also write the report as one page",
                    "FILE"}),
            {.names = "--precision",
             .target = &precision_,
             .help = "bf16 runs OTHER, or else FLOAT, with the tuned engine's "
                     "bfloat16 products",
             .choices = {"f32", "bf16"}},
            Reads(Content::kPatternTable, {"--patterns", &files_.patterns,
                                           "The table that OTHER was quantized "
                                           "with, in place of the x86 one",
                                           "FILE"}),
            {"--profile", &profile_,
             "Add each layer's latency and kernel, as --html does"},
            Reads(Content::kInputs, {"--calibration", &files_.calibration,
                                     "The data that OTHER was calibrated on, "
                                     "for the suggested command",
                                     "DATA"}),
            {"--all", &every_row_, "Print every row, and not only the worst"},
        }};
    metric_.AddOptions("Also measure the outputs by this", description.options);
    return description;
  }

  absl::Status Run(Output output) override {
    if (!logged_.empty()) {
      if (!files_.other.empty() || in_bfloat16() || profile_) {
        return UsageError(
            "--logged goes with neither OTHER, --precision bf16 nor --profile");
      }
      files_.other = logged_;
    } else if (files_.other.empty()) {
      if (!in_bfloat16())
        return UsageError(
            "OTHER is required without --logged or --precision bf16");
      files_.other = files_.reference;
    }
    // A page that cannot be written should fail before the long part.
    std::optional<AtomicFile> page;
    if (!html_.empty()) {
      ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(html_));
      page.emplace(std::move(file));
    }
    ABSL_ASSIGN_OR_RETURN(const CompareReport found, Measure());
    ReportSwitch(files_.reference, found.switched[0], output);
    ReportSwitch(files_.other, found.switched[1], output);
    for (const std::string& warning : found.warnings) Warn(warning);
    const Comparison& comparison = found.comparison;
    const absl::string_view unknown = UnknownOrigin(found.origin);
    files_.repeatable = unknown.empty() && !in_bfloat16();
    files_.op_libraries = op_libraries();
    if (page) {
      ABSL_RETURN_IF_ERROR(page->Append(ComparisonToHtml(comparison, files_)));
      ABSL_RETURN_IF_ERROR(page->Commit());
    }
    output.text =
        absl::StrCat(FormatComparison(comparison, {.every_row = every_row_,
                                                   .costs = profile_,
                                                   .notes = !logged_.empty()}),
                     Advice(comparison, unknown));
    nlohmann::ordered_json report = ComparisonToJson(comparison, files_);
    report.update(output.json);
    output.json = std::move(report);
    return absl::OkStatus();
  }

 private:
  // What keeps graft from making the other model again; empty if nothing does.
  absl::string_view UnknownOrigin(
      const std::optional<CompareReport::Origin>& origin) const {
    if (!origin) return "The model does not record how it was made.";
    if (origin->default_patterns != files_.patterns.empty()) {
      return "Add each with --keep-float to the command that made the model.";
    }
    if (origin->needs_calibration && files_.calibration.empty()) {
      return "With --calibration DATA, this prints the command that does so.";
    }
    return "";
  }

  std::string Advice(const Comparison& comparison,
                     absl::string_view unknown) const {
    if (const auto fix = FixCommand::For(comparison, files_)) {
      return absl::StrCat("To keep the worst in float:\n  ",
                          Printable(fix->ToString()), "\n");
    }
    const std::vector<std::string> layers = comparison.LayersToKeepFloat();
    if (layers.empty()) return "";
    return absl::StrCat(
        "Best kept in float: ", Printable(absl::StrJoin(layers, ", ")), "\n",
        unknown, "\n");
  }

  absl::StatusOr<CompareReport> Measure() const {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Metric> metric, metric_.Read());
    ABSL_ASSIGN_OR_RETURN(const std::optional<PatternTable> table,
                          LoadPatternTable(files_.patterns));
    ABSL_ASSIGN_OR_RETURN(const Model reference, LoadModel(files_.reference));
    std::optional<Model> other;
    if (logged_.empty()) {
      ABSL_ASSIGN_OR_RETURN(other, LoadModel(files_.other));
    }
    ProgressBar bar;
    CompareJob job = {.precision = in_bfloat16() ? EnginePrecision::kBfloat16
                                                 : EnginePrecision::kFloat32,
                      .timed = profile_ || !html_.empty(),
                      .patterns = table ? &*table : &PatternTable::Default(),
                      .progress = bar.AsProgress(),
                      .metric = metric};
    if (!inputs_.empty()) {
      ABSL_ASSIGN_OR_RETURN(job.inputs, Dataset::Open(reference, inputs_));
    } else if (!reference.sample_inputs()) {
      return UsageError(absl::StrCat(files_.reference,
                                     " has no sample inputs; pass --inputs"));
    }
    absl::StatusOr<CompareReport> report =
        other ? CompareLayers(reference, *other, job)
              : CompareWithLogFiles(reference, logged_, job);
    if (report.ok()) return report;
    return InContext(absl::StrCat(files_.other, " against ", files_.reference),
                     report.status());
  }

  bool in_bfloat16() const { return precision_ == "bf16"; }

  ComparedFiles files_;
  std::string inputs_;
  std::string logged_;
  std::string html_;
  std::string precision_;
  bool profile_ = false;
  bool every_row_ = false;
  MetricFlags metric_;
};

const bool kRegistered = RegisterCommand(std::make_unique<CompareCommand>());

}  // namespace
}  // namespace graft::cli
