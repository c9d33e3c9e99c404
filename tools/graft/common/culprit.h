#ifndef GRAFT_TOOLS_GRAFT_COMMON_CULPRIT_H_
#define GRAFT_TOOLS_GRAFT_COMMON_CULPRIT_H_

#include <optional>
#include <string>

#include "graft/tools/graft/command.h"
#include "graft/workflows/culprit.h"

namespace graft::cli {

// Prints what bisection found, and returns a clause for the error's message.
std::string ReportCulprit(const std::optional<Culprit>& culprit, Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMMON_CULPRIT_H_
