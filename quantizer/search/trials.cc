#include "graft/quantizer/search/trials.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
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

}  // namespace

absl::Status Trials::Start() {
  ABSL_ASSIGN_OR_RETURN(const QuantizedModel initial,
                        converter_.Convert(recipe_));
  ABSL_ASSIGN_OR_RETURN(const Model copy, prepared_.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  PositionCounter counter(converter_.patterns());
  for (size_t i = 0; i < validation_.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Values inputs, validation_.Read(i));
    random_.emplace_back();
    ABSL_ASSIGN_OR_RETURN(
        const Values outputs,
        interpreter.Run(std::move(inputs), i == 0 ? &counter : nullptr));
    expected_.push_back(DeepCopy(outputs));
  }

  absl::flat_hash_map<std::string, size_t> indices;
  for (const LayerChoice& choice : initial.layers) {
    if (!choice.is_quantized()) continue;
    indices[choice.name] = candidates_.size();
    candidates_.push_back(
        {.choice = choice,
         .multiplications =
             static_cast<double>(choice.weight_elements) *
             static_cast<double>(counter.positions(choice.name))});
    multiplications_ += candidates_.back().multiplications;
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

absl::StatusOr<QuantizedModel> Trials::Convert(const FloatSet& kept) {
  Recipe recipe = recipe_;
  for (size_t i = 0; i < kept.size(); ++i) {
    if (!kept[i]) continue;
    Recipe::Rule& rule = *recipe.add_layers();
    rule.set_select(candidates_[i].choice.name);
    rule.set_exact(true);
    rule.mutable_settings()->set_precision(proto::Settings::FLOAT);
    rule.set_note("to meet the accuracy budget");
  }
  return converter_.Convert(recipe);
}

absl::StatusOr<Score> Trials::Measure(const FloatSet& kept, size_t calls) {
  calls = std::min(calls, validation_.size());
  if (const auto known = scores_.find({kept, calls}); known != scores_.end()) {
    return known->second;
  }
  const absl::StatusOr<QuantizedModel> variant = Convert(kept);
  // Nothing is left to quantize, which makes it the float model.
  if (absl::IsFailedPrecondition(variant.status())) return Score();
  ABSL_RETURN_IF_ERROR(variant.status());
  // A call may write the model's state.
  ABSL_ASSIGN_OR_RETURN(const Model fresh, variant->model.Clone());
  ABSL_ASSIGN_OR_RETURN(Score score, MeasureOutputs(fresh, calls));
  aligns_ = aligns_ || quantizer::DependsOnChoices(prepared_, score.error,
                                                   converter_.patterns());
  if (aligns_) {
    const Dataset first(calls, [&](size_t i) { return validation_.Read(i); });
    ABSL_ASSIGN_OR_RETURN(
        const std::optional<double> aligned,
        quantizer::AlignedSqnrDb(prepared_, variant->model, first,
                                 converter_.patterns()));
    score.sqnr_db = aligned.value_or(score.error.sqnr_db);
    score.standard_error = 0;
  }
  return scores_[{kept, calls}] = score;
}

absl::StatusOr<Score> Trials::MeasureOutputs(const Model& variant,
                                             size_t calls) const {
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(variant));
  OutputErrorAccumulator pooled;
  std::vector<double> by_call;
  for (size_t i = 0; i < calls; ++i) {
    ABSL_ASSIGN_OR_RETURN(Values inputs, validation_.Read(i));
    random_[i].Restore();
    ABSL_ASSIGN_OR_RETURN(const Values outputs,
                          interpreter.Run(std::move(inputs)));
    OutputErrorAccumulator alone;
    ABSL_RETURN_IF_ERROR(alone.AddWhatMatches(expected_[i], outputs));
    ABSL_RETURN_IF_ERROR(pooled.AddWhatMatches(expected_[i], outputs));
    by_call.push_back(alone.error().sqnr_db);
  }
  return Score{.error = pooled.error(),
               .sqnr_db = pooled.error().sqnr_db,
               .standard_error = StandardError(by_call)};
}

}  // namespace graft::search
