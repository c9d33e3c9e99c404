#include "graft/numeric_suite/comparison.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/pairing/model_pair.h"
#include "graft/numeric_suite/pairing/paired_run.h"
#include "graft/ops/encoding.h"
#include "graft/ops/quantization.h"

namespace graft {
namespace {

using pairing::LayerPair;
using pairing::LayerRun;

constexpr size_t kMaxSuggestions = 5;

// The values that a tensor is rounded to.
struct Grid {
  static Grid Of(double scale, double zero_point, double min, double max) {
    return {.low = (min - zero_point) * scale,
            .high = (max - zero_point) * scale,
            .step = scale};
  }

  double low;
  double high;
  double step;
};

std::optional<double> ConstantNumber(const Argument& argument) {
  if (argument.value() == nullptr) return argument.AsNumber();
  const c10::IValue* value = AttributeValue(*argument.value());
  if (value == nullptr || !value->isTensor() ||
      value->toTensor().numel() != 1) {
    return std::nullopt;
  }
  return value->toTensor().item<double>();
}

// Nothing unless `node` rounds a whole tensor to one range that is fixed.
std::optional<Grid> GridOf(const Node& node) {
  if (!IsRounding(node)) return std::nullopt;
  const std::optional<double> scale = ConstantNumber(node.arg("scale"));
  const std::optional<double> zero = ConstantNumber(node.arg("zero_point"));
  const std::optional<double> min = node.arg("quant_min").AsNumber();
  const std::optional<double> max = node.arg("quant_max").AsNumber();
  if (!scale || !zero || !min || !max) return std::nullopt;
  return Grid::Of(*scale, *zero, *min, *max);
}

std::optional<Grid> GridOf(const at::Tensor& tensor) {
  if (!tensor.is_quantized() || tensor.qscheme() != at::kPerTensorAffine)
    return std::nullopt;
  const std::optional<IntegerGrid> whole = IntegerGrid::Whole(
      ToDType(tensor.scalar_type()).value_or(DType::kQInt32));
  if (!whole) return std::nullopt;
  return Grid::Of(tensor.q_scale(), static_cast<double>(tensor.q_zero_point()),
                  static_cast<double>(whole->min),
                  static_cast<double>(whole->max));
}

// Undefined for anything but a tensor of real numbers.
at::Tensor Reals(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  if (tensor.is_quantized()) return tensor.dequantize();
  if (!tensor.is_floating_point()) return {};
  return tensor.layout() == at::kStrided ? tensor : tensor.to_dense();
}

#if defined(__x86_64__)
[[gnu::target_clones("avx2", "default")]]
#endif
int64_t CountOutside(const float* values, int64_t size, float low, float high) {
  constexpr int kBlock = 64;  // A fixed length, which the compiler vectorizes.
  const auto outside = [=](float x) { return int{x < low} + int{x > high}; };
  int64_t count = 0;
  int64_t i = 0;
  for (; i + kBlock <= size; i += kBlock) {
    int in_block = 0;
    for (int j = 0; j < kBlock; ++j) in_block += outside(values[i + j]);
    count += in_block;
  }
  for (; i < size; ++i) count += outside(values[i]);
  return count;
}

// What clipping to `grid` takes off the values, squared and summed.
double SquaredExcess(const float* values, int64_t size, const Grid& grid) {
  double sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    const double excess = std::max(grid.low - values[i], values[i] - grid.high);
    if (excess > 0 && std::isfinite(excess)) sum += excess * excess;
  }
  return sum;
}

class RoundingAccumulator {
 public:
  absl::Status Add(const at::Tensor& tensor, const Grid& grid) {
    grid_ = grid;
    at::Tensor floats = tensor.to(at::kFloat).resolve_neg();
    if (!floats.is_non_overlapping_and_dense()) floats = floats.contiguous();
    elements_ += floats.numel();
    const int64_t clipped =
        CountOutside(floats.const_data_ptr<float>(), floats.numel(),
                     static_cast<float>(grid.low - (grid.step / 2)),
                     static_cast<float>(grid.high + (grid.step / 2)));
    clipped_ += clipped;
    if (clipped > 0) {
      clipping_noise_ +=
          SquaredExcess(floats.const_data_ptr<float>(), floats.numel(), grid);
    }
    return values_.Add(floats);
  }

