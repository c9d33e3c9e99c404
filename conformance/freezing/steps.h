#ifndef GRAFT_CONFORMANCE_FREEZING_STEPS_H_
#define GRAFT_CONFORMANCE_FREEZING_STEPS_H_

#include "absl/status/status.h"
#include "graft/conformance/corpus.h"
#include "graft/freezing/frozen_passes.h"

namespace graft::conformance {

// Runs `variant` as if graft lacked `pass`.
absl::Status RunWithout(FrozenPass pass, const Variant& variant);

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_FREEZING_STEPS_H_
