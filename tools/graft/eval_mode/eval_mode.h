#ifndef GRAFT_TOOLS_GRAFT_EVAL_MODE_EVAL_MODE_H_
#define GRAFT_TOOLS_GRAFT_EVAL_MODE_EVAL_MODE_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/model/model.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// Switches `model`, which came from `path`, for a command that needs eval mode.
// If that changes anything, says so on standard error and adds to the counts in
// output.json["switched"]. Fails where only the user can tell the mode.
absl::Status SwitchToEvalMode(absl::string_view path, Model& model,
                              Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_EVAL_MODE_EVAL_MODE_H_
