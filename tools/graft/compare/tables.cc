#include "graft/tools/graft/compare/tables.h"

#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/numeric_suite/report/report.h"
#include "graft/tools/graft/terminal.h"

namespace graft::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

// A table of more than twice this many rows is cut to this many.
constexpr size_t kShownRows = 10;

// `rows` has a heading. Empty if it has no more.
std::string Abridged(Table rows, const TableOptions& options) {
  const size_t count = rows.size() - 1;
  if (count == 0) return "";
  if (options.every_row || count <= 2 * kShownRows) {
    return FormatTable(rows) + "\n";
  }
  rows.resize(1 + kShownRows);
  return absl::StrCat(FormatTable(rows), "... and ", count - kShownRows,
                      " more, which --all shows\n\n");
}

std::string Decibels(const std::optional<ErrorMetrics>& error) {
  return error ? absl::StrFormat("%.1f", error->sqnr_db) : "-";
}

Table Layers(const Comparison& comparison, bool with_costs) {
  Table rows = {{"layer", "operators", "type", "weight dB", "local dB",
                 "cumulative dB", "clipped", "cause"}};
  if (with_costs) rows[0].insert(rows[0].end(), {"ms", "kernel"});
  for (const LayerComparison* layer : comparison.WorstFirst()) {
    const RoundedTensor* clipped = layer->most_clipped();
    const absl::string_view cause = CauseName(layer->cause());
    rows.push_back(
        {layer->layer.name, absl::StrJoin(layer->layer.operators, "+"),
         std::string(PrecisionName(layer->layer.precision)),
         Decibels(layer->weight()), Decibels(layer->local),
         Decibels(layer->cumulative),
         clipped == nullptr
             ? "-"
             : absl::StrFormat("%.2f%%", 100 * clipped->clipped_share),
         std::string(cause.empty() ? "-" : cause)});
    if (!with_costs) continue;
    rows.back().push_back(layer->milliseconds
                              ? absl::StrFormat("%.3f", *layer->milliseconds)
                              : "-");
    rows.back().push_back(layer->kernel);
  }
  return rows;
}

Table Unmatched(const Comparison& comparison) {
  Table rows = {{"not paired", "operator", "why"}};
  for (const UnmatchedLayer& layer : comparison.unmatched) {
    rows.push_back({layer.name, layer.op, layer.reason});
  }
  return rows;
}

Table Notes(const Comparison& comparison) {
  Table rows = {{"layer", "note"}};
  for (const LayerComparison* layer : comparison.WorstFirst()) {
    if (!layer->note.empty()) rows.push_back({layer->layer.name, layer->note});
  }
  return rows;
}

Table Outputs(const OutputError& error) {
  Table rows = {{"output", "dB", "figures"}};
  for (size_t i = 0; i < error.figures.size(); ++i) {
    const OutputFigures& figures = error.figures[i];
    if (figures.role.kind == OutputRole::Kind::kOther) continue;
    rows.push_back({figures.role.name,
                    absl::c_linear_search(error.mismatched, i)
                        ? "-"
                        : Decibels(error.outputs[i]),
                    Describe(figures)});
  }
  return rows;
}

std::string LayerSummary(const Comparison& comparison) {
  std::map<Layer::Precision, int> counts;
  std::vector<const LayerComparison*> rounded;
  for (const LayerComparison* layer : comparison.WorstFirst()) {
    ++counts[layer->layer.precision];
    if (layer->local && layer->layer.precision != Layer::Precision::kFloat) {
      rounded.push_back(layer);
    }
  }
  if (rounded.empty()) return "";
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [precision, count] : counts) {
    parts.push_back(absl::StrCat(count, " in ", PrecisionName(precision)));
  }
  return absl::StrCat("Layers: ", absl::StrJoin(parts, ", "),
                      "; the median rounded one has ",
                      Decibels(rounded[rounded.size() / 2]->local), " dB.\n");
}

// `figures` are those of the model's only output, or empty.
std::string OutputLine(const Comparison& comparison,
                       absl::string_view figures) {
  const OutputError& output = comparison.output;
  const std::string calls = absl::StrCat(
      comparison.calls, comparison.calls == 1 ? " call" : " calls");
  if (!output.mismatch.empty()) {
    return absl::StrCat("Output: no SQNR over ", calls, ": ", output.mismatch,
                        ".\n");
  }
  return absl::StrFormat("Output: %.1f dB over %s%s%s.\n", output.sqnr_db,
                         calls, figures.empty() ? "" : "; ", figures);
}

}  // namespace

std::string FormatComparison(const Comparison& comparison,
                             const TableOptions& options) {
  const Table outputs = Outputs(comparison.output);
  const bool has_one_output = outputs.size() == 2;
  std::string text = absl::StrCat(
      Abridged(Layers(comparison, options.costs), options),
      Abridged(Unmatched(comparison), options),
      options.notes ? Abridged(Notes(comparison), options) : "",
      has_one_output ? "" : Abridged(outputs, options),
      LayerSummary(comparison),
      OutputLine(comparison, has_one_output ? outputs[1].back() : ""));
  if (comparison.output.metric) {
    absl::StrAppend(&text, "Reached: ", Describe(*comparison.output.metric),
                    ".\n");
  }
  if (const std::optional<Diagnosis> diagnosis = Diagnosis::Of(comparison)) {
    absl::StrAppend(&text, Printable(diagnosis->finding), "\n", diagnosis->cure,
                    "\n");
  }
  return text;
}

}  // namespace graft::cli
