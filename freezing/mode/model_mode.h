#ifndef GRAFT_FREEZING_MODE_MODEL_MODE_H_
#define GRAFT_FREEZING_MODE_MODEL_MODE_H_

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/rewriter/mode.h"  // IWYU pragma: export

namespace graft {

// Makes `model`, of either format, behave as its module does after train() or
// eval(). On failure the model is unchanged.
absl::StatusOr<ModeReport> SetMode(Mode mode, Model& model,
                                   const ModeOptions& options = {});

}  // namespace graft

#endif  // GRAFT_FREEZING_MODE_MODEL_MODE_H_
