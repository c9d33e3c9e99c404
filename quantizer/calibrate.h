#ifndef GRAFT_QUANTIZER_CALIBRATE_H_
#define GRAFT_QUANTIZER_CALIBRATE_H_

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quantizer/statistics.h"

namespace graft {

struct CalibrateOptions {
  // Called after each call of the model.
  std::function<void(size_t done, size_t total)> progress = {};
};

// Runs `prepared`, which Prepare() made, on `data`, one call at a time and in
// constant memory. The model does not change. Fails if `data` is empty, holds a
// NaN, or holds an infinity that reaches an observer or an output; one that an
// attention mask absorbs does no harm.
absl::StatusOr<Statistics> Calibrate(const Model& prepared, const Dataset& data,
                                     const CalibrateOptions& options = {});

// The statistics of no calls, which only say what model they are of.
absl::StatusOr<Statistics> BlankStatistics(const Model& prepared);

// Stored statistics may have no entries for the inputs of 16-bit layers. This
// adds empty ones, with which those layers stay as they are. It checks nothing.
absl::StatusOr<Statistics> CompleteStatistics(const Model& prepared,
                                              const PatternTable& patterns,
                                              Statistics stored);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_CALIBRATE_H_
