// The operators that PyTorch implements in Python, and so LibTorch lacks. Each
// function returns an empty kernel for a node that is not one of its own.

#ifndef GRAFT_RUNTIME_BUILTIN_KERNELS_H_
#define GRAFT_RUNTIME_BUILTIN_KERNELS_H_

#include "absl/status/statusor.h"
#include "graft/ir/node.h"
#include "graft/model/source.h"

namespace graft {

// The higher-order operators, prim.If and prim.Loop.
absl::StatusOr<Kernel> ControlFlowKernel(const Node& node);
// Python's arithmetic on numbers: operator.*, math.* and torch.sym_*.
Kernel ScalarKernel(const Node& node);
// quantized_decomposed.*
Kernel QuantizedKernel(const Node& node);

inline absl::StatusOr<Kernel> BuiltinKernel(const Node& node) {
  if (Kernel kernel = ScalarKernel(node)) return kernel;
  if (Kernel kernel = QuantizedKernel(node)) return kernel;
  return ControlFlowKernel(node);
}

}  // namespace graft

#endif  // GRAFT_RUNTIME_BUILTIN_KERNELS_H_
