#ifndef GRAFT_TOOLS_GRAFT_PARTITION_SUMMARY_H_
#define GRAFT_TOOLS_GRAFT_PARTITION_SUMMARY_H_

#include <string>
#include <vector>

#include "graft/model/regions/regions.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// Prints the regions, one for each of `files`, and the calls that are left out.
void Summarize(const PartitionedModel& partitioned,
               const std::vector<std::string>& files, Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_PARTITION_SUMMARY_H_
