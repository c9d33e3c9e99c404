#ifndef GRAFT_TOOLS_GRAFT_COMMON_PATTERN_TABLE_FILE_H_
#define GRAFT_TOOLS_GRAFT_COMMON_PATTERN_TABLE_FILE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::cli {

// The table that --patterns names; nothing for an empty `path`. Fails for one
// under which nothing could be quantized, or with an ATen operator that is
// none.
absl::StatusOr<std::optional<PatternTable>> LoadPatternTable(
    const std::string& path);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMMON_PATTERN_TABLE_FILE_H_
