#include "graft/quantizer/search/trials.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/status.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quant_patterns/layer_role.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quantizer/choices.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/recipe.h"
#include "graft/runtime/interpreter.h"

namespace graft::search {
namespace {

using proto::Settings;

// A layer's noise is measured on as many calls as this much work allows.
constexpr double kProbeMultiplications = 4e9;
constexpr double kMinProbeCalls = 2;
constexpr double kMaxProbeCalls = 16;
// However little work the options allow.
constexpr size_t kMinScores = 8;
constexpr size_t kMinNoises = 48;
// A language model's logits are large, and those of a few calls are enough.
constexpr size_t kMaxOutputBytes = size_t{1} << 29;
// Stands for an infinite noise, so that noises can be added and subtracted.
constexpr double kGreatestNoise = 1e30;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Counts how often each layer applies its weights: once for each pixel or row.
class PositionCounter final : public Watcher {
 public:
  explicit PositionCounter(const PatternTable& patterns)
      : patterns_(patterns) {}

  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override {
    const std::optional<WeightedLayer> layer = AsWeightedLayer(node, patterns_);
    if (!layer) return absl::OkStatus();
    const absl::Span<Value* const> values = node.operands();
    const auto weight = absl::c_find(values, layer->weight().value());
    int64_t weight_rank = 2;
    if (weight != values.end()) {
      const c10::IValue& given = operands[weight - values.begin()];
      if (given.isTensor()) weight_rank = given.toTensor().dim();
    }
    channel_axes_[&node] = layer->channel_axis(weight_rank);
    return absl::OkStatus();
  }

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    const auto axis = channel_axes_.find(&node);
    if (axis == channel_axes_.end() || !results[0].isTensor())
      return absl::OkStatus();
    const at::Tensor& result = results[0].toTensor();
    if (result.numel() == 0 || result.dim() < -axis->second)
      return absl::OkStatus();
    positions_[node.label()] += result.numel() / result.size(axis->second);
    return absl::OkStatus();
  }

  int64_t positions(const std::string& layer) { return positions_[layer]; }

 private:
  const PatternTable& patterns_;
  absl::flat_hash_map<const Node*, int64_t> channel_axes_;
  absl::flat_hash_map<std::string, int64_t> positions_;
};

double StandardError(absl::Span<const double> samples) {
  if (samples.size() < 2) return 0;
  const auto count = static_cast<double>(samples.size());
  double mean = 0;
  for (const double sample : samples) mean += sample / count;
  double squares = 0;
  for (const double sample : samples) squares += std::pow(sample - mean, 2);
  return std::sqrt(squares / (count - 1) / count);
}

size_t BytesOf(const Values& values) {
  size_t bytes = 0;
  for (const c10::IValue& value : Flatten(values)) {
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    bytes += value.toTensor().numel() * value.toTensor().element_size();
  }
  return bytes;
}

Candidate CandidateOf(const LayerChoice& choice, const SearchOptions& options) {
  Candidate layer = {.choice = choice};
  const bool starts_narrow =
      layer.is_grouped()
          ? choice.weight_bits == 4
          : options.may_group && choice.can_group && choice.weight_bits == 8;
  if (starts_narrow || (layer.is_grouped() && options.may_narrow)) {
    layer.narrowest = Width::kNarrow;
    layer.start = starts_narrow ? std::optional(Width::kNarrow) : std::nullopt;
  }
  return layer;
}

Settings SettingsFor(Width width) {
  Settings settings;
  if (width == Width::kFloat) {
    settings.set_precision(Settings::FLOAT);
    return settings;
  }
  settings.set_precision(Settings::GROUPED);
  settings.mutable_weights()->set_bits(width == Width::kNarrow ? 4 : 8);
  // Eight bits gain little from data, and each choice would take a pass over
  // it.
  if (width == Width::kInt8) {
    settings.mutable_weights()->set_rounding(Settings::NEAREST);
  }
  return settings;
}

}  // namespace

int Candidate::Bits(Width width) const {
  if (width == start) return choice.weight_bits;
  if (width == Width::kFloat) return 32;
  return width == Width::kNarrow ? 4 : 8;
}

