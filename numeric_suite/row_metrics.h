// Figures for each row of an output. All of these may throw.

#ifndef GRAFT_NUMERIC_SUITE_ROW_METRICS_H_
#define GRAFT_NUMERIC_SUITE_ROW_METRICS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>

#include "absl/status/statusor.h"

namespace graft {

// `tensor` as a matrix whose rows run along `axis`.
at::Tensor RowsAlong(const at::Tensor& tensor, int64_t axis);

// The KL divergence of each row of `actual` from that of `reference`. The rows
// are probabilities, or else their logarithms up to a constant. It is infinite
// for a NaN.
at::Tensor RowDivergences(const at::Tensor& reference, const at::Tensor& actual,
                          bool probabilities);

// A row is the last axis, or all of an image. Equal rows have 1, and others
// that are zero or not finite have 0.
at::Tensor RowCosines(const at::Tensor& reference, const at::Tensor& actual);

// `labels` as a vector of `rows` classes, each below `classes`. A negative one
// stands for no label.
absl::StatusOr<at::Tensor> CheckLabels(const c10::IValue& labels, int64_t rows,
                                       int64_t classes);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_ROW_METRICS_H_
