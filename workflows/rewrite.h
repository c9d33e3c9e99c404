#ifndef GRAFT_WORKFLOWS_REWRITE_H_
#define GRAFT_WORKFLOWS_REWRITE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/agreement.h"
#include "graft/workflows/culprit.h"  // IWYU pragma: export
#include "graft/workflows/progress.h"

namespace graft {

struct RewriteJob {
  // What the result is compared with the original on. By default, the model's
  // own sample inputs.
  std::optional<Values> inputs = {};
  // False for rules that change values on purpose. The result must still run.
  bool verify = true;
  // Applies each rule once, in order of priority, rather than until none fires.
  bool once = false;
  // Brings the model into the normal form first, as a rule file may also ask.
  bool normalize = false;
  RewriteOptions limits = {};
  Progress progress = {};
  // If the check fails, bisects the rewrites: one more check for each halving.
  bool find_culprit = true;
};

struct RewriteOutcome {
  enum class Verdict : uint8_t {
    kOk,
    kUnsettled,   // A limit was reached; `rewrites` says which.
    kDiffers,     // See `agreement`.
    kDoesNotRun,  // The original does; see `failure`.
    kUncheckable  // The original does not run; see `failure`.
  };

  bool ok() const { return verdict == Verdict::kOk; }

  Verdict verdict = Verdict::kOk;
  RewriteReport rewrites = {};  // Over all methods.
  std::optional<Agreement> agreement = {};
  absl::Status failure = {};
  // The main method changed, and there were no inputs to check it on.
  bool unchecked = false;
  std::vector<std::string> warnings = {};
  std::optional<Culprit> culprit = {};  // Of a check that failed.
};

// What `graft rewrite` does between loading and saving: apply `rules` to every
// method, and compare the result with the original. A declared operator without
// a kernel makes that a warning, or an error if `job.inputs` are given. `model`
// changes only if the outcome is ok().
absl::StatusOr<RewriteOutcome> RewriteAndCheck(absl::Span<const Rule> rules,
                                               Model& model,
                                               const RewriteJob& job = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_REWRITE_H_
