#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_PROGRESS_LOG_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_PROGRESS_LOG_H_

#include "graft/workflows/progress.h"

namespace graft::cli {

// `bar` if standard error is a terminal. Else it is a log, which gets a line
// every few seconds, and with `every_stage` one as each stage begins.
Progress WithLog(Progress bar, bool every_stage);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_PROGRESS_LOG_H_
