#include "graft/numeric_suite/error_metrics.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"

namespace graft {
namespace {

// Independent partial sums, which the compiler turns into vectors.
constexpr int64_t kLanes = 4;

struct LaneSums {
  std::array<double, kLanes> xx;
  std::array<double, kLanes> yy;
  std::array<double, kLanes> noise;
  std::array<double, kLanes> peak;  // The largest squared difference.
};

#if defined(__x86_64__)
[[gnu::target_clones("avx2", "default")]]
#endif
LaneSums SumInLanes(const float* xs, const float* ys, int64_t size) {
  LaneSums sums = {};
  for (int64_t i = 0; i < size; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const double x = xs[i + lane];
      const double y = ys[i + lane];
      const double square = (x - y) * (x - y);
      sums.xx[lane] += x * x;
      sums.yy[lane] += y * y;
      sums.noise[lane] += square;
      sums.peak[lane] = sums.peak[lane] > square ? sums.peak[lane] : square;
    }
  }
  return sums;
}

at::Tensor AsReals(const at::Tensor& tensor) {
  if (tensor.is_quantized()) return tensor.dequantize();
  if (tensor.is_complex()) return at::view_as_real(tensor.resolve_conj());
  return tensor.layout() == at::kStrided ? tensor : tensor.to_dense();
}

bool FitsInFloat(const at::Tensor& tensor) {
  return tensor.element_size() < 4 || tensor.scalar_type() == at::kFloat;
}

}  // namespace

template <typename T>
void ErrorAccumulator::AddOneByOne(const T* reference, const T* actual,
                                   int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    const Wide x = reference[i];
    const Wide y = actual[i];
    if (!std::isfinite(x) || !std::isfinite(y)) {
      if (x != y && !(std::isnan(x) && std::isnan(y))) ++non_finite_mismatches_;
      continue;
    }
    reference_energy_ += x * x;
    actual_energy_ += y * y;
    noise_energy_ += (x - y) * (x - y);
    max_abs_error_ =
        std::max(max_abs_error_, static_cast<double>(std::abs(x - y)));
  }
}

bool ErrorAccumulator::AddFinite(const float* reference, const float* actual,
                                 int64_t size) {
  const int64_t whole = size - (size % kLanes);
  const LaneSums sums = SumInLanes(reference, actual, whole);
  if (!std::ranges::all_of(sums.noise,
                           [](double x) { return std::isfinite(x); })) {
    return false;
  }
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    reference_energy_ += sums.xx[lane];
    actual_energy_ += sums.yy[lane];
    noise_energy_ += sums.noise[lane];
    max_abs_error_ = std::max(max_abs_error_, std::sqrt(sums.peak[lane]));
  }
  AddOneByOne(reference + whole, actual + whole, size - whole);
  return true;
}

absl::Status ErrorAccumulator::Add(const at::Tensor& reference,
                                   const at::Tensor& actual) {
  return CatchExceptions([&]() -> absl::Status {
    at::Tensor x = AsReals(reference);
    at::Tensor y = AsReals(actual);
    if (x.sizes() != y.sizes()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the shapes [", absl::StrJoin(x.sizes(), ","), "] and [",
                       absl::StrJoin(y.sizes(), ","), "] differ"));
    }
    const bool narrow = FitsInFloat(x) && FitsInFloat(y);
    x = x.to(narrow ? at::kFloat : at::kDouble).resolve_neg();
    y = y.to(narrow ? at::kFloat : at::kDouble).resolve_neg();
    // Any order will do, as long as both sides have the same.
    if (x.strides() != y.strides() || !x.is_non_overlapping_and_dense()) {
      x = x.contiguous();
      y = y.contiguous();
    }
    const int64_t size = x.numel();
    elements_ += size;
    if (!narrow) {
      AddOneByOne(x.const_data_ptr<double>(), y.const_data_ptr<double>(), size);
    } else if (!AddFinite(x.const_data_ptr<float>(), y.const_data_ptr<float>(),
                          size)) {
      AddOneByOne(x.const_data_ptr<float>(), y.const_data_ptr<float>(), size);
    }
    return absl::OkStatus();
  });
}

ErrorMetrics ErrorAccumulator::metrics() const {
  ErrorMetrics metrics = {.max_abs_error = max_abs_error_,
                          .elements = elements_,
                          .non_finite_mismatches = non_finite_mismatches_};
  if (non_finite_mismatches_ > 0) {
    metrics.sqnr_db = kNoSignalSqnrDb;
    metrics.cosine = 0;
    metrics.max_abs_error = std::numeric_limits<double>::infinity();
    return metrics;
  }
  if (noise_energy_ == 0) return metrics;
  metrics.sqnr_db = std::clamp(
      static_cast<double>(10 * std::log10(reference_energy_ / noise_energy_)),
      kNoSignalSqnrDb, kIdenticalSqnrDb);
  // |x - y|^2 = |x|^2 + |y|^2 - 2 x.y
  const Wide dot = (reference_energy_ + actual_energy_ - noise_energy_) / 2;
  const Wide norms = std::sqrt(reference_energy_ * actual_energy_);
  metrics.cosine =
      norms == 0 ? 0 : std::clamp(static_cast<double>(dot / norms), -1.0, 1.0);
  return metrics;
}

absl::StatusOr<ErrorMetrics> MeasureError(const at::Tensor& reference,
                                          const at::Tensor& actual) {
  ErrorAccumulator accumulator;
  ABSL_RETURN_IF_ERROR(accumulator.Add(reference, actual));
  return accumulator.metrics();
}

}  // namespace graft
