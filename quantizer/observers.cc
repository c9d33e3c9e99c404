#include "graft/quantizer/observers.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

namespace graft {
namespace {

using proto::TensorStatistics;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kDefaultPercentile = 99.99;

// The equal bins from a tensor's least value to its greatest.
class Bins {
 public:
  explicit Bins(const TensorStatistics& seen)
      : start_(seen.min()),
        width_((seen.max() - start_) / kHistogramBins),
        density_(width_ > 0 ? 1 / width_ : 0) {}

  int Of(double value) const {
    return std::clamp(static_cast<int>((value - start_) * density_), 0,
                      kHistogramBins - 1);
  }
  // The value that lies `bins` bins from the start.
  double At(double bins) const { return start_ + (bins * width_); }

 private:
  double start_;
  double width_;
  double density_;
};

// Adds the histogram of `from` to that of `to`, whose range holds its own. Each
// bin moves in parts, so that it can straddle two new ones.
void AddHistogram(const TensorStatistics& from, TensorStatistics& to) {
  constexpr int kParts = 16;
  const Bins source(from);
  const Bins target(to);
  double* counts = to.mutable_histogram()->mutable_data();
  for (int bin = 0; bin < from.histogram_size(); ++bin) {
    for (int part = 0; part < kParts; ++part) {
      const double middle = source.At(bin + ((part + 0.5) / kParts));
      counts[target.Of(middle)] += from.histogram(bin) / kParts;
    }
  }
}

void Widen(ValueRange range, TensorStatistics& seen) {
  if (seen.count() > 0) {
    if (range.min >= seen.min() && range.max <= seen.max()) return;
    range = {std::min(range.min, seen.min()), std::max(range.max, seen.max())};
  }
  const TensorStatistics narrow = seen;
  seen.set_min(range.min);
  seen.set_max(range.max);
  seen.clear_histogram();
  seen.mutable_histogram()->resize(kHistogramBins, 0);
  AddHistogram(narrow, seen);
}

void StartChannels(int channels, TensorStatistics& seen) {
  if (seen.channel_sum().empty()) {
    seen.mutable_channel_squares()->resize(channels, 0);
  }
  seen.mutable_channel_min()->resize(channels, kInfinity);
  seen.mutable_channel_max()->resize(channels, -kInfinity);
  seen.mutable_channel_sum()->resize(channels, 0);
}

// The squared error, in bins, of rounding to the middles of 256 equal cells
// that span the bins from `first` to `last`. Each bin is taken to be uniform.
double RoundingError(const TensorStatistics& seen, int first, int last) {
  constexpr double kCells = 256;
  const double cell = (last - first + 1) / kCells;
  // The integral of the squared distance to the nearest middle, up to `edge`.
  const auto integral = [&](int edge) {
    const double whole =
        std::clamp(std::floor((edge - first) / cell), 0.0, kCells - 1);
    const double rest = edge - first - ((whole + 0.5) * cell);
    return (whole * cell * cell * cell / 12) + (rest * rest * rest / 3);
  };
  double error = 0;
  double below = integral(0);
  for (int bin = 0; bin < kHistogramBins; ++bin) {
    const double above = integral(bin + 1);
    error += seen.histogram(bin) * (above - below);
    below = above;
  }
  return error;
}

// Trims thin slices of the population off whichever end shortens the range
// more, until the error grows. These are the steps of PyTorch's
// HistogramObserver, so the two stop at the same range.
ValueRange LeastErrorRange(const TensorStatistics& seen) {
  constexpr double kSlice = 1e-5;
  std::vector<double> through(kHistogramBins);
  std::partial_sum(seen.histogram().begin(), seen.histogram().end(),
                   through.begin());
  const double total = through.back();
  int first = 0;
  int last = kHistogramBins - 1;
  double least = std::numeric_limits<double>::infinity();
  for (double low = 0, high = 1; low < high;) {
    int left = first;
    int right = last;
    while (left < last && through[left] < (low + kSlice) * total) ++left;
    while (right > first && through[right] > (high - kSlice) * total) --right;
    if (left - first > last - right) {
      low += kSlice;
      right = last;
    } else {
      high -= kSlice;
      left = first;
    }
    if (left == first && right == last) continue;
    const double error = RoundingError(seen, left, right);
    if (error > least) break;
    least = error;
    first = left;
    last = right;
  }
  const Bins bins(seen);
  return {static_cast<float>(bins.At(first)),
          static_cast<float>(bins.At(last + 1))};
}

// The value that `share` of the population lies below.
float Quantile(const TensorStatistics& seen, double share) {
  double wanted = share * static_cast<double>(seen.count());
  for (int bin = 0; bin < kHistogramBins; ++bin) {
    const double here = seen.histogram(bin);
    if (here > wanted) {
      return static_cast<float>(Bins(seen).At(bin + (wanted / here)));
    }
    wanted -= here;
  }
  return seen.max();
}

}  // namespace

void Observe(absl::Span<const float> values, TensorStatistics& seen) {
  ValueRange range = {kInfinity, -kInfinity};
  size_t finite = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    range = {std::min(range.min, value), std::max(range.max, value)};
    ++finite;
  }
  seen.set_non_finite(seen.non_finite() + values.size() - finite);
  if (finite == 0) return;
  Widen(range, seen);
  seen.set_count(seen.count() + finite);
  const Bins bins(seen);
  std::vector<uint64_t> counts(kHistogramBins);
  for (const float value : values) {
    if (std::isfinite(value)) ++counts[bins.Of(value)];
  }
  for (int bin = 0; bin < kHistogramBins; ++bin) {
    seen.set_histogram(bin,
                       seen.histogram(bin) + static_cast<double>(counts[bin]));
  }
}

