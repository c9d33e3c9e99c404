#ifndef GRAFT_QUANTIZER_SEARCH_HOLDOUT_H_
#define GRAFT_QUANTIZER_SEARCH_HOLDOUT_H_

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"

namespace graft {

// Two datasets that have no example in common.
struct Holdout {
  Dataset calibration;
  Dataset validation;
};

// These keep the labels of `data`.

// Sets aside a quarter of the calls of `data` (half of fewer than eight, and at
// most 64), evenly spaced. A single call is split by rows instead, each half
// repeated to its former size. Fails if there is only one row.
absl::StatusOr<Holdout> HoldOut(const Dataset& data);

// Three datasets that have no example in common.
struct DoubleHoldout {
  Dataset calibration;
  Dataset validation;
  Dataset check;
};

// Sets aside two such quarters. Of fewer than three calls, the last is split by
// rows. Fails if there are not three rows.
absl::StatusOr<DoubleHoldout> HoldOutTwice(const Dataset& data);

// The even calls of `data` and the odd ones, or the rows of a single call.
absl::StatusOr<Holdout> Halve(const Dataset& data);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_SEARCH_HOLDOUT_H_
