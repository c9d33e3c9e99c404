#include "graft/quantizer/statistics.h"

#include <cmath>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/mapped_file.h"
#include "graft/quantizer/observers.h"

namespace graft {
namespace {

bool AreClose(double a, double b) {
  return std::abs(a - b) <= 1e-7 * std::abs(a);
}

bool IsRange(float min, float max) {
  return std::isfinite(min) && std::isfinite(max) && min <= max;
}

bool IsPossible(const TensorStatistics& seen) {
  const int channels = seen.channel_sum_size();
  if (!IsRange(seen.min(), seen.max()) ||
      seen.histogram_size() != (seen.count() == 0 ? 0 : kHistogramBins) ||
      seen.channel_min_size() != channels ||
      seen.channel_max_size() != channels ||
      (!seen.channel_squares().empty() &&
       seen.channel_squares_size() != channels) ||
      !absl::c_all_of(seen.channel_squares(), [](double sum) {
        return std::isfinite(sum) && sum >= 0;
      })) {
    return false;
  }
  for (int i = 0; i < channels; ++i) {
    if (!IsRange(seen.channel_min(i), seen.channel_max(i)) ||
        !std::isfinite(seen.channel_sum(i))) {
      return false;
    }
  }
  return absl::c_all_of(seen.histogram(), [](double n) { return n >= 0; }) &&
         AreClose(static_cast<double>(seen.count()),
                  absl::c_accumulate(seen.histogram(), 0.0));
}

bool IsSameTensor(const TensorStatistics& a, const TensorStatistics& b) {
  return a.name() == b.name() &&
         (a.channel_sum().empty() || b.channel_sum().empty() ||
          a.channel_sum_size() == b.channel_sum_size());
}

}  // namespace

absl::Status CheckStatistics(const Statistics& statistics) {
  if (statistics.version() > kStatisticsVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("the statistics have version ", statistics.version(),
                     ", but this graft reads up to ", kStatisticsVersion));
  }
  for (const TensorStatistics& seen : statistics.tensors()) {
    if (!IsPossible(seen)) {
      return absl::DataLossError(absl::StrCat("the statistics of ", seen.name(),
                                              " are damaged; calibrate again"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSameModel(const Statistics& a, const Statistics& b) {
  const bool same_tensors =
      absl::c_equal(a.tensors(), b.tensors(), IsSameTensor);
  if (same_tensors && AreClose(a.weight_norm(), b.weight_norm())) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the statistics are of a model with other ",
      same_tensors ? "weights" : "layers", "; calibrate this one"));
}

absl::Status MergeStatistics(const Statistics& shard, Statistics& total) {
  ABSL_RETURN_IF_ERROR(CheckStatistics(shard));
  ABSL_RETURN_IF_ERROR(CheckStatistics(total));
  if (total.calls() == 0 && total.tensors().empty()) {
    total = shard;
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(CheckSameModel(total, shard));
  total.set_calls(total.calls() + shard.calls());
  for (int i = 0; i < shard.tensors_size(); ++i) {
    MergeObservations(shard.tensors(i), *total.mutable_tensors(i));
  }
  return absl::OkStatus();
}

absl::StatusOr<Statistics> LoadStatistics(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  Statistics statistics;
  if (!statistics.ParseFromString(bytes) || statistics.version() == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        path,
        ": this is not a file of statistics; `graft calibrate` makes one"));
  }
  ABSL_RETURN_IF_ERROR(InContext(path, CheckStatistics(statistics)));
  return statistics;
}

absl::Status SaveStatistics(const Statistics& statistics,
                            const std::string& path) {
  return WriteFileAtomically(path, statistics.SerializeAsString());
}

}  // namespace graft
