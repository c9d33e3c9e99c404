#ifndef GRAFT_WORKFLOWS_CULPRIT_H_
#define GRAFT_WORKFLOWS_CULPRIT_H_

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/rewriter/rewrite_log.h"
#include "graft/runtime/agreement.h"
#include "graft/workflows/progress.h"

namespace graft {

// The rewrite at which a model goes wrong: the check passes with those before
// it, and fails with it.
struct Culprit {
  // "rule fast_gelu at blocks.3.act (rewrite 17 of 200)".
  std::string ToString() const;

  // Both are empty if the check fails before the first rewrite, and the layer
  // is for a pass that does not say where it edits.
  std::string rule = {};
  std::string layer = {};
  size_t number = 0;  // From 1.
  size_t rewrites = 0;
  // The largest difference without it. If that is not far below the one with
  // it, small errors have added up.
  double error_before = 0;
  Agreement with =
      {};  // If the model then fails to run, the mismatch says why.
};

// Bisects the rewrites in `log`, whose result failed its check as `failure`
// says. `replay` does the job again, with a log that ends it early, and checks.
Culprit FindCulprit(
    const RewriteLog& log, const absl::StatusOr<Agreement>& failure,
    absl::FunctionRef<absl::StatusOr<Agreement>(RewriteLog& shorter)> replay,
    const Progress& progress = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_CULPRIT_H_
