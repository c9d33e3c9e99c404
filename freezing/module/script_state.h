#ifndef GRAFT_FREEZING_MODULE_SCRIPT_STATE_H_
#define GRAFT_FREEZING_MODULE_SCRIPT_STATE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/model/model.h"

namespace graft {

// FreezeModule() for a TorchScript model: the attributes that nothing writes
// become constants, and only `forward` and the methods in `preserve` remain. On
// failure the model is unchanged.
absl::Status FreezeScriptState(Model& model,
                               absl::Span<const std::string> preserve);

}  // namespace graft

#endif  // GRAFT_FREEZING_MODULE_SCRIPT_STATE_H_
