// What the tuned engine's bfloat16 products cost in accuracy.

#ifndef GRAFT_NUMERIC_SUITE_BFLOAT16_H_
#define GRAFT_NUMERIC_SUITE_BFLOAT16_H_

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/comparison.h"

namespace graft {

// As Compare(), with `other` in bfloat16; it may be `reference` itself. The
// output's error is the engine's own, and so are the latencies that `timed`
// adds. The layers' errors are simulated, by rounding the input and the weight
// of those that the engine multiplies in bfloat16 on the first call. Fails on a
// processor without such instructions.
absl::StatusOr<Comparison> CompareInBfloat16(
    const Model& reference, const Model& other, const Dataset& inputs,
    bool timed, const CompareOptions& options = {});

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_BFLOAT16_H_
