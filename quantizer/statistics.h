#ifndef GRAFT_QUANTIZER_STATISTICS_H_
#define GRAFT_QUANTIZER_STATISTICS_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/quantizer/statistics.pb.h"  // IWYU pragma: export

namespace graft {

using Statistics = proto::Statistics;
using TensorStatistics = proto::TensorStatistics;

inline constexpr uint32_t kStatisticsVersion = 1;

// Fails for a newer version, or numbers that no calibration could have given.
absl::Status CheckStatistics(const Statistics& statistics);

// Fails unless both were taken from the same prepared model.
absl::Status CheckSameModel(const Statistics& a, const Statistics& b);

// Adds `shard` to `total`, which is empty or of the same model. Counts and
// extremes are exact; histograms over different ranges are resampled.
absl::Status MergeStatistics(const Statistics& shard, Statistics& total);

// Statistics are stored as a binary proto.
absl::StatusOr<Statistics> LoadStatistics(const std::string& path);
absl::Status SaveStatistics(const Statistics& statistics,
                            const std::string& path);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_STATISTICS_H_
