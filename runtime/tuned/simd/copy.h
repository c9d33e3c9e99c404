#ifndef GRAFT_RUNTIME_TUNED_SIMD_COPY_H_
#define GRAFT_RUNTIME_TUNED_SIMD_COPY_H_

#include <cstddef>

#include "graft/runtime/tuned/dataflow/geometry.h"

namespace graft::tuned {

// Copies elements of any dtype from one layout to another.
class CopyKernel {
 public:
  // The two have equal sizes. Their offsets are for the pointers to include.
  CopyKernel(const Geometry& from, const Geometry& to, size_t element_bytes);

  void Run(const void* from, void* to) const;

 private:
  template <size_t kBytes>
  void RunAs(const void* from, void* to) const;

  // The last axis is the innermost of `to_`. The one before is that of `from_`,
  // if they differ.
  Geometry from_;
  Geometry to_;
  size_t element_bytes_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_COPY_H_
