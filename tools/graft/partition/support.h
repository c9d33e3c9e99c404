// How a user says what a back end supports.

#ifndef GRAFT_TOOLS_GRAFT_PARTITION_SUPPORT_H_
#define GRAFT_TOOLS_GRAFT_PARTITION_SUPPORT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::cli {

// The names in comma-separated `lists`. Takes PyTorch's other spellings too:
// "aten::relu", "torch.ops.aten.relu" and "relu".
std::vector<std::string> OperatorNames(const std::vector<std::string>& lists);

// The table in the file `name`, or else the built-in one of that name.
absl::StatusOr<PatternTable> LoadBackendTable(const std::string& name);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_PARTITION_SUPPORT_H_
