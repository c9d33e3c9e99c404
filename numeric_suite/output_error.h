// The error of one model's outputs against another's.

#ifndef GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_
#define GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/error_metrics.h"

namespace graft {

struct OutputError {
  // That of the worst floating-point output, so that a large output cannot hide
  // a small one. Other outputs count only if there is none of floating point.
  double sqnr_db = kIdenticalSqnrDb;
  // One for each output, in flattened order.
  std::vector<ErrorMetrics> outputs = {};
  // If the first output is a matrix of scores: the share of its rows whose
  // largest element is in the same place.
  std::optional<double> top1_agreement = {};
};

// Pools the error of the outputs of any number of calls.
class OutputErrorAccumulator {
 public:
  // Fails if the two differ in number or in shape.
  absl::Status Add(const Values& reference, const Values& actual);

  OutputError error() const;

 private:
  struct Output {
    ErrorAccumulator error;
    bool floating = false;
  };

  std::vector<Output> outputs_;
  int64_t rows_ = 0;
  int64_t agreeing_rows_ = 0;
};

// Calls copies of both models on each of `inputs`, on the interpreter. Neither
// model changes. `progress`, if set, is told after each call.
absl::StatusOr<OutputError> MeasureOutputError(
    const Model& reference, const Model& other, const Dataset& inputs,
    const std::function<void(size_t done, size_t total)>& progress = {});

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_
