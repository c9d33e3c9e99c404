#include "graft/quantizer/channel_scales.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "graft/quantizer/layer_matrix.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/treatment.h"
#include "graft/weights/encoded_weight.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

// One channel's extremes say less about other inputs than a whole tensor's do.
// So a channel gets this much more range than it was seen to need, and one that
// needed less than is typical gets this power of the difference on top.
constexpr double kHeadroom = 1.2;
constexpr double kShrinkage = 0.3;
// The share of a weight's rounding noise that compensation is taken to leave.
constexpr double kCompensatedNoise = 0.3;

template <typename T>
at::Tensor ToTensor(const google::protobuf::RepeatedField<T>& numbers) {
  return at::tensor(at::ArrayRef<T>(numbers.data(), numbers.size()));
}

at::Tensor Variances(const TensorStatistics& channels) {
  if (channels.channel_squares().empty()) {  // Then from six deviations.
    return ToTensor(channels.channel_max())
        .sub(ToTensor(channels.channel_min()))
        .div(6)
        .square();
  }
  const double samples = static_cast<double>(channels.count()) /
                         static_cast<double>(channels.channel_sum_size());
  return ToTensor(channels.channel_squares())
      .div(samples)
      .sub(ToTensor(channels.channel_sum()).div(samples).square())
      .clamp_min(0)
      .to(at::kFloat);
}

// The median of those that are above zero, or 1.
double Typical(const at::Tensor& sizes) {
  const at::Tensor used = sizes.masked_select(sizes.gt(0));
  return used.numel() == 0 ? 1 : used.median().item<double>();
}

// The range that each channel needs, if the share `below` of it is below zero.
at::Tensor Spans(const TensorStatistics& channels, double below) {
  const at::Tensor above = ToTensor(channels.channel_max()).clamp_min(0);
  if (below == 0) return above;
  return above.div(1 - below).maximum(
      ToTensor(channels.channel_min()).div(-below));
}

// The channels share a zero point. This one makes their ranges least.
double ShareBelowZero(const TensorStatistics& channels,
                      const IntegerGrid& grid) {
  if (grid.symmetric) return 0.5;
  if (channels.min() >= 0) return 0;
  double best = 0.5;
  double least = std::numeric_limits<double>::infinity();
  for (const double below : {0.02, 0.04, 0.08, 0.12, 0.17, 0.25, 0.33, 0.42,
                             0.5, 0.58, 0.67, 0.8, 0.95}) {
    const auto cost =
        Spans(channels, below).add(1e-30).log().sum().item<double>();
    if (cost < least) best = below;
    least = std::min(least, cost);
  }
  return best;
}

class NoiseModel {
 public:
  NoiseModel(const Candidate& layer, const Settings& settings,
             const TensorStatistics& channels)
      : input_grid_(ActivationGrid(settings.activations())) {
    const at::Tensor matrices =
        AsMatrices(layer, layer.weights[0].detach().to(at::kFloat));
    variances_ = Variances(channels).view({matrices.size(0), -1, 1});
    const at::Tensor taps = matrices.unflatten(2, {variances_.size(1), -1});
    energies_ = taps.square().sum(3);
    peaks_ = taps.abs().amax(3);
    const auto limit =
        static_cast<double>(WeightEncoding(layer, settings).grid.max);
    weight_noise_ = static_cast<double>(taps.size(3)) / (12 * limit * limit) *
                    (Compensates(layer, settings) ? kCompensatedNoise : 1);
  }

  // Rounding to steps of size s adds the noise s * s / 12.
  double SqnrDb(const ChannelScales& scales) const {
    const at::Tensor factors = scales.factors.defined()
                                   ? scales.factors.view_as(variances_)
                                   : at::ones_like(variances_);
    const double step = FitGrid(scales.range, input_grid_).scale;
    const at::Tensor signal = energies_.bmm(variances_);
    const at::Tensor noise =
        energies_.bmm(factors.pow(-2))
            .mul(step * step / 12)
            .add(peaks_.div(factors.mT())
                     .amax(2, true)
                     .square()
                     .mul(variances_.mul(factors.square()).sum(1, true)),
                 weight_noise_);
    const at::Tensor decibels = signal.div(noise).log10().mul(10);
    const at::Tensor alive = decibels.masked_select(decibels.isfinite());
    return alive.numel() == 0 ? 0 : alive.clamp_min(0).mean().item<double>();
  }

