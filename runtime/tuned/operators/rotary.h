#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_ROTARY_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_ROTARY_H_

#include "absl/status/statusor.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// A rotary position embedding of `x`, whose rows have an even length; see
// simd/rotary.h. Declines unless `cos` and `sin` broadcast to it.
absl::StatusOr<Operation> Rotary(const Operand& x, const Operand& cos,
                                 const Operand& sin);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_ROTARY_H_
