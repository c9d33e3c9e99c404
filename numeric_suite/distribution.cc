#include "graft/numeric_suite/distribution.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>

#include "absl/status/status.h"
#include "graft/model/exceptions.h"

namespace graft {
namespace {

std::pair<double, double> Extremes(const at::Tensor& tensor) {
  const auto [low, high] = tensor.aminmax();
  return {low.item<double>(), high.item<double>()};
}

// Shares no factor with any extent, so that the samples visit every channel.
int64_t SampleStride(int64_t size) {
  int64_t stride = 1 + ((size - 1) / DistributionAccumulator::kMaxSamples);
  while (std::gcd(stride, size) != 1) ++stride;
  return stride;
}

}  // namespace

int DistributionAccumulator::BinOf(double value) const {
  return static_cast<int>(std::floor(std::ldexp(value, -exponent_))) + kMaxBins;
}

void DistributionAccumulator::Cover(double low, double high) {
  low_ = std::min(low_, low);
  high_ = std::max(high_, high);
  int doublings = 0;
  while (std::floor(std::ldexp(high_, -exponent_)) -
             std::floor(std::ldexp(low_, -exponent_)) >=
         kMaxBins) {
    ++exponent_;
    ++doublings;
  }
  if (doublings == 0) return;
  std::array<int64_t, 2 * kMaxBins> merged = {};
  for (int bin = -kMaxBins; bin < kMaxBins; ++bin) {
    merged[(bin >> std::min(doublings, 30)) + kMaxBins] +=
        counts_[bin + kMaxBins];
  }
  counts_ = merged;
}

absl::Status DistributionAccumulator::Add(const at::Tensor& tensor) {
  return CatchExceptions([&] {
    if (tensor.numel() == 0) return absl::OkStatus();
    at::Tensor values = tensor.is_non_overlapping_and_dense()
                            ? tensor.as_strided({tensor.numel()}, {1})
                            : tensor.reshape(-1);
    std::pair<double, double> range = Extremes(values);
    if (!std::isfinite(range.first) || !std::isfinite(range.second)) {
      values = values.masked_select(values.isfinite());
      non_finite_ += tensor.numel() - values.numel();
      if (values.numel() == 0) return absl::OkStatus();
      range = Extremes(values);
    }
    min_ = empty_ ? range.first : std::min(min_, range.first);
    max_ = empty_ ? range.second : std::max(max_, range.second);
    empty_ = false;
    Cover(min_, max_);

    const int64_t stride = SampleStride(values.numel());
    const at::Tensor samples = values.slice(0, 0, values.numel(), stride)
                                   .to(at::kDouble)
                                   .resolve_neg()
                                   .contiguous();
    const double* data = samples.const_data_ptr<double>();
    const double scale = std::ldexp(1.0, -exponent_);
    for (int64_t i = 0, size = samples.numel(); i < size; ++i) {
      const double position = data[i] * scale;
      const int truncated = static_cast<int>(position);
      counts_[truncated - (position < truncated ? 1 : 0) + kMaxBins] += stride;
    }
    return absl::OkStatus();
  });
}

void DistributionAccumulator::Align(DistributionAccumulator& a,
                                    DistributionAccumulator& b) {
  a.Cover(b.low_, b.high_);
  b.Cover(a.low_, a.high_);
}

Distribution DistributionAccumulator::distribution() const {
  const int first = BinOf(low_);
  return {
      .min = min_,
      .max = max_,
      .non_finite = non_finite_,
      .start = std::ldexp(first - kMaxBins, exponent_),
      .bin_width = std::ldexp(1.0, exponent_),
      .counts = {counts_.begin() + first, counts_.begin() + BinOf(high_) + 1}};
}

}  // namespace graft
