// The work that a call does, whether it is float, quantized or fused.

#ifndef GRAFT_OPS_STEMS_H_
#define GRAFT_OPS_STEMS_H_

#include <string>
#include <vector>

#include "graft/ir/node.h"

namespace graft {

// The float operators that a call does the work of, in order: {"conv", "relu"}
// for `quantized.conv2d_relu`, and {"add"} for `aten.add_`. Never empty.
std::vector<std::string> Stems(const Node& node);

}  // namespace graft

#endif  // GRAFT_OPS_STEMS_H_
