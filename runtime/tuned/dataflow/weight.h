#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_WEIGHT_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_WEIGHT_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace graft::tuned {

// A constant float32 tensor as the model stores it, which may be in 16 or 8
// bits. It stands for (values - zero_points) * scales.
struct Weight {
  at::Tensor ToFloat() const;
  Weight Permuted(at::IntArrayRef axes) const;
  // If it is int8 around zero, with scales that vary along axis 0 at most:
  // one scale for each index of that axis.
  std::optional<std::vector<float>> SymmetricScales() const;

  at::Tensor values = {};
  // Undefined, or with the rank of `values`, to which they broadcast.
  at::Tensor scales = {};
  at::Tensor zero_points = {};
};

// The elements of `tensor` in row-major order.
std::vector<float> ToFloats(const at::Tensor& tensor);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_WEIGHT_H_
