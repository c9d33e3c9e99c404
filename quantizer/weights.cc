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

int64_t OutputAxis(const Candidate& layer) {
  return layer.is(Role::Kind::kTransposedConvolution) ||
                 layer.is(Role::Kind::kMatrixProduct)
             ? 1
             : 0;
}

// `vector` shaped to broadcast along `axis` of `weight`.
at::Tensor Along(const at::Tensor& vector, const at::Tensor& weight,
                 int64_t axis) {
  std::vector<int64_t> sizes(weight.dim(), 1);
  sizes[axis] = -1;
  return vector.view(sizes);
}

// Without VNNI, dense kernels add two uint8 x int8 products in 16 bits, which
// 2 * 255 * 64 and 2 * 127 * 128 both fit. Depthwise kernels widen first, and
// recurrent ones run in float.
IntegerGrid WeightGrid(const Candidate& layer, const Settings& settings) {
  const bool depthwise = layer.is(Role::Kind::kConvolution) &&
                         layer.weights[0].size(1) == 1 &&
                         layer.base().arg("groups").AsInt().value_or(1) > 1;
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

StoredWeight RoundToInt8(const at::Tensor& weight, const IntegerGrid& grid,
                         std::optional<int64_t> axis) {
  const at::Tensor rows =
      axis ? weight.movedim(*axis, 0).flatten(1) : weight.reshape({1, -1});
  const at::Tensor least = rows.amin(1);
  const at::Tensor greatest = rows.amax(1);
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  for (int64_t row = 0; row < rows.size(0); ++row) {
    const GridParameters fitted =
        FitGrid({least.const_data_ptr<float>()[row],
                 greatest.const_data_ptr<float>()[row]},
                grid);
    scales.push_back(fitted.scale);
    zero_points.push_back(fitted.zero_point);
  }
  StoredWeight stored = {.grid = grid,
                         .axis = axis,
                         .scales = at::tensor(scales),
                         .zero_points = at::tensor(zero_points)};
  stored.values = weight.div(Along(stored.scales, weight, axis.value_or(0)))
                      .round_()
                      .add_(Along(stored.zero_points, weight, axis.value_or(0)))
                      .clamp_(grid.min, grid.max)
                      .to(at::kChar)
                      .contiguous();
  return stored;
}

at::Tensor Restore(const StoredWeight& stored) {
  const int64_t axis = stored.axis.value_or(0);
  return stored.values.to(at::kFloat)
      .sub_(Along(stored.zero_points, stored.values, axis))
      .mul_(Along(stored.scales, stored.values, axis));
}

bool IsFinite(const at::Tensor& tensor) {
  const auto [least, greatest] = tensor.aminmax();
  return least.isfinite().item<bool>() && greatest.isfinite().item<bool>();
}

absl::StatusOr<StoredWeight> Round(const at::Tensor& weight,
                                   const Candidate& layer,
                                   const Settings& settings) {
  if (settings.precision() == Settings::FLOAT16) {
    StoredWeight half = {.values = weight.to(at::kHalf).contiguous()};
    if (IsFinite(half.values)) return half;
    return absl::InvalidArgumentError(
        "its weight does not fit float16; keep the layer in float");
  }
  if (!IsFinite(weight)) {
    return absl::InvalidArgumentError(
        "its weight is not finite; keep the layer in float");
  }
  return RoundToInt8(weight, WeightGrid(layer, settings),
                     settings.weights().per_tensor()
                         ? std::nullopt
                         : std::optional(OutputAxis(layer)));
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
  const at::Tensor weight =
      floored(layer.weights[0].detach().abs().amax(OutputAxis(layer)));
  const at::Tensor multiplier = weight.pow(1 - alpha).div(input.pow(alpha));
  tensors.multiplier = multiplier;
  tensors.smoothed_range = {least.mul(multiplier).min().item<float>(),
                            greatest.mul(multiplier).max().item<float>()};
}

// An error dW in the weight moves each output by dW E[x] on average.
at::Tensor CorrectBias(const Candidate& layer, at::Tensor error,
                       const at::Tensor& means) {
  if (OutputAxis(layer) == 1) error = error.t();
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
  if (layer.is_linear()) return layer.weights[0].size(1 - OutputAxis(layer));
  return layer.weights[0].size(1) *
         layer.base().arg("groups").AsInt().value_or(1);
}

}  // namespace

bool CanCorrectBias(const Candidate& layer) {
  const Node& base = layer.base();
  return (layer.is(Role::Kind::kConvolution) || layer.is_linear()) &&
         layer.role.bias &&
         (layer.bias || base.arg(*layer.role.bias).is_none()) &&
         base.arg("alpha").AsNumber().value_or(1) == 1 &&
         base.arg("beta").AsNumber().value_or(1) == 1;
}

double InputChannelSpread(const Candidate& layer) {
  const at::Tensor weight = layer.weights[0].detach().abs();
  // A grouped convolution's channels are those of each group in turn.
  const int64_t groups = layer.is(Role::Kind::kConvolution)
                             ? layer.base().arg("groups").AsInt().value_or(1)
                             : 1;
  const at::Tensor by_output = weight.movedim(OutputAxis(layer), 0);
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
  const std::string rounding =
      absl::StrCat(settings.precision() == Settings::FLOAT16,
                   WeightGrid(layer, settings).max, settings.weights().affine(),
                   settings.weights().per_tensor(), OutputAxis(layer));
  at::Tensor weight;
  for (const at::Tensor& original : layer.weights) {
    weight = original.detach();
    if (weight.dim() < 2) {
      tensors.weights.push_back({.values = weight});
    } else if (tensors.multiplier) {
      weight =
          weight.div(Along(*tensors.multiplier, weight, 1 - OutputAxis(layer)));
      ABSL_ASSIGN_OR_RETURN(tensors.weights.emplace_back(),
                            Round(weight, layer, settings));
    } else {
      auto& [source, shared] =
          weights_[{original.unsafeGetTensorImpl(), rounding}];
      source = original;
      if (!shared.values.defined()) {
        ABSL_ASSIGN_OR_RETURN(shared, Round(weight, layer, settings));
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
        CorrectBias(layer, Restore(tensors.weights[0]).sub_(weight), means);
  }
  return tensors;
}

}  // namespace graft::quantizer
