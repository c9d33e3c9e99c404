// From the values that a tensor takes to its scale and zero point.

#ifndef GRAFT_QUANTIZER_OBSERVERS_H_
#define GRAFT_QUANTIZER_OBSERVERS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "graft/ops/encoding.h"  // IWYU pragma: export
#include "graft/quantizer/recipe.pb.h"
#include "graft/quantizer/statistics.pb.h"

namespace graft {

inline constexpr int kHistogramBins = 2048;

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

}  // namespace graft

#endif  // GRAFT_QUANTIZER_OBSERVERS_H_
