// A comparison as text for a terminal.

#ifndef GRAFT_TOOLS_GRAFT_COMPARE_TABLES_H_
#define GRAFT_TOOLS_GRAFT_COMPARE_TABLES_H_

#include <string>

#include "graft/numeric_suite/comparison.h"

namespace graft::cli {

struct TableOptions {
  bool every_row = false;  // If not, a long table has only its first rows.
  bool costs = false;
  bool notes = false;
};

// The layers, worst first, then the outputs and the diagnosis.
std::string FormatComparison(const Comparison& comparison,
                             const TableOptions& options);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMPARE_TABLES_H_
