#ifndef GRAFT_RUNTIME_KERNELS_LAYER_NORM_H_
#define GRAFT_RUNTIME_KERNELS_LAYER_NORM_H_

#include <cstdint>

namespace graft::kernels {

// layer_norm(input + residual) over each row. All matrices are contiguous, and
// the output may be one of the inputs.
struct LayerNorm {
  int64_t rows = 0;
  int64_t columns = 0;
  float epsilon = 1e-5F;
  const float* input = nullptr;
  const float* residual = nullptr;  // Optional, as are the next two.
  const float* weight = nullptr;
  const float* bias = nullptr;
  float* output = nullptr;
};

void Normalize(const LayerNorm& norm);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_LAYER_NORM_H_