  RoundedTensor Finish(bool is_input) const {
    const double noise =
        clipping_noise_ + (static_cast<double>(elements_ - clipped_) *
                           grid_.step * grid_.step / 12);
    return {
        .is_input = is_input,
        .low = grid_.low,
        .high = grid_.high,
        .clipped_share = static_cast<double>(clipped_) /
                         static_cast<double>(std::max<int64_t>(elements_, 1)),
        .values = values_.distribution(),
        .clipping_noise_share = noise > 0 ? clipping_noise_ / noise : 0};
  }

 private:
  Grid grid_ = {};
  int64_t elements_ = 0;
  int64_t clipped_ = 0;
  double clipping_noise_ = 0;
  DistributionAccumulator values_;
};

class LayerAccumulator {
 public:
  explicit LayerAccumulator(const LayerPair& pair) : pair_(pair) {}

  absl::Status Add(const LayerRun& run) {
    ran_ = true;
    const at::Tensor other = Reals(run.other);
    if (!other.defined()) return absl::OkStatus();
    real_ = true;
    quantized_tensor_ = run.other.is_quantized();
    ABSL_RETURN_IF_ERROR(other_values_.Add(other));
    if (const at::Tensor reference = Reals(run.reference);
        reference.defined()) {
      Measure(reference, other, cumulative_);
      ABSL_RETURN_IF_ERROR(reference_values_.Add(reference));
    } else {
      note_ = "the float model did not always run it";
    }
    if (!run.shadow_status.ok() && !resized_) {
      note_ = absl::StrCat("no shadow: ", run.shadow_status.message());
    }
    for (size_t i = 0; i < run.unrounded.size(); ++i) {
      const std::optional<Grid> grid = GridOf(*pair_.roundings[i].node);
      if (!grid || !run.unrounded[i]) continue;
      ABSL_RETURN_IF_ERROR(
          rounded_[i].Add(run.unrounded[i]->toTensor(), *grid));
    }
    const at::Tensor shadow = Reals(run.shadow);
    if (!shadow.defined()) return absl::OkStatus();
    Measure(shadow, other, local_);
    if (const std::optional<Grid> grid = GridOf(run.other)) {
      ABSL_RETURN_IF_ERROR(rounded_[kResult].Add(shadow, *grid));
    }
    return absl::OkStatus();
  }

