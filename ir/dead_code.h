#ifndef GRAFT_IR_DEAD_CODE_H_
#define GRAFT_IR_DEAD_CODE_H_

#include "graft/ir/graph.h"

namespace graft {

// Erases the nodes whose results and writes nobody can see, and returns their
// number. Placeholders, assertions, barriers and draws of random numbers stay.
int EliminateDeadCode(Graph& graph);

}  // namespace graft

#endif  // GRAFT_IR_DEAD_CODE_H_
