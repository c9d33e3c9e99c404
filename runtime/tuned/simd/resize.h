#ifndef GRAFT_RUNTIME_TUNED_SIMD_RESIZE_H_
#define GRAFT_RUNTIME_TUNED_SIMD_RESIZE_H_

#include <array>
#include <cstdint>
#include <vector>

#include "graft/runtime/tuned/dataflow/geometry.h"

namespace graft::tuned {

// Interpolates float32 images.
struct ResizeKernel {
  // The inputs that one output reads along one axis, with their weights.
  struct Taps {
    std::array<int64_t, 4> indices = {};
    std::array<float, 4> weights = {1};
    int count = 1;
  };

  void Run(const float* from, float* to) const;

  // For each row, and each column, of the output.
  std::vector<Taps> down = {{}};
  std::vector<Taps> across = {};
  // [batch, channels, height, width], with dense channels.
  Geometry input = {};
  int64_t output_stride = 0;  // From one pixel to the next.
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_RESIZE_H_
