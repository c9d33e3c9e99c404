// From the values that a tensor takes to its scale and zero point.

#ifndef GRAFT_QUANTIZER_OBSERVERS_H_
#define GRAFT_QUANTIZER_OBSERVERS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "graft/ir/type.h"
#include "graft/quantizer/recipe.pb.h"
#include "graft/quantizer/statistics.pb.h"

namespace graft {

inline constexpr int kHistogramBins = 2048;

struct ValueRange {
  float min = 0;
  float max = 0;
};

// The integers that a tensor is rounded to.
struct IntegerGrid {
  DType dtype = DType::kUInt8;
  int64_t min = 0;
  int64_t max = 255;
  bool symmetric = false;  // Its zero point is 0.
};

// The integer q stands for (q - zero_point) * scale.
struct GridParameters {
  float scale = 1;
  int64_t zero_point = 0;
};

// Adds `values` to the counts, the extremes and the histogram of `seen`.
void Observe(absl::Span<const float> values, proto::TensorStatistics& seen);

// Adds finite `values`, laid out as [any, channels, run], to the channels of
// `seen`, which has that many or none yet.
void ObserveChannels(absl::Span<const float> values, int channels, size_t run,
                     proto::TensorStatistics& seen);

// Adds `shard` to `total`. Where both have channels, they have equally many.
void MergeObservations(const proto::TensorStatistics& shard,
                       proto::TensorStatistics& total);

// The range that the observer named in `settings` makes of `seen`. It is always
// finite.
ValueRange ObservedRange(const proto::TensorStatistics& seen,
                         const proto::Settings::Activations& settings);

IntegerGrid ActivationGrid(const proto::Settings::Activations& settings);

// Spreads `range`, widened to hold zero, over `grid`, as PyTorch does.
GridParameters FitGrid(ValueRange range, const IntegerGrid& grid);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_OBSERVERS_H_
