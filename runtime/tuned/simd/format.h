#ifndef GRAFT_RUNTIME_TUNED_SIMD_FORMAT_H_
#define GRAFT_RUNTIME_TUNED_SIMD_FORMAT_H_

#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/tuned/dataflow/geometry.h"

namespace graft::tuned {

// How floats are stored behind a pointer, which already includes the offset.
struct Format {
  bool is_float() const { return element == kernels::Element::kFloat; }

  Geometry geometry = {};
  kernels::Element element = kernels::Element::kFloat;
  kernels::Quantization quantization = {};
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_FORMAT_H_
