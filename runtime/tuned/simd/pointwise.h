#ifndef GRAFT_RUNTIME_TUNED_SIMD_POINTWISE_H_
#define GRAFT_RUNTIME_TUNED_SIMD_POINTWISE_H_

#include <vector>

#include "graft/runtime/tuned/dataflow/arithmetic.h"
#include "graft/runtime/tuned/simd/format.h"

namespace graft::tuned {

// Applies a chain of stages in one pass over memory, a tile at a time.
class PointwiseKernel {
 public:
  // `operands` are the inputs and then the output, with equal sizes and any
  // strides. The chain starts from the first.
  PointwiseKernel(std::vector<Format> operands, std::vector<Stage> stages);

  // `data` runs parallel to the operands. The output may be an input that has
  // its geometry.
  void Run(void* const* data) const;

 private:
  std::vector<Format> operands_;
  std::vector<Stage> stages_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_POINTWISE_H_