absl::Status Trials::Start() {
  ABSL_ASSIGN_OR_RETURN(const Model copy, prepared_.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  PositionCounter counter(converter_.patterns());
  size_t bytes = 0;
  for (size_t i = 0; i < validation_.size(); ++i) {
    if (options_.check && bytes > kMaxOutputBytes) break;
    ABSL_ASSIGN_OR_RETURN(Values inputs, validation_.Read(i));
    random_.emplace_back();
    ABSL_ASSIGN_OR_RETURN(
        const Values outputs,
        interpreter.Run(std::move(inputs), i == 0 ? &counter : nullptr));
    expected_.push_back(DeepCopy(outputs));
    bytes += BytesOf(outputs);
  }
  if (budget_.metric.kind == Metric::Kind::kCustom) {
    ABSL_ASSIGN_OR_RETURN(custom_score_,
                          CustomScore(budget_.metric, prepared_, validation_));
  }

  // This only lists the layers, so the quickest rounding will do.
  Recipe listing = options_.recipe;
  if (listing.defaults().weights().has_rounding()) {
    listing.mutable_defaults()->mutable_weights()->set_rounding(
        Settings::NEAREST);
  }
  ABSL_ASSIGN_OR_RETURN(const QuantizedModel initial,
                        converter_.Convert(listing));
  absl::flat_hash_map<std::string, size_t> indices;
  for (const LayerChoice& choice : initial.layers) {
    if (!choice.is_quantized() || !choice.tied_to.empty()) continue;
    indices[choice.name] = candidates_.size();
    Candidate& layer = candidates_.emplace_back(CandidateOf(choice, options_));
    layer.multiplications = static_cast<double>(choice.weight_elements) *
                            static_cast<double>(counter.positions(choice.name));
    multiplications_ += layer.multiplications;
  }
  for (size_t i = 0; i < candidates_.size(); ++i) {
    for (const std::string& name : candidates_[i].choice.reads) {
      const auto source = indices.find(name);
      if (source == indices.end()) continue;
      candidates_[i].sources.push_back(source->second);
      candidates_[source->second].readers.push_back(i);
    }
  }
  return absl::OkStatus();
}

size_t Trials::probe_calls() const {
  const double calls =
      std::clamp(kProbeMultiplications / std::max(multiplications_, 1.0),
                 kMinProbeCalls, kMaxProbeCalls);
  return std::min(static_cast<size_t>(calls), expected_.size());
}

size_t Trials::Affordable(size_t calls, size_t least) const {
  const double work = multiplications_ * static_cast<double>(calls);
  return std::max(
      least, static_cast<size_t>(std::clamp(
                 options_.multiplications / std::max(work, 1.0), 0.0, 1e9)));
}

size_t Trials::affordable_scores() const {
  return Affordable(expected_.size(), kMinScores);
}

size_t Trials::affordable_noises() const {
  return Affordable(probe_calls(), kMinNoises);
}

void Trials::Report(absl::string_view stage, size_t done, size_t total) const {
  if (options_.progress) options_.progress(stage, done, total);
}

absl::StatusOr<QuantizedModel> Trials::Convert(const Widths& widths) {
  Recipe recipe = options_.recipe;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (widths[i] == candidates_[i].start) continue;
    Recipe::Rule& rule = *recipe.add_layers();
    rule.set_select(candidates_[i].choice.name);
    rule.set_exact(true);
    *rule.mutable_settings() = SettingsFor(widths[i]);
    rule.set_note("to meet the accuracy budget");
  }
  return converter_.Convert(recipe);
}

absl::StatusOr<Score> Trials::Measure(const Widths& widths) {
  if (!scores_.contains(widths)) {
    ABSL_ASSIGN_OR_RETURN(Score score,
                          Try(widths, expected_.size(), /*scored=*/true));
    scores_.emplace(widths, std::move(score));
  }
  return scores_.at(widths);
}

