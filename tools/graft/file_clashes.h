#ifndef GRAFT_TOOLS_GRAFT_FILE_CLASHES_H_
#define GRAFT_TOOLS_GRAFT_FILE_CLASHES_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// A usage error if a file that parsed `options` write is one that another of
// them writes, or reads as content of another kind: under any spelling, through
// a link, or as one of the files of a folder of inputs.
absl::Status CheckFileClashes(absl::Span<const Option> options);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_FILE_CLASHES_H_
