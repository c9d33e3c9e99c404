#ifndef GRAFT_MODEL_AUTOCAST_H_
#define GRAFT_MODEL_AUTOCAST_H_

#include "graft/ir/node.h"

namespace graft {

// True if a `with torch.autocast(...)` region of the graph may change the
// dtypes that `node` computes in. For each device the innermost region decides,
// so one with enabled=False changes nothing, and undoes those around it.
bool IsUnderAutocast(const Node& node);

}  // namespace graft

#endif  // GRAFT_MODEL_AUTOCAST_H_
