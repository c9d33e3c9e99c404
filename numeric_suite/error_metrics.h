// How far one stream of tensors is from another, in constant memory.

#ifndef GRAFT_NUMERIC_SUITE_ERROR_METRICS_H_
#define GRAFT_NUMERIC_SUITE_ERROR_METRICS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace graft {

// SQNR is clamped to these, so that it is always a number.
inline constexpr double kIdenticalSqnrDb = 300;
inline constexpr double kNoSignalSqnrDb = -300;

// No field is ever NaN. Elements that are the same infinity, or NaN, on both
// sides agree and are left out. The edge cases are:
//
//                                 sqnr_db           cosine  max_abs_error
//   identical, or empty           kIdenticalSqnrDb  1       0
//   only the reference is zero    kNoSignalSqnrDb   0       as measured
//   only the other side is zero   0                 0       as measured
//   non_finite_mismatches > 0     kNoSignalSqnrDb   0       infinity
struct ErrorMetrics {
  // 10 log10(sum of reference^2 / sum of difference^2), over all elements.
  double sqnr_db = kIdenticalSqnrDb;
  double cosine = 1;
  double max_abs_error = 0;
  int64_t elements = 0;
  // Elements that differ and are infinite or NaN on at least one side.
  int64_t non_finite_mismatches = 0;
};

// Pools the error of any number of pairs of tensors, and keeps none of them.
class ErrorAccumulator {
 public:
  // Takes any dtypes; quantized tensors count as the reals that they stand
  // for. Fails, adding nothing, if the shapes differ.
  absl::Status Add(const at::Tensor& reference, const at::Tensor& actual);

  ErrorMetrics metrics() const;

 private:
  // On x86-64, it holds the square of any double.
  using Wide = long double;  // NOLINT(google-runtime-float)

  template <typename T>
  void AddOneByOne(const T* reference, const T* actual, int64_t size);
  // False, having added nothing, if an element is not finite.
  bool AddFinite(const float* reference, const float* actual, int64_t size);

  Wide reference_energy_ = 0;
  Wide actual_energy_ = 0;
  Wide noise_energy_ = 0;
  double max_abs_error_ = 0;
  int64_t elements_ = 0;
  int64_t non_finite_mismatches_ = 0;
};

// The error of one pair.
absl::StatusOr<ErrorMetrics> MeasureError(const at::Tensor& reference,
                                          const at::Tensor& actual);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_ERROR_METRICS_H_
