#ifndef GRAFT_TOOLS_GRAFT_COMMON_SWITCHED_H_
#define GRAFT_TOOLS_GRAFT_COMMON_SWITCHED_H_

#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// For a command that needs eval mode: if it had to switch the model from
// `path`, says so on standard error. Adds to the counts in
// output.json["switched"].
void ReportSwitch(absl::string_view path,
                  const std::map<std::string, int>& switched, Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMMON_SWITCHED_H_
