#include "graft/tools/graft/quantize/summary.h"

#include <array>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "graft/numeric_suite/report/report.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using proto::Settings;
using Verdict = QuantizeReport::Verdict;

const char* PrecisionName(const LayerChoice& layer) {
  switch (layer.precision) {
    case Settings::GROUPED:
      return layer.weight_bits == 4 ? "grouped int4" : "grouped int8";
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
  // Float comes last.
  std::map<std::pair<bool, std::string>, int> counts;
  std::vector<std::vector<std::string>> kept = {{"In float", "Why"}};
  for (const LayerChoice& layer : result.layers) {
    ++counts[{!layer.is_quantized(), PrecisionName(layer)}];
    if (!layer.is_quantized()) kept.push_back({layer.name, layer.reason});
    output.json["layers"].push_back({{"name", layer.name},
                                     {"precision", PrecisionName(layer)},
                                     {"fused", layer.fused},
                                     {"reason", layer.reason}});
  }
  if (kept.size() > 1) absl::StrAppend(&output.text, FormatTable(kept), "\n");
  std::vector<std::string> parts;
  for (const auto& [precision, count] : counts) {
    parts.push_back(absl::StrCat(count, " in ", precision.second));
  }
  absl::StrAppend(&output.text, "Layers: ", absl::StrJoin(parts, ", "), "\n");
  const std::string rounding = absl::AsciiStrToLower(
      Settings::Rounding_Name(result.recipe.defaults().weights().rounding()));
  output.json["rounding"] = rounding;
  if (NeedsData(result.recipe)) {
    absl::StrAppend(&output.text, "Rounding of the weights: ", rounding, "\n");
  }
}

absl::string_view NameOf(QuantizeReport::Data data) {
  constexpr auto kNames = std::to_array<absl::string_view>(
      {"the validation data", "data held out of calibration",
       "the calibration data", "the model's sample inputs", ""});
  return kNames[static_cast<size_t>(data)];
}

void ReportError(const QuantizeReport& report, Output output) {
  const OutputError& error = *report.error;
  output.json["validation_calls"] = report.validation_calls;
  const std::string data =
      absl::StrCat(NameOf(report.measured_on), " (",
                   CountOfCalls(report.validation_calls), ")");
  if (error.mismatch.empty()) {
    output.json["output_sqnr_db"] = error.sqnr_db;
    absl::StrAppendFormat(&output.text, "Output SQNR: %.1f dB on %s",
                          error.sqnr_db, data);
  } else {
    output.json["output_note"] = error.mismatch;
    absl::StrAppend(&output.text, "Output SQNR: none on ", data, ": ",
                    error.mismatch);
  }
  if (error.top1_agreement) {
    output.json["top1_agreement"] = *error.top1_agreement;
  }
  if (error.metric) AddMetric(*error.metric, output.json);
  // `graft compare` shows several outputs one by one.
  if (error.figures.size() == 1) {
    const std::string figures = Describe(error.figures[0]);
    absl::StrAppend(&output.text, figures.empty() ? "" : "; ", figures);
  }
  output.text += "\n";
  if (!report.aligned) return;
  output.json["aligned_sqnr_db"] = *report.sqnr_db;
  absl::StrAppendFormat(
      &output.text,
      "Aligned SQNR: %.1f dB, with the float model's selections\n",
      *report.sqnr_db);
}

absl::Status ReportSearch(const QuantizeReport::Search& search, bool met,
                          Output output) {
  output.json["search"] = {{"met", met},
                           {"initial_sqnr_db", search.initial_sqnr_db},
                           {"kept", search.kept},
                           {"work_share", search.work_share},
                           {"added_weight_bytes", search.added_weight_bytes},
                           {"trials", search.trials},
                           {"widened", search.widened},
                           {"checks", search.checks}};
  if (!met) return CheckMissed(search.summary);
  for (const absl::string_view line :
       absl::StrSplit(search.summary, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&output.text, Printable(line), "\n");
  }
  return absl::OkStatus();
}

}  // namespace

std::string CountOfCalls(size_t calls) {
  return absl::StrCat(calls, calls == 1 ? " call" : " calls");
}

absl::Status Summarize(const QuantizeReport& report, Output output) {
  output.json["calibration_calls"] = report.calibration_calls;
  if (report.calibration_calls > 0) {
    absl::StrAppend(&output.text, "Calibrated on ",
                    CountOfCalls(report.calibration_calls), "\n");
  }
  ReportLayers(report.quantized, output);
  output.json["widened"] = report.widened;
  if (!report.widened.empty()) {
    absl::StrAppend(&output.text, "Widened, to keep the output accurate: ",
                    Printable(absl::StrJoin(report.widened, ", ")), "\n");
  }
  output.json["output_sqnr_db"] = nullptr;
  output.json["not_measured"] = report.not_measured;
  if (!report.not_measured.empty()) {
    absl::StrAppend(&output.text, "Not measured, since no call on ",
                    NameOf(report.measured_on), " reaches them: ",
                    Printable(absl::StrJoin(report.not_measured, ", ")), "\n");
  }
  if (report.error) ReportError(report, output);
  if (report.search) return ReportSearch(*report.search, report.ok(), output);
  if (report.verdict == Verdict::kRuined) {
    return CheckMissed(absl::StrFormat(
        "quantization ruins the model: %.1f dB on %s is below %g dB. "
        "--min-sqnr DB keeps the worst layers in float, and --no-verify saves "
        "the model as it is, for `graft compare`",
        *report.sqnr_db, NameOf(report.measured_on), report.least_sqnr_db));
  }
  if (report.verdict == Verdict::kSuspect) {
    return CheckMissed(absl::StrCat(
        "the output could not be measured, and the weights of ", report.suspect,
        " suggest an outlier that would ruin it; give inputs that reach that "
        "layer with --validation, or keep it in float"));
  }
  if (!report.sqnr_db)
    output.text +=
        "Only the weights were checked; --validation measures the output.\n";
  return absl::OkStatus();
}

}  // namespace graft::cli
