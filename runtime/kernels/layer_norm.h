#ifndef GRAFT_RUNTIME_KERNELS_LAYER_NORM_H_
#define GRAFT_RUNTIME_KERNELS_LAYER_NORM_H_

#include <cstdint>

namespace graft::kernels {

// layer_norm over each row. The matrices are contiguous, and the output may be
// the input.
struct LayerNorm {
  int64_t rows = 0;
  int64_t columns = 0;
  float epsilon = 1e-5F;
  const float* input = nullptr;
  const float* weight = nullptr;  // Optional, as is the bias.
  const float* bias = nullptr;
  float* output = nullptr;
  bool subtracts_mean = true;  // If not, it is rms_norm.
};

void Normalize(const LayerNorm& norm);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_LAYER_NORM_H_
