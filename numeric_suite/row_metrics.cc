#include "graft/numeric_suite/row_metrics.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <limits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/numeric_suite/metric.h"

namespace graft {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// How many elements are widened to float64 at a time.
constexpr int64_t kChunk = 1 << 17;

// `measure` takes some rows of both matrices, and gives a figure for each.
template <typename Measure>
at::Tensor ByChunks(const at::Tensor& reference, const at::Tensor& actual,
                    Measure measure) {
  const at::Tensor figures = at::empty({reference.size(0)}, at::kDouble);
  const int64_t step = std::max<int64_t>(1, kChunk / reference.size(1));
  for (int64_t first = 0; first < reference.size(0); first += step) {
    const auto part = [&](const at::Tensor& rows) {
      return rows.slice(0, first, first + step).to(at::kDouble);
    };
    part(figures).copy_(measure(part(reference), part(actual)));
  }
  return figures;
}

}  // namespace

at::Tensor RowsAlong(const at::Tensor& tensor, int64_t axis) {
  if (tensor.dim() == 0) return tensor.reshape({1, 1});
  return tensor.movedim(axis, -1).reshape({-1, tensor.size(axis)});
}

at::Tensor RowDivergences(const at::Tensor& reference, const at::Tensor& actual,
                          bool probabilities) {
  const auto logarithms = [&](const at::Tensor& rows) {
    // A probability that has underflowed is small, not impossible.
    return (probabilities
                ? rows.clamp_min(std::numeric_limits<float>::min()).log()
                : rows)
        .log_softmax(1);
  };
  return ByChunks(reference, actual,
                  [&](const at::Tensor& x, const at::Tensor& y) {
                    const at::Tensor log_p = logarithms(x);
                    const at::Tensor p = log_p.exp();
                    return log_p.sub(logarithms(y))
                        .mul_(p)
                        .masked_fill_(p.eq(0), 0)
                        .sum(1)
                        .nan_to_num_(kInfinity, kInfinity)
                        .clamp_min_(0);
                  });
}

at::Tensor RowCosines(const at::Tensor& reference, const at::Tensor& actual) {
  const auto rows = [](const at::Tensor& tensor) {
    return RowsAlong(tensor.dim() > 3 ? tensor.flatten(1) : tensor, -1);
  };
  return ByChunks(rows(reference), rows(actual),
                  [](const at::Tensor& x, const at::Tensor& y) {
                    return x.mul(y)
                        .sum(1)
                        .div_(x.norm(2, 1).mul(y.norm(2, 1)))
                        .nan_to_num_(0, 0, 0)
                        .clamp_(-1, 1)
                        .masked_fill_(x.eq(y).all(1), 1);
                  });
}

absl::StatusOr<at::Tensor> CheckLabels(const c10::IValue& labels, int64_t rows,
                                       int64_t classes) {
  if (!labels.isTensor() && !labels.isInt()) {
    return absl::InvalidArgumentError(kNeedsLabels);
  }
  const at::Tensor given = labels.isInt()
                               ? at::scalar_tensor(labels.toInt(), at::kLong)
                               : labels.toTensor();
  at::Tensor whole = given.to(at::kLong).flatten();
  if (whole.numel() != rows) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", whole.numel(), " labels for ", rows,
                     " rows of output; give the index of one class for each"));
  }
  if (whole.ne(given.flatten())
          .logical_or(whole.ge(classes))
          .any()
          .item<bool>()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a label is not the index of one of the output's ",
                     classes, " classes"));
  }
  return whole;
}

}  // namespace graft
