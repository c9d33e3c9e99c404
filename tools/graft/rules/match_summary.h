#ifndef GRAFT_TOOLS_GRAFT_RULES_MATCH_SUMMARY_H_
#define GRAFT_TOOLS_GRAFT_RULES_MATCH_SUMMARY_H_

#include "graft/tools/graft/command.h"
#include "graft/workflows/match.h"

namespace graft::cli {

// Prints the matches. With `explain` every near miss follows, and else only the
// nearest of a pattern without matches.
void Summarize(const MatchReport& report, bool explain, Output output);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_RULES_MATCH_SUMMARY_H_
