#ifndef GRAFT_RUNTIME_TUNED_SIMD_ROTARY_H_
#define GRAFT_RUNTIME_TUNED_SIMD_ROTARY_H_

#include <array>

#include "graft/runtime/tuned/dataflow/geometry.h"

namespace graft::tuned {

// A rotary position embedding of float32 rows. With a and b the halves of a row
// of x, it gives x * cos + [-b, a] * sin.
struct RotaryKernel {
  // `data` runs parallel to the geometries.
  void Run(void* const* data) const;

  // Of x, cos, sin and the output: equal sizes, and a dense last axis.
  std::array<Geometry, 4> geometries = {};
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_ROTARY_H_
