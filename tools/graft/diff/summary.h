#ifndef GRAFT_TOOLS_GRAFT_DIFF_SUMMARY_H_
#define GRAFT_TOOLS_GRAFT_DIFF_SUMMARY_H_

#include "graft/tools/graft/command.h"
#include "graft/workflows/diff/diff.h"

namespace graft::cli {

// Prints each change, and how many there are of each kind.
void Summarize(const ModelDiff& diff, Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_DIFF_SUMMARY_H_
