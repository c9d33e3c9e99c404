#ifndef GRAFT_MODEL_KERNEL_CHECK_H_
#define GRAFT_MODEL_KERNEL_CHECK_H_

#include "absl/status/status.h"
#include "graft/ir/node.h"

namespace graft {

// Fails with kUnimplemented if `node` calls a declared operator that cannot
// run: it has no kernel for the CPU, or only under another overload or
// signature. OK for any other node.
absl::Status CheckKernel(const Node& node);

}  // namespace graft

#endif  // GRAFT_MODEL_KERNEL_CHECK_H_
