#include <iterator>
#include <string>

#include "absl/strings/match.h"
#include "graft/conformance/rewriter/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/rewriter.h"

namespace graft::conformance {
namespace {

absl::Status Replace(Trial& trial, const ReplaceStep& step) {
  ABSL_ASSIGN_OR_RETURN(const std::string pattern, trial.TakeFile("pattern"));
  ABSL_ASSIGN_OR_RETURN(const std::string replacement,
                        trial.TakeFile("replacement"));
  ABSL_ASSIGN_OR_RETURN(const Rule rule,
                        LoadRule(pattern, replacement,
                                 {.ignore_literals = step.ignore_literals()}));
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const ReplaceReport report,
                        ReplacePattern(rule, model->graph()));
  for (int i = 0; i < std::ssize(report.refusals); ++i) {
    const std::string& reason = report.refusals[i].reason;
    if (i >= step.refusal_size() ||
        !absl::StrContains(reason, step.refusal(i))) {
      return Mismatch("unexpected refusal: " + reason);
    }
  }
  ABSL_RETURN_IF_ERROR(ExpectEqual("refusals", step.refusal_size(),
                                   std::ssize(report.refusals)));
  return ExpectEqual("replaced", step.replaced(), std::ssize(report.replaced));
}

const bool kRegistered = RegisterStep(replace, Role::kCheck, Replace);

}  // namespace
}  // namespace graft::conformance
