#include "graft/quantizer/channel_scales.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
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

// One channel's extremes say less about other inputs than a whole tensor's do:
// a feature that the data hardly showed may be strong in the next input. With
// this many numbers of each channel, or fewer, a range grows by kHeadroom of
// itself. A small one also moves towards the large ones, by a power of their
// ratio. Both shrink with the root of the count.
constexpr double kScarceSamples = 1600;
constexpr double kHeadroom = 1.2;
constexpr double kShrinkage = 0.75;
constexpr double kDepthwiseShrinkage = 0.4;
constexpr double kLargeQuantile = 0.9;
// Large weights show that a channel is small by design. Times its weights, it
// moves towards no more than this many times what is large.
constexpr double kMostEffect = 2;
// Evening out more must gain this much, since it leaves less headroom.
constexpr double kLeastPowerGainDb = 0.5;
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

// How far from zero each channel is expected to go.
struct Reach {
  // The range that each needs, if this share of it is below zero.
  at::Tensor Spans(double share) const {
    return share == 0 ? above : above.div(1 - share).maximum(below.div(share));
  }

  at::Tensor below;
  at::Tensor above;
};

// `gains` are the norms of the channels' weights.
Reach ExpectedReach(const Candidate& layer, const TensorStatistics& channels,
                    const at::Tensor& gains) {
  const double scarcity =
      std::min(1.0, std::sqrt(kScarceSamples * channels.channel_sum_size() /
                              static_cast<double>(channels.count())));
  const double shrinkage =
      scarcity * (IsDepthwise(layer) ? kDepthwiseShrinkage : kShrinkage);
  const at::Tensor depths = ToTensor(channels.channel_min()).neg();
  const at::Tensor heights = ToTensor(channels.channel_max());
  // Of a channel that was silent nothing is known.
  const at::Tensor silent = depths.eq(0).logical_and(heights.eq(0));
  const auto widened = [&](at::Tensor seen) {
    seen = seen.clamp_min(0).masked_fill(silent, Typical(seen));
    const at::Tensor large = seen.quantile(kLargeQuantile)
                                 .fmin(seen.mul(gains)
                                           .quantile(kLargeQuantile)
                                           .mul(kMostEffect)
                                           .div(gains));
    return seen.maximum(seen.pow(1 - shrinkage).mul(large.pow(shrinkage)))
        .mul(1 + (kHeadroom * scarcity));
  };
  Reach reach = {widened(depths), widened(heights)};
  // Where many channels stop at one depth, as after a SiLU, none goes deeper.
  const at::Tensor deepest = depths.max().clamp_min(0);
  if (depths.quantile(0.75).ge(deepest.mul(0.99)).item<bool>()) {
    reach.below = reach.below.minimum(deepest);
  }
  return reach;
}

// The channels share a zero point. This one makes their ranges least.
double ShareBelowZero(const Reach& reach, const IntegerGrid& grid) {
  if (grid.symmetric) return 0.5;
  if (!reach.below.gt(0).any().item<bool>()) return 0;
  double best = 0.5;
  double least = std::numeric_limits<double>::infinity();
  for (const double share : {0.02, 0.04, 0.08, 0.12, 0.17, 0.25, 0.33, 0.42,
                             0.5, 0.58, 0.67, 0.8, 0.95}) {
    const auto cost = reach.Spans(share).add(1e-30).log().sum().item<double>();
    if (cost < least) best = share;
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

  at::Tensor Gains() const { return energies_.sum(1).sqrt().flatten(); }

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
  const NoiseModel noise(layer, settings, channels);
  const Reach reach = ExpectedReach(layer, channels, noise.Gains());
  const double below =
      ShareBelowZero(reach, ActivationGrid(settings.activations()));
  at::Tensor spans = reach.Spans(below);
  const double typical = Typical(spans);
  spans = spans.div(typical).clamp_min(1e-6);
  ChannelScales best;
  double best_db = 0;
  for (const double power : {0.5, 0.75, 1.0}) {
    const at::Tensor factors = spans.pow(-power);
    const double span = typical * spans.mul(factors).max().item<double>();
    ChannelScales scales = {factors,
                            {static_cast<float>(-below * span),
                             static_cast<float>((1 - below) * span)}};
    const double sqnr_db = noise.SqnrDb(scales);
    if (best.factors.defined() && sqnr_db <= best_db + kLeastPowerGainDb)
      continue;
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