 private:
  IntegerGrid input_grid_;
  at::Tensor variances_;  // [groups, channels, 1]
  at::Tensor energies_;   // [groups, outputs, channels]
  at::Tensor peaks_;      // Likewise.
  double weight_noise_ = 0;
};

}  // namespace

ChannelScales SmoothingScales(const Candidate& layer, double alpha,
                              const TensorStatistics& channels) {
  const at::Tensor least = ToTensor(channels.channel_min());
  const at::Tensor greatest = ToTensor(channels.channel_max());
  // A channel that was all but silent may not stay so, so it gains only so
  // much.
  const auto floored = [](const at::Tensor& magnitudes) {
    return magnitudes.clamp_min(magnitudes.max().item<double>() * 1e-3 + 1e-12);
  };
  const at::Tensor input = floored(greatest.maximum(least.neg()));
  const at::Tensor weight = floored(layer.weights[0]
                                        .detach()
                                        .to(at::kFloat)
                                        .abs()
                                        .amax(layer.weighted->output_axis()));
  const at::Tensor factors = weight.pow(1 - alpha).div(input.pow(alpha));
  return {factors,
          {least.mul(factors).min().item<float>(),
           greatest.mul(factors).max().item<float>()}};
}

ChannelScales EvenScales(const Candidate& layer, const Settings& settings,
                         const TensorStatistics& channels) {
  const double below =
      ShareBelowZero(channels, ActivationGrid(settings.activations()));
  at::Tensor spans = Spans(channels, below);
  const double typical = Typical(spans);
  // Of a channel that was silent nothing is known.
  spans = spans.div(typical).masked_fill(spans.le(0), 1).clamp_min(1e-6);
  spans = spans.maximum(spans.pow(1 - kShrinkage));
  const NoiseModel noise(layer, settings, channels);
  ChannelScales best;
  double best_db = 0;
  for (const double power : {0.5, 0.75, 1.0}) {
    const at::Tensor factors = spans.pow(-power);
    const double span =
        kHeadroom * typical * spans.mul(factors).max().item<double>();
    ChannelScales scales = {factors,
                            {static_cast<float>(-below * span),
                             static_cast<float>((1 - below) * span)}};
    const double sqnr_db = noise.SqnrDb(scales);
    if (best.factors.defined() && sqnr_db <= best_db) continue;
    best = std::move(scales);
    best_db = sqnr_db;
  }
  return best;
}

double EstimateSqnrDb(const Candidate& layer, const Settings& settings,
                      const TensorStatistics& channels,
                      const ChannelScales& scales) {
  return NoiseModel(layer, settings, channels).SqnrDb(scales);
}

std::optional<ChannelScales> ProtectiveScales(
    absl::Span<const Candidate* const> readers, const Encoding& encoding,
    const at::Tensor& squares, double least_gain) {
  std::vector<at::Tensor> parts;
  for (const Candidate* reader : readers) {
    parts.push_back(AsMatrices(*reader, reader->weights[0].detach())[0]);
  }
  const at::Tensor weights = at::cat(parts).to(at::kFloat).square();
  // A group's step goes by its largest weight, and its noise meets all of the
  // group's inputs.
  const auto noise = [&](const at::Tensor& factors) {
    const at::Tensor gains = factors.square().unsqueeze(0);
    return InGroups(weights.div(gains), encoding.group_size)
        .amax(2)
        .mul(InGroups(squares.mul(gains), encoding.group_size).sum(2))
        .sum()
        .item<double>();
  };
  const auto relative = [](const at::Tensor& sizes) {
    return sizes.div(Typical(sizes)).clamp(1e-2, 1e8);
  };
  const at::Tensor ratios = relative(weights.mean(0)).div(relative(squares));
  std::optional<ChannelScales> best;
  double least = (1 - least_gain) * noise(at::ones_like(squares));
  for (const double power : {0.125, 0.25}) {
    const at::Tensor factors = ratios.pow(power);
    const double scaled = noise(factors);
    if (!(scaled < least)) continue;
    best = {factors};
    least = scaled;
  }
  return best;
}

}  // namespace graft::quantizer
