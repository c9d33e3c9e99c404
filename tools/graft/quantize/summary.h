#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_SUMMARY_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_SUMMARY_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "graft/tools/graft/command.h"
#include "graft/workflows/quantize.h"

namespace graft::cli {

// "1 call", "8 calls".
std::string CountOfCalls(size_t calls);

// Prints what became of each layer, and how the result measured. Fails as
// CheckMissed() unless the report is ok().
absl::Status Summarize(const QuantizeReport& report, Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_SUMMARY_H_
