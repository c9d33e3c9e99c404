// Compares a model with tensors that were logged elsewhere, such as on a
// device. tensor_names.h says which tensor each name means.

#ifndef GRAFT_NUMERIC_SUITE_LOGGED_COMPARE_LOGGED_H_
#define GRAFT_NUMERIC_SUITE_LOGGED_COMPARE_LOGGED_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/model/tensor_file.h"
#include "graft/numeric_suite/comparison.h"  // IWYU pragma: export

namespace graft {

// The tensors that were logged in the call of that index, by name. It is asked
// once for each call, in order.
using LoggedCalls =
    std::function<absl::StatusOr<std::vector<NamedValue>>(size_t call)>;

// The tensor files of a folder, in name order, or a single one. Fails unless
// there are `calls` of them.
absl::StatusOr<LoggedCalls> OpenLoggedCalls(const std::string& path,
                                            size_t calls);

// Runs copies of `model`, as it is, on each of `inputs`. Any subset of the
// layers may be logged, and each one that is gets two errors:
//
//   cumulative  against the model's own run;
//   local       against a run in which each logged tensor takes the place of
//   the
//               model's, so that a fault shows in one layer and not in the
//               next.
//
// The outputs of that second run stand for the device's. A name that means
// nothing in `model` is listed as unmatched. Fails, naming the layer, for a
// tensor of another shape, and fails if no name means anything.
absl::StatusOr<Comparison> CompareWithLogged(
    const Model& model, const Dataset& inputs, const LoggedCalls& logged,
    const CompareOptions& options = {});

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_LOGGED_COMPARE_LOGGED_H_
