#include "graft/numeric_suite/report/report.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/report/fill_page.h"
#include "graft/numeric_suite/report/fix_command.h"
#include "graft/numeric_suite/report/page.h"
#include "nlohmann/json.hpp"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

Json Number(std::optional<double> number) {
  return number && std::isfinite(*number) ? Json(*number) : Json();
}

Json TextOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

void AddError(absl::string_view prefix,
              const std::optional<ErrorMetrics>& error, Json& json) {
  const ErrorMetrics metrics = error.value_or(ErrorMetrics());
  const auto add = [&](absl::string_view name, Json value) {
    json[absl::StrCat(prefix, name)] = error ? std::move(value) : Json();
  };
  add("sqnr_db", metrics.sqnr_db);
  add("cosine", metrics.cosine);
  add("max_abs_error", Number(metrics.max_abs_error));
  add("non_finite_mismatches", metrics.non_finite_mismatches);
}

Json ToJson(const Distribution& values) {
  Json json;
  json["min"] = Number(values.min);
  json["max"] = Number(values.max);
  json["non_finite"] = values.non_finite;
  json["start"] = Number(values.start);
  json["bin_width"] = Number(values.bin_width);
  json["counts"] = values.counts;
  return json;
}

Json ToJson(const RoundedTensor& tensor) {
  Json json;
  json["tensor"] = tensor.is_input ? "input" : "result";
  json["low"] = Number(tensor.low);
  json["high"] = Number(tensor.high);
  json["clipped_share"] = tensor.clipped_share;
  json["values"] = ToJson(tensor.values);
  return json;
}

Json ToJson(const LayerComparison& layer, ptrdiff_t depth) {
  Json json;
  json["name"] = layer.layer.name;
  json["depth"] = depth;
  json["operators"] = layer.layer.operators;
  json["fused"] = layer.layer.fused;
  json["precision"] = std::string(PrecisionName(layer.layer.precision));
  AddError("weight_", layer.weight(), json);
  AddError("local_", layer.local, json);
  AddError("cumulative_", layer.cumulative, json);
  const RoundedTensor* clipped = layer.most_clipped();
  json["clipped_share"] =
      clipped == nullptr ? Json() : Json(clipped->clipped_share);
  json["cause"] = TextOrNull(std::string(CauseName(layer.cause())));
  json["milliseconds"] = Number(layer.milliseconds);
  json["kernel"] = TextOrNull(layer.kernel);
  json["note"] = TextOrNull(layer.note);
  json["weights"] = Json::array();
  for (const LayerComparison::Weight& weight : layer.weights) {
    Json& entry = json["weights"].emplace_back();
    entry["name"] = weight.name;
    AddError("", weight.error, entry);
  }
  json["float_values"] = ToJson(layer.reference_values);
  json["other_values"] = ToJson(layer.other_values);
  json["rounded"] = Json::array();
  for (const RoundedTensor& tensor : layer.rounded) {
    json["rounded"].push_back(ToJson(tensor));
  }
  return json;
}

Json OutputToJson(const OutputError& output, size_t index) {
  // In the order of OutputRole::Kind.
  constexpr auto kKinds = std::to_array<const char*>(
      {"other", "integers", "numbers", "embedding", "scores", "probabilities"});
  Json json;
  AddError("",
           absl::c_linear_search(output.mismatched, index)
               ? std::nullopt
               : std::optional(output.outputs[index]),
           json);
  if (index >= output.figures.size()) return json;
  const OutputFigures& figures = output.figures[index];
  json["name"] = figures.role.name;
  json["kind"] = kKinds[static_cast<size_t>(figures.role.kind)];
  json["top1_agreement"] = Number(figures.top1_agreement);
  json["kl_divergence"] = Number(figures.kl_divergence);
  json["mean_cosine"] = Number(figures.mean_cosine);
  return json;
}

Json ToJson(const std::optional<Diagnosis>& diagnosis) {
  if (!diagnosis) return {};
  return {{"cause", std::string(CauseName(diagnosis->cause))},
          {"layer", diagnosis->layer},
          {"finding", diagnosis->finding},
          {"cure", diagnosis->cure}};
}

}  // namespace

void AddMetric(const MetricResult& result, Json& json) {
  json["metric"] = std::string(Metric{result.kind}.name());
  json["reached"] = Number(result.reached);
  if (!result.reference_score) return;
  json["float_score"] = Number(result.reference_score);
  json["other_score"] = Number(result.other_score);
}

absl::string_view PrecisionName(Layer::Precision precision) {
  switch (precision) {
    case Layer::Precision::kFloat:
      return "float";
    case Layer::Precision::kFloat16:
      return "float16";
    case Layer::Precision::kInt8Weights:
      return "int8 weights";
    case Layer::Precision::kDynamicInt8:
      return "dynamic int8";
    case Layer::Precision::kBfloat16:
      return "bf16";
    case Layer::Precision::kGroupedInt8:
      return "grouped int8";
    case Layer::Precision::kGroupedInt4:
      return "grouped int4";
    case Layer::Precision::kInt8:
      break;
  }
  return "int8";
}

Json ComparisonToJson(const Comparison& comparison,
                      const ComparedFiles& files) {
  Json json;
  json["version"] = kComparisonJsonVersion;
  json["float"] = files.reference;
  json["other"] = files.other;
  json["calls"] = comparison.calls;
  const OutputError& output = comparison.output;
  json["output_sqnr_db"] =
      output.mismatch.empty() ? Json(output.sqnr_db) : Json();
  json["output_note"] = TextOrNull(output.mismatch);
  json["top1_agreement"] = Number(output.top1_agreement);
  json["outputs"] = Json::array();
  for (size_t i = 0; i < output.outputs.size(); ++i) {
    json["outputs"].push_back(OutputToJson(output, i));
  }
  if (output.metric) AddMetric(*output.metric, json);
  json["diagnosis"] = ToJson(Diagnosis::Of(comparison));
  json["layers"] = Json::array();
  for (const LayerComparison* layer : comparison.WorstFirst()) {
    json["layers"].push_back(ToJson(*layer, layer - comparison.layers.data()));
  }
  json["unmatched"] = Json::array();
  for (const UnmatchedLayer& layer : comparison.unmatched) {
    Json& entry = json["unmatched"].emplace_back();
    entry["name"] = layer.name;
    entry["operator"] = layer.op;
    entry["model"] =
        layer.side == UnmatchedLayer::Side::kReference ? "float" : "other";
    entry["reason"] = layer.reason;
  }
  const std::optional<FixCommand> fix = FixCommand::For(comparison, files);
  json["keep_float"] = comparison.LayersToKeepFloat();
  json["command"] = fix ? Json(fix->ToString()) : Json();
  return json;
}

std::string ComparisonToHtml(const Comparison& comparison,
                             const ComparedFiles& files) {
  Json json = ComparisonToJson(comparison, files);
  if (comparison.output.metric) {
    json["metric_text"] = Describe(*comparison.output.metric);
  }
  // The page puts the command together again as layers are ticked.
  if (const std::optional<FixCommand> fix =
          FixCommand::For(comparison, files)) {
    json["command_start"] = fix->start;
    json["command_end"] = fix->end;
    for (Json& layer : json["layers"]) {
      layer["flag"] =
          FixCommand::KeepFloatFlag(layer["name"].get<std::string>());
    }
  }
  return FillPage(kComparisonPage, kComparisonStyle, json, kComparisonScript);
}

}  // namespace graft
