#ifndef GRAFT_WORKFLOWS_DIFF_ENCODINGS_H_
#define GRAFT_WORKFLOWS_DIFF_ENCODINGS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "graft/ir/node.h"

namespace graft {

// How the operands of `call` are stored: "int8 weights by channel, uint8
// inputs". Empty if none is dequantized. `is_weight` tells the two apart.
std::string DescribeEncodings(const Node& call,
                              absl::FunctionRef<bool(const Node&)> is_weight);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_DIFF_ENCODINGS_H_