void ObserveChannels(absl::Span<const float> values, int channels, size_t run,
                     TensorStatistics& seen) {
  if (values.empty()) return;
  StartChannels(channels, seen);
  float* least = seen.mutable_channel_min()->mutable_data();
  float* greatest = seen.mutable_channel_max()->mutable_data();
  double* sums = seen.mutable_channel_sum()->mutable_data();
  auto& all_squares = *seen.mutable_channel_squares();
  while (!values.empty()) {
    for (int channel = 0; channel < channels; ++channel) {
      ValueRange range = {least[channel], greatest[channel]};
      double sum = 0;
      double squares = 0;
      for (const float value : values.first(run)) {
        range = {std::min(range.min, value), std::max(range.max, value)};
        sum += value;
        squares += double{value} * value;
      }
      least[channel] = range.min;
      greatest[channel] = range.max;
      sums[channel] += sum;
      if (channel < all_squares.size()) all_squares[channel] += squares;
      values.remove_prefix(run);
    }
  }
}

void MergeObservations(const TensorStatistics& shard, TensorStatistics& total) {
  total.set_non_finite(total.non_finite() + shard.non_finite());
  if (shard.count() == 0) return;
  Widen({shard.min(), shard.max()}, total);
  AddHistogram(shard, total);
  total.set_count(total.count() + shard.count());
  if (shard.channel_sum().empty()) return;
  StartChannels(shard.channel_sum_size(), total);
  for (int i = 0; i < shard.channel_sum_size(); ++i) {
    total.set_channel_min(i,
                          std::min(total.channel_min(i), shard.channel_min(i)));
    total.set_channel_max(i,
                          std::max(total.channel_max(i), shard.channel_max(i)));
    total.set_channel_sum(i, total.channel_sum(i) + shard.channel_sum(i));
  }
  if (shard.channel_squares().empty()) total.clear_channel_squares();
  for (int i = 0; i < total.channel_squares_size(); ++i) {
    total.set_channel_squares(
        i, total.channel_squares(i) + shard.channel_squares(i));
  }
}

ValueRange ObservedRange(const TensorStatistics& seen,
                         const proto::Settings::Activations& settings) {
  if (seen.count() == 0 || seen.min() == seen.max() ||
      settings.observer() == proto::Settings::MIN_MAX) {
    return {seen.min(), seen.max()};
  }
  if (settings.observer() == proto::Settings::HISTOGRAM) {
    return LeastErrorRange(seen);
  }
  const double share =
      (settings.has_percentile() ? settings.percentile() : kDefaultPercentile) /
      100;
  return {Quantile(seen, 1 - share), Quantile(seen, share)};
}

IntegerGrid ActivationGrid(const proto::Settings::Activations& settings) {
  const int64_t half = settings.reduce_range() ? 64 : 128;
  if (!settings.symmetric()) return {.max = (2 * half) - 1};
  return {
      .dtype = DType::kInt8, .min = -half, .max = half - 1, .symmetric = true};
}

}  // namespace graft
