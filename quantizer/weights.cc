#include "graft/quantizer/weights.h"

#include <ATen/ops/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

template <typename T>
at::Tensor ToTensor(const google::protobuf::RepeatedField<T>& numbers) {
  return at::tensor(at::ArrayRef<T>(numbers.data(), numbers.size()));
}

// Without VNNI, dense kernels add two uint8 x int8 products in 16 bits, which
// 2 * 255 * 64 and 2 * 127 * 128 both fit. Depthwise kernels widen first, and
// recurrent ones run in float.
IntegerGrid WeightGrid(const Candidate& layer, const Settings& settings) {
  const bool depthwise = layer.is(Role::Kind::kConvolution) &&
                         layer.weights[0].size(1) == 1 &&
                         layer.weighted->groups.value_or(1) > 1;
  const bool reduce = settings.weights().has_reduce_range()
                          ? settings.weights().reduce_range()
                          : !settings.activations().reduce_range() &&
                                !depthwise && !layer.is(Role::Kind::kRecurrent);
  const int64_t limit = reduce ? 64 : 127;
  return {.dtype = DType::kInt8,
          .min = -limit,
          .max = limit,
          .symmetric = !settings.weights().affine()};
}

Encoding WeightEncoding(const Candidate& layer, const Settings& settings) {
  if (settings.precision() == Settings::FLOAT16)
    return Encoding::Floats(DType::kFloat16);
  if (settings.weights().per_tensor())
    return {.grid = WeightGrid(layer, settings)};
  return {.grid = WeightGrid(layer, settings),
          .granularity = Encoding::Granularity::kChannel,
          .axis = layer.weighted->output_axis()};
}

absl::StatusOr<EncodedWeight> Round(const at::Tensor& weight,
                                    const Encoding& encoding) {
  absl::StatusOr<EncodedWeight> encoded = Encode(weight, encoding);
  if (encoded.ok()) return encoded;
  return absl::InvalidArgumentError(
      absl::StrCat(encoded.status().message(), "; keep the layer in float"));
}

// SmoothQuant: x W = (x m) (W / m) for any m along the summed axis, and
//   m = max|W|^(1 - alpha) / max|x|^alpha
// hands the share alpha of the input's spread to the weight.
void Smooth(const Candidate& layer, double alpha,
            const TensorStatistics& channels, LayerTensors& tensors) {
  const at::Tensor least = ToTensor(channels.channel_min());
  const at::Tensor greatest = ToTensor(channels.channel_max());
  // A channel that was all but silent may not stay so, so it gains only so
  // much.
  const auto floored = [](const at::Tensor& magnitudes) {
    return magnitudes.clamp_min(magnitudes.max().item<double>() * 1e-3 + 1e-12);
  };
  const at::Tensor input = floored(greatest.maximum(least.neg()));
  const at::Tensor weight = floored(
      layer.weights[0].detach().abs().amax(layer.weighted->output_axis()));
  const at::Tensor multiplier = weight.pow(1 - alpha).div(input.pow(alpha));
  tensors.multiplier = multiplier;
  tensors.smoothed_range = {least.mul(multiplier).min().item<float>(),
                            greatest.mul(multiplier).max().item<float>()};
}

// An error dW in the weight moves each output by dW E[x] on average.
at::Tensor CorrectBias(const Candidate& layer, at::Tensor error,
                       const at::Tensor& means) {
  if (layer.weighted->output_axis() == 1) error = error.t();
  if (error.dim() > 2) error = error.flatten(2).sum(2);
  const int64_t inputs = error.size(1);
  const at::Tensor shift = error.reshape({means.numel() / inputs, -1, inputs})
                               .mul(means.view({-1, 1, inputs}))
                               .sum(2)
                               .flatten();
  return (layer.bias ? layer.bias->detach().sub(shift) : shift.neg())
      .to(at::kFloat);
}

int64_t InputChannels(const Candidate& layer) {
  if (layer.is_linear())
    return layer.weights[0].size(1 - layer.weighted->output_axis());
  return layer.weights[0].size(1) * layer.weighted->groups.value_or(1);
}

}  // namespace

