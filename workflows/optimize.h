#ifndef GRAFT_WORKFLOWS_OPTIMIZE_H_
#define GRAFT_WORKFLOWS_OPTIMIZE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/freezing/freeze.h"
#include "graft/model/model.h"
#include "graft/runtime/agreement.h"
#include "graft/workflows/culprit.h"  // IWYU pragma: export
#include "graft/workflows/progress.h"

namespace graft {

struct OptimizeOptions {
  // `folds.example_inputs` are also the inputs of the check. By default they
  // are the model's own sample inputs.
  FreezeOptions freeze = {};
  // False to leave the mode as it is, and keep only `forward`, as Freeze()
  // does.
  bool to_eval_mode = true;
  bool verify = true;
  Progress progress = {};
  // If the check fails, bisects the rewrites: one more check for each halving.
  bool find_culprit = true;
};

struct OptimizeReport {
  // False if the result differs from the original.
  bool ok() const { return !agreement || agreement->ok(); }

  std::map<std::string, int> switched = {};  // To eval mode: calls, by rule.
  FoldReport folds = {};
  // The methods, attributes and submodules that the result no longer offers.
  std::vector<std::string> dropped = {};
  // Nothing if there were no inputs to check on, or `verify` was false.
  std::optional<Agreement> agreement = {};
  std::vector<std::string> warnings = {};
  std::optional<Culprit> culprit = {};  // Of a check that failed.
};

// What `graft optimize` and `graft freeze` do between loading and saving:
// switch to eval mode, freeze, fold, and compare the result with the original.
// `model` changes only if the report is ok().
absl::StatusOr<OptimizeReport> OptimizeAndCheck(
    Model& model, const OptimizeOptions& options = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_OPTIMIZE_H_
