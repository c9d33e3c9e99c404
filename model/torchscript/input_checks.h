// TorchScript's signatures cannot state the dtype or shape of a tensor. A
// method that graft wrote starts with checks of them instead (version 1).

#ifndef GRAFT_MODEL_TORCHSCRIPT_INPUT_CHECKS_H_
#define GRAFT_MODEL_TORCHSCRIPT_INPUT_CHECKS_H_

#include <vector>

#include "graft/ir/type.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// Inserts code that raises unless `input`, a named tensor, has the dtype, rank
// and sizes that `type` states. Such checks must come first in their graph.
void InsertInputChecks(jit::Value& input, const Type& type);

// Erases those checks, and returns what they stated of each input of `graph`.
std::vector<Type> TakeInputChecks(jit::Graph& graph);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_INPUT_CHECKS_H_