bool CanCorrectBias(const Candidate& layer) {
  const std::optional<WeightedLayer>& view = layer.weighted;
  return (layer.is(Role::Kind::kConvolution) || layer.is_linear()) &&
         view->layout.bias && (layer.bias || view->bias().is_none()) &&
         !view->scales_product && !view->scales_bias;
}

double InputChannelSpread(const Candidate& layer) {
  const at::Tensor weight = layer.weights[0].detach().abs();
  // A grouped convolution's channels are those of each group in turn.
  const int64_t groups = layer.is(Role::Kind::kConvolution)
                             ? layer.weighted->groups.value_or(1)
                             : 1;
  const at::Tensor by_output = weight.movedim(layer.weighted->output_axis(), 0);
  const at::Tensor sizes =
      by_output
          .reshape({groups, by_output.size(0) / groups, by_output.size(1), -1})
          .amax({1, 3});
  const auto typical = sizes.median().item<double>();
  return typical == 0 ? 1 : typical / sizes.min().item<double>();
}

bool Smooths(const Candidate& layer, const Settings& settings) {
  return layer.is_linear() && settings.smoothing() > 0 &&
         settings.precision() != Settings::FLOAT16;
}

absl::StatusOr<LayerTensors> WeightStore::TensorsFor(
    const Candidate& layer, const Settings& settings,
    const TensorStatistics* channels) {
  Settings stated = settings;
  stated.set_precision(settings.precision());
  std::pair key(layer.name, stated.SerializeAsString());
  if (!layers_.contains(key)) {
    ABSL_ASSIGN_OR_RETURN(LayerTensors tensors,
                          Compute(layer, settings, channels));
    layers_.emplace(key, std::move(tensors));
  }
  return layers_.at(key);
}

absl::StatusOr<LayerTensors> WeightStore::Compute(
    const Candidate& layer, const Settings& settings,
    const TensorStatistics* channels) {
  if (channels != nullptr &&
      channels->channel_sum_size() != InputChannels(layer)) {
    channels = nullptr;
  }
  LayerTensors tensors;
  if (channels != nullptr && Smooths(layer, settings)) {
    Smooth(layer, settings.smoothing(), *channels, tensors);
  }
  const Encoding encoding = WeightEncoding(layer, settings);
  const std::string rounding = absl::StrCat(
      DTypeName(encoding.element()), encoding.grid.max, encoding.grid.symmetric,
      encoding.granularity, encoding.axis);
  at::Tensor weight;
  for (const at::Tensor& original : layer.weights) {
    weight = original.detach();
    if (weight.dim() < 2) {
      tensors.weights.push_back({.values = weight});
    } else if (tensors.multiplier) {
      weight = weight.div(AlongAxis(*tensors.multiplier, weight.dim(),
                                    1 - layer.weighted->output_axis()));
      ABSL_ASSIGN_OR_RETURN(tensors.weights.emplace_back(),
                            Round(weight, encoding));
    } else {
      auto& [source, shared] =
          weights_[{original.unsafeGetTensorImpl(), rounding}];
      source = original;
      if (!shared.values.defined()) {
        ABSL_ASSIGN_OR_RETURN(shared, Round(weight, encoding));
      }
      tensors.weights.push_back(shared);
    }
  }
  const bool corrects = settings.has_bias_correction()
                            ? settings.bias_correction()
                            : settings.precision() == Settings::STATIC_INT8;
  if (corrects && channels != nullptr && CanCorrectBias(layer) &&
      settings.precision() != Settings::FLOAT16) {
    at::Tensor means = ToTensor(channels->channel_sum())
                           .mul(channels->channel_sum_size())
                           .div(static_cast<double>(channels->count()));
    if (tensors.multiplier) means = means.mul(*tensors.multiplier);
    tensors.corrected_bias =
        CorrectBias(layer, tensors.weights[0].ToFloat().sub(weight), means);
  }
  return tensors;
}

}  // namespace graft::quantizer
