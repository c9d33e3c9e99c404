// Runs a parsed command: the options that all share, and what is printed.

#ifndef GRAFT_TOOLS_GRAFT_INVOKE_H_
#define GRAFT_TOOLS_GRAFT_INVOKE_H_

#include <string>
#include <vector>

#include "graft/tools/graft/command.h"

namespace graft::cli {

struct CommonOptions {
  std::vector<Option> Describe();

  bool json = false;
  int threads = 0;  // 0 leaves the choice to LibTorch.
  std::vector<std::string> op_libraries;
};

// Returns the exit status.
int Invoke(Command& command, const CommonOptions& options);

// "graft 0.1.0 (LibTorch 2.13.0)".
std::string Version();

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_INVOKE_H_
