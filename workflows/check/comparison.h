#ifndef GRAFT_WORKFLOWS_CHECK_COMPARISON_H_
#define GRAFT_WORKFLOWS_CHECK_COMPARISON_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/instance.h"
#include "graft/workflows/check/report.h"

namespace graft::checking {

struct Verdict {
  // Why the example does not count: it breaks an assumption, or the pattern
  // fails on it. Else empty.
  std::string skipped = {};
  std::optional<Counterexample> counterexample = {};  // Without its Python.
  // A result shares memory only in the replacement, which was let pass.
  bool needs_copy = false;
  int runs = 2;  // Of either side, which is what the verdict cost.
};

// Runs both sides. Fails with kUnimplemented if the replacement calls an
// operator that has no kernel. May throw.
absl::StatusOr<Verdict> Compare(const Instance& instance,
                                const Example& example, bool strict_aliasing);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_COMPARISON_H_