absl::StatusOr<double> Trials::Noise(const Widths& widths) {
  if (!noises_.contains(widths)) {
    ABSL_ASSIGN_OR_RETURN(const Score score,
                          Try(widths, probe_calls(), /*scored=*/false));
    noises_.emplace(widths, score.noise);
  }
  return noises_.at(widths);
}

absl::StatusOr<Score> Trials::Check(const Model& variant, const Dataset& data) {
  Score score;
  const bool by_sqnr = budget_.metric.kind == Metric::Kind::kSqnr &&
                       budget_.metric.output.empty();
  // Outputs that differ in shape may still have an aligned SQNR.
  ABSL_ASSIGN_OR_RETURN(
      score.error,
      by_sqnr ? MeasureOutputError(prepared_, variant, data)
              : MeasureMetric(prepared_, variant, data, budget_.metric));
  ABSL_RETURN_IF_ERROR(Judge(variant, data, score));
  return score;
}

absl::StatusOr<Score> Trials::Try(const Widths& widths, size_t calls,
                                  bool scored) {
  const absl::StatusOr<QuantizedModel> variant = Convert(widths);
  // Nothing is left to quantize, which makes it the float model.
  if (absl::IsFailedPrecondition(variant.status())) {
    return Score{.margin = kInfinity};
  }
  ABSL_RETURN_IF_ERROR(variant.status());
  // A call may write the model's state.
  ABSL_ASSIGN_OR_RETURN(const Model fresh, variant->model.Clone());
  ABSL_ASSIGN_OR_RETURN(Score score, MeasureOutputs(fresh, calls));
  if (custom_score_ && scored) {
    ABSL_ASSIGN_OR_RETURN(
        const double own,
        CustomScore(budget_.metric, variant->model, validation_));
    AddCustomScore(*custom_score_, own, score.error);
  }
  const Dataset first(calls, [&](size_t i) { return validation_.Read(i); });
  ABSL_RETURN_IF_ERROR(Judge(variant->model, first, score));
  return score;
}

absl::Status Trials::Judge(const Model& variant, const Dataset& data,
                           Score& score) {
  const Metric& metric = budget_.metric;
  std::optional<MetricResult>& result = score.error.metric;
  score.sqnr_db = score.error.sqnr_db;
  aligns_ = aligns_ || quantizer::DependsOnChoices(prepared_, score.error,
                                                   converter_.patterns());
  if (aligns_) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<double> aligned,
                          quantizer::AlignedSqnrDb(prepared_, variant, data,
                                                   converter_.patterns()));
    score.sqnr_db = aligned.value_or(score.sqnr_db);
    score.standard_error = 0;
  }
  if (metric.kind == Metric::Kind::kSqnr && metric.output.empty()) {
    result = SqnrResult(score.sqnr_db);
  }
  score.noise = std::min(
      result && !aligns_ ? result->noise : SqnrResult(score.sqnr_db).noise,
      kGreatestNoise);
  score.margin = result ? budget_.Margin(result->reached) : -kInfinity;
  if (result && result->rows > 0) score.standard_error = result->standard_error;
  return absl::OkStatus();
}

absl::StatusOr<Score> Trials::MeasureOutputs(const Model& variant,
                                             size_t calls) const {
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(variant));
  OutputErrorAccumulator pooled(prepared_, budget_.metric);
  std::vector<double> by_call;
  for (size_t i = 0; i < calls; ++i) {
    ABSL_ASSIGN_OR_RETURN(Values inputs, validation_.Read(i));
    random_[i].Restore();
    ABSL_ASSIGN_OR_RETURN(const Values outputs,
                          interpreter.Run(std::move(inputs)));
    ABSL_RETURN_IF_ERROR(
        pooled.AddWhatMatches(expected_[i], outputs, validation_, i));
    if (budget_.metric.kind != Metric::Kind::kSqnr) continue;
    OutputErrorAccumulator alone;
    ABSL_RETURN_IF_ERROR(alone.AddWhatMatches(expected_[i], outputs));
    by_call.push_back(alone.error().sqnr_db);
  }
  return Score{.error = pooled.error(),
               .standard_error = StandardError(by_call)};
}

}  // namespace graft::search
