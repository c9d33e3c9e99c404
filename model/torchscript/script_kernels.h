#ifndef GRAFT_MODEL_TORCHSCRIPT_SCRIPT_KERNELS_H_
#define GRAFT_MODEL_TORCHSCRIPT_SCRIPT_KERNELS_H_

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"
#include "graft/model/torchscript/type_table.h"

namespace graft {

// The kernel of a primitive that only TorchScript has; empty for any other
// node, and for `prim.If` and `prim.Loop`, which the interpreter runs itself.
absl::StatusOr<Kernel> ScriptKernel(const Node& node, const TypeTable& types);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SCRIPT_KERNELS_H_
