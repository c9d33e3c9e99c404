#ifndef GRAFT_RUNTIME_TUNED_SIMD_POOLING_H_
#define GRAFT_RUNTIME_TUNED_SIMD_POOLING_H_

#include "graft/runtime/tuned/dataflow/arithmetic.h"
#include "graft/runtime/tuned/simd/format.h"

namespace graft::tuned {

// The maximum, or NaN if there is one, or the average of each window.
struct PoolingKernel {
  void Run(const void* from, void* to) const;

  PoolingWindows windows = {};
  // [batch, channels, depth, height, width], with dense channels.
  Format input = {};
  // [pixels, channels], likewise.
  Format output = {};
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_POOLING_H_
