#ifndef GRAFT_WORKFLOWS_TIMELINE_H_
#define GRAFT_WORKFLOWS_TIMELINE_H_

#include <string>

#include "graft/runtime/tuned/plan.h"

namespace graft {

// Plan::timeline in the Chrome trace format, which Perfetto opens: a track for
// each thread, and a slice for each span. `plan` comes from the Profile() of an
// Engine or a Session.
std::string PlanToChromeTrace(const Plan& plan);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_TIMELINE_H_
