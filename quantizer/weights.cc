#include "graft/quantizer/weights.h"

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/quantizer/layer_matrix.h"
#include "graft/quantizer/treatment.h"

namespace graft::quantizer {
namespace {

using Granularity = Encoding::Granularity;
using proto::Settings;

// Multiplying the input takes time, so unasked it must save this much noise.
constexpr double kLeastProtection = 0.1;

std::pair<std::string, std::string> KeyOf(const Candidate& layer,
                                          Settings settings) {
  settings.set_precision(settings.precision());
  // Learning starts from the compensated weights.
  settings.mutable_weights()->set_rounding(
      Compensates(layer, settings) ? Settings::COMPENSATED : Settings::NEAREST);
  return {layer.name, settings.SerializeAsString()};
}

// `nearest` is `weight`, rounded with a scale for each output, or with one.
void CompensateChannels(const Candidate& layer, const at::Tensor& weight,
                        const Compensation& compensation,
                        EncodedWeight& nearest) {
  const at::Tensor matrices = AsMatrices(layer, weight);
  const auto by_output = [&](const at::Tensor& numbers) {
    return numbers.flatten()
        .to(at::kFloat)
        .expand({matrices.size(0) * matrices.size(1)})
        .reshape({matrices.size(0), -1});
  };
  RowGrids grids = {.grid = nearest.encoding.grid,
                    .group_size = matrices.size(2),
                    .scales = by_output(nearest.scales).unsqueeze(2),
                    .zero_points = by_output(nearest.zero_points)};
  if (nearest.encoding.granularity == Granularity::kChannel) {
    grids.scales = compensation.SearchScales(matrices, grids);
    nearest.scales = grids.scales.reshape(nearest.scales.sizes());
  }
  nearest.values = AsWeight(layer, compensation.Round(matrices, grids))
                       .to(nearest.values.scalar_type())
                       .contiguous();
}

EncodedWeight CompensateGroups(const at::Tensor& matrix,
                               const Encoding& encoding,
                               const Compensation& compensation) {
  const at::Tensor matrices = matrix.unsqueeze(0);
  RowGrids grids = {.grid = encoding.grid,
                    .group_size = encoding.group_size,
                    .scales = ExtremeScales(matrix, encoding).unsqueeze(0),
                    .zero_points = at::zeros({1, matrix.size(0)})};
  const at::Tensor scales =
      CompactScales(compensation.SearchScales(matrices, grids)[0]);
  grids.scales = scales.unsqueeze(0);
  return PackGroups(compensation.Round(matrices, grids)[0], scales, encoding);
}

// A grouped weight comes back with a row for each output.
absl::StatusOr<EncodedWeight> RoundWeight(const Candidate& layer,
                                          at::Tensor weight,
                                          const Encoding& encoding,
                                          const InputMoments* moments) {
  const bool grouped = encoding.granularity == Granularity::kGroup;
  if (grouped && layer.is(Role::Kind::kMatrixProduct)) weight = weight.t();
  absl::StatusOr<EncodedWeight> encoded = Encode(weight, encoding);
  if (!encoded.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(encoded.status().message(), "; keep the layer in float"));
  }
  if (moments == nullptr) return encoded;
  const Compensation compensation(*moments);
  if (grouped) return CompensateGroups(weight, encoding, compensation);
  CompensateChannels(layer, weight, compensation, *encoded);
  return encoded;
}

std::optional<ChannelScales> ScalesFor(const Candidates& found,
                                       const Candidate& layer,
                                       const Settings& settings,
                                       InputKnowledge input) {
  if (input.channels != nullptr && Smooths(layer, settings)) {
    return SmoothingScales(layer, settings.smoothing(), *input.channels);
  }
  if (input.channels != nullptr && EvensChannels(layer, settings)) {
    return EvenScales(layer, settings, *input.channels);
  }
  if (input.moments == nullptr || !MayProtectChannels(layer, settings)) {
    return std::nullopt;
  }
  std::vector<const Candidate*> readers;
  for (const Candidate& other : found.layers) {
    if (other.is_linear() && other.can_group() &&
        other.inputs[0].site == layer.inputs[0].site) {
      readers.push_back(&other);
    }
  }
  return ProtectiveScales(
      readers, WeightEncoding(layer, settings), input.moments->squares[0],
      settings.activations().per_channel() ? 0 : kLeastProtection);
}

// An error dW in the weight moves each output by dW E[x] on average.
at::Tensor MeanError(const Candidate& layer, at::Tensor error,
                     const TensorStatistics& channels,
                     const LayerTensors& tensors) {
  at::Tensor means =
      at::tensor(at::ArrayRef<double>(channels.channel_sum().data(),
                                      channels.channel_sum_size()))
          .mul(channels.channel_sum_size())
          .div(static_cast<double>(channels.count()));
  if (tensors.scales) means = means.mul(tensors.scales->factors);
  if (layer.weighted->output_axis() == 1) error = error.t();
  if (error.dim() > 2) error = error.flatten(2).sum(2);
  const int64_t inputs = error.size(1);
  return error.reshape({means.numel() / inputs, -1, inputs})
      .mul(means.view({-1, 1, inputs}))
      .sum(2)
      .flatten();
}

// The moments are those of the scaled input.
void CorrectBias(const Candidate& layer, const Settings& settings,
                 InputKnowledge input, LayerTensors& tensors) {
  const bool corrects = settings.has_bias_correction()
                            ? settings.bias_correction()
                            : settings.precision() == Settings::STATIC_INT8;
  if (!corrects || input.channels == nullptr || !CanCorrectBias(layer) ||
      settings.precision() == Settings::FLOAT16) {
    return;
  }
  const at::Tensor error =
      tensors.weights[0].ToFloat().sub(UnroundedWeight(layer, tensors));
  // Unlike the channels' means, the columns' know of the padding.
  const at::Tensor shift =
      input.moments != nullptr
          ? AsMatrices(layer, error)
                .bmm(input.moments->means.unsqueeze(2))
                .flatten()
          : MeanError(layer, error, *input.channels, tensors);
  tensors.corrected_bias =
      (layer.bias ? layer.bias->detach().sub(shift) : shift.neg())
          .to(at::kFloat);
}

}  // namespace

