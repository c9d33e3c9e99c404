// The error of one model's outputs against another's.

#ifndef GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_
#define GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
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
  bool any_floating = true;
  // Why some outputs could not be compared, as where their sizes depend on
  // their values; else empty. `sqnr_db` is then kNoSignalSqnrDb.
  std::string mismatch = {};
  // Those of `outputs` that therefore mean nothing.
  std::vector<size_t> mismatched = {};
};

// Pools the error of the outputs of any number of calls.
class OutputErrorAccumulator {
 public:
  // Fails if the two differ in number or in shape.
  absl::Status Add(const Values& reference, const Values& actual);
  // Notes in the error, instead, what may differ from call to call: shapes, and
  // the lengths of lists.
  absl::Status AddWhatMatches(const Values& reference, const Values& actual);

  OutputError error() const;

 private:
  struct Output {
    ErrorAccumulator error;
    bool floating = false;
    bool mismatched = false;
  };

  // Returns the first mismatch, having added the rest. May throw.
  std::string AddFlat(const Values& reference, const Values& actual);

  std::vector<Output> outputs_;
  std::string mismatch_;
  int64_t rows_ = 0;
  int64_t agreeing_rows_ = 0;
};

// Calls copies of both models on each of `inputs`, on the interpreter and with
// the same random numbers. Neither model changes. `progress`, if set, is told
// after each call.
absl::StatusOr<OutputError> MeasureOutputError(
    const Model& reference, const Model& other, const Dataset& inputs,
    const std::function<void(size_t done, size_t total)>& progress = {});

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_
