// What each word of a rule's `assumes` clause asks of its values.

#ifndef GRAFT_WORKFLOWS_CHECK_ASSUMPTIONS_H_
#define GRAFT_WORKFLOWS_CHECK_ASSUMPTIONS_H_

#include "absl/status/statusor.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/instance.h"
#include "graft/workflows/check/outcome.h"

namespace graft::checking {

inline constexpr absl::string_view kUnsignedZeros = "unsigned_zeros";

// `outcome` is the pattern's, and has kept the assumption's values. Fails for
// an unknown word.
absl::StatusOr<bool> IsKept(const BoundAssumption& assumption,
                            const Outcome& outcome);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_ASSUMPTIONS_H_