at::Tensor UnroundedWeight(const Candidate& layer,
                           const LayerTensors& tensors) {
  at::Tensor weight = layer.weights[0].detach().to(at::kFloat);
  if (!tensors.scales) return weight;
  return AsWeight(
      layer,
      AsMatrices(layer, weight).div(ByColumn(layer, tensors.scales->factors)));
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

const LayerTensors* WeightStore::Find(const Candidate& layer,
                                      const Settings& settings) const {
  const auto known = layers_.find(KeyOf(layer, settings));
  return known == layers_.end() ? nullptr : &known->second;
}

absl::Status WeightStore::Round(const Candidates& found, const Candidate& layer,
                                const Settings& settings,
                                InputKnowledge input) {
  if (input.moments != nullptr && input.moments->rows == 0) {
    input.moments = nullptr;
  }
  LayerTensors tensors = {.scales = ScalesFor(found, layer, settings, input)};
  const Encoding encoding = WeightEncoding(layer, settings);
  InputMoments scaled;
  if (tensors.scales && input.moments != nullptr) {
    scaled = input.moments->Scaled(ByColumn(layer, tensors.scales->factors));
    input.moments = &scaled;
  }
  for (const at::Tensor& original : layer.weights) {
    EncodedWeight& stored = tensors.weights.emplace_back();
    if (original.dim() < 2) {
      stored.values = original.detach().to(at::kFloat);
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(
        stored, tensors.scales
                    ? RoundWeight(layer, UnroundedWeight(layer, tensors),
                                  encoding, input.moments)
                    : RoundOnce(layer, original, encoding, input.moments));
    stored.transposed =
        stored.is_grouped() && layer.is(Role::Kind::kMatrixProduct);
  }
  CorrectBias(layer, settings, input, tensors);
  layers_.emplace(KeyOf(layer, settings), std::move(tensors));
  return absl::OkStatus();
}

absl::StatusOr<EncodedWeight> WeightStore::RoundOnce(
    const Candidate& layer, const at::Tensor& original,
    const Encoding& encoding, const InputMoments* moments) {
  std::pair<const void*, std::string> key = {
      original.unsafeGetTensorImpl(),
      absl::StrCat(DTypeName(encoding.element()), encoding.grid.max,
                   encoding.grid.symmetric, encoding.granularity, encoding.axis,
                   " ", encoding.group_size, " ", moments != nullptr)};
  // These know their sharers however each of them views the weight.
  const bool grouped = encoding.granularity == Granularity::kGroup;
  if (grouped || moments != nullptr || layer.tied_to_table) {
    key.first = nullptr;
    absl::StrAppend(&key.second, " ", layer.sharers.front(), " ",
                    !grouped && layer.is(Role::Kind::kMatrixProduct));
  }
  auto& [source, shared] = weights_[key];
  source = original;
  if (!shared.values.defined()) {
    ABSL_ASSIGN_OR_RETURN(
        shared, RoundWeight(layer, original.detach().to(at::kFloat), encoding,
                            moments));
  }
  return shared;
}

}  // namespace graft::quantizer
