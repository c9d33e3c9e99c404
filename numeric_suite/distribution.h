// The range and the histogram of a stream of tensors, in constant memory.

#ifndef GRAFT_NUMERIC_SUITE_DISTRIBUTION_H_
#define GRAFT_NUMERIC_SUITE_DISTRIBUTION_H_

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"

namespace graft {

struct Distribution {
  // Of the finite elements; zero if there is none.
  double min = 0;
  double max = 0;
  int64_t non_finite = 0;
  // Bin `i` starts at `start + i * bin_width`. A large tensor is counted from
  // evenly spaced samples, each of which stands for its neighbours.
  double start = 0;
  double bin_width = 1;
  std::vector<int64_t> counts = {};
};

class DistributionAccumulator {
 public:
  static constexpr int kMaxBins = 64;
  static constexpr int64_t kMaxSamples = int64_t{1} << 13;  // For each tensor.

  // `tensor` is dense and of a floating-point dtype.
  absl::Status Add(const at::Tensor& tensor);

  // Widens the bins of both until they are the same.
  static void Align(DistributionAccumulator& a, DistributionAccumulator& b);

  Distribution distribution() const;

 private:
  // Makes the bins span zero, `low` and `high`.
  void Cover(double low, double high);
  int BinOf(double value) const;

  bool empty_ = true;
  double min_ = 0;
  double max_ = 0;
  int64_t non_finite_ = 0;
  // Bins are 2^exponent_ wide and have an edge at zero, so that doubling them
  // is exact.
  int exponent_ = -126;
  double low_ = 0;
  double high_ = 0;
  std::array<int64_t, 2 * kMaxBins> counts_ = {};  // Zero is in the middle.
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_DISTRIBUTION_H_