  absl::Status Finish(const pairing::Dataflow& other, Comparison& comparison) {
    if (ran_ && !real_) return absl::OkStatus();  // Indices, or a mask.
    // Where the shapes did agree, the rows need not have been the same ones.
    if (resized_) cumulative_.reset();
    if (!local_ && !cumulative_) {
      comparison.unmatched.push_back(
          {.name = pair_.layer.name,
           .op = pair_.layer.operators.front(),
           .reason = ran_ ? note_ : "it did not run on these inputs"});
      return absl::OkStatus();
    }
    DistributionAccumulator::Align(reference_values_, other_values_);
    LayerComparison layer = {
        .layer = pair_.layer,
        .note = note_,
        .reference_values = reference_values_.distribution(),
        .other_values = other_values_.distribution()};
    if (quantized_tensor_) layer.layer.precision = Layer::Precision::kInt8;
    if (local_) layer.local = local_->metrics();
    if (cumulative_) layer.cumulative = cumulative_->metrics();
    for (const WeightPair& weight : pair_.weights) {
      ABSL_ASSIGN_OR_RETURN(const ErrorMetrics error,
                            MeasureError(weight.reference, weight.other));
      layer.weights.push_back({.name = weight.name, .error = error});
    }
    for (const auto& [input, rounding] : rounded_) {
      RoundedTensor tensor = rounding.Finish(input != kResult);
      tensor.from_inputs = tensor.is_input &&
                           !other.FollowsWeights(*pair_.roundings[input].node);
      // Both sides of a view or a max pooling are rounded alike.
      const bool repeats = tensor.is_input && tensor.clipped_share == 0 &&
                           !layer.rounded.empty() &&
                           layer.rounded.back().low == tensor.low &&
                           layer.rounded.back().high == tensor.high;
      if (!repeats) layer.rounded.push_back(std::move(tensor));
    }
    comparison.layers.push_back(std::move(layer));
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kResult = std::numeric_limits<size_t>::max();

  // Shapes that depend on the data may differ on some calls.
  void Measure(const at::Tensor& expected, const at::Tensor& actual,
               std::optional<ErrorAccumulator>& error) {
    ErrorAccumulator sum = error.value_or(ErrorAccumulator());
    if (const absl::Status added = sum.Add(expected, actual); added.ok()) {
      error = sum;
    } else {
      note_ = added.message();
      if (&error == &cumulative_) resized_ = true;
    }
  }

  const LayerPair& pair_;
  bool ran_ = false;
  bool real_ = false;
  bool quantized_tensor_ = false;
  bool resized_ =
      false;  // On some call the two models' results differ in shape.
  std::string note_;
  std::optional<ErrorAccumulator> local_;
  std::optional<ErrorAccumulator> cumulative_;
  DistributionAccumulator reference_values_;
  DistributionAccumulator other_values_;
  std::map<size_t, RoundingAccumulator> rounded_;  // By input, or kResult.
};

double LocalNoise(const LayerComparison& layer) {
  return std::pow(10, -layer.local->sqnr_db / 10);
}

}  // namespace

std::optional<ErrorMetrics> LayerComparison::weight() const {
  if (weights.empty()) return std::nullopt;
  return std::ranges::min(
             weights, {},
             [](const Weight& weight) { return weight.error.sqnr_db; })
      .error;
}

const RoundedTensor* LayerComparison::most_clipped() const {
  if (rounded.empty()) return nullptr;
  return &*std::ranges::max_element(rounded, {}, &RoundedTensor::clipped_share);
}

std::vector<const LayerComparison*> Comparison::WorstFirst() const {
  std::vector<const LayerComparison*> order;
  for (const LayerComparison& layer : layers) order.push_back(&layer);
  std::ranges::stable_sort(order, {}, [](const LayerComparison* layer) {
    return layer->local ? layer->local->sqnr_db : kIdenticalSqnrDb + 1;
  });
  return order;
}

std::vector<std::string> Comparison::LayersToKeepFloat() const {
  if (Miscalibrated() != nullptr) return {};
  std::vector<const LayerComparison*> quantized = WorstFirst();
  // Layers without weights follow their neighbours into float.
  std::erase_if(quantized, [](const LayerComparison* layer) {
    return !layer->local || layer->weights.empty() ||
           layer->layer.precision == Layer::Precision::kFloat ||
           layer->layer.precision == Layer::Precision::kBfloat16;
  });
  double total = 0;
  for (const LayerComparison* layer : quantized) total += LocalNoise(*layer);
  std::vector<std::string> names;
  double removed = 0;
  // One layer at least stays quantized.
  while (removed < total / 2 && names.size() < kMaxSuggestions &&
         names.size() + 1 < quantized.size()) {
    const LayerComparison& worst = *quantized[names.size()];
    names.push_back(worst.layer.name);
    removed += LocalNoise(worst);
  }
  return names;
}

absl::StatusOr<Comparison> Compare(const Model& reference, const Model& other,
                                   const Dataset& inputs,
                                   const CompareOptions& options) {
  if (inputs.size() == 0) {
    return absl::InvalidArgumentError("there are no inputs to compare on");
  }
  ABSL_ASSIGN_OR_RETURN(const Values example, inputs.Read(0));
  ABSL_ASSIGN_OR_RETURN(
      const auto pair,
      pairing::ModelPair::Create(reference, other, example, *options.patterns));
  std::vector<size_t> all(pair->layers.size());
  std::iota(all.begin(), all.end(), 0);
  ABSL_ASSIGN_OR_RETURN(pairing::PairedRun run,
                        pairing::PairedRun::Create(*pair, all));

  std::vector<LayerAccumulator> layers(pair->layers.begin(),
                                       pair->layers.end());
  OutputErrorAccumulator output(pair->reference, options.metric);
  for (size_t i = 0; i < inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Values call, inputs.Read(i));
    ABSL_ASSIGN_OR_RETURN(const pairing::PairedRun::Outputs outputs,
                          run.Run(std::move(call), [&](const LayerRun& layer) {
                            return layers[layer.layer].Add(layer);
                          }));
    ABSL_RETURN_IF_ERROR(
        output.AddWhatMatches(outputs.reference, outputs.other, inputs, i));
    if (options.progress) options.progress(i + 1, inputs.size());
  }

  Comparison comparison = {.calls = inputs.size(),
                           .output = output.error(),
                           .unmatched = pair->unmatched};
  for (LayerAccumulator& layer : layers) {
    ABSL_RETURN_IF_ERROR(layer.Finish(*pair->other_flow, comparison));
  }
  if (options.metric) {
    ABSL_RETURN_IF_ERROR(FinishMetric(*options.metric, reference, other, inputs,
                                      comparison.output));
  }
  return comparison;
}

}  // namespace graft
