#ifndef GRAFT_WORKFLOWS_CHECK_RUNNER_H_
#define GRAFT_WORKFLOWS_CHECK_RUNNER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/runtime/node_call.h"
#include "graft/workflows/check/dice.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/form.h"
#include "graft/workflows/check/proposals.h"

namespace graft::checking {

// Finds operands on which a form runs, by running it one call at a time and
// guessing again where a call fails.
class Runner {
 public:
  // Fails if the form calls an operator that has no kernel.
  static absl::StatusOr<Runner> Create(Form form);

  const Form& form() const { return form_; }

  // Binds the operands of `example` that are unbound, and replaces any that a
  // call does not accept. Returns the types of the form's values by id, or the
  // last failure. Adds the cost of the calls to `work`.
  absl::StatusOr<std::vector<Type>> Complete(const Theme& theme, Dice& dice,
                                             Example& example,
                                             int64_t& work) const;

 private:
  class Pass;

  explicit Runner(Form form) : form_(std::move(form)) {}

  Form form_;
  std::vector<NodeCall> calls_;  // Parallel to form_.calls.
};

// Fails for a call that would end the process with a signal, where other calls
// throw: the lowest integer divided by -1, or a native batch norm whose
// statistics do not fit.
absl::Status CheckSurvivable(const Node& call,
                             absl::Span<const c10::IValue> operands);
bool IsUnsurvivable(const absl::Status& status);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_RUNNER_H_
