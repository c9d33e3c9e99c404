#ifndef GRAFT_RUNTIME_KERNELS_DEPTHWISE_ROW_H_
#define GRAFT_RUNTIME_KERNELS_DEPTHWISE_ROW_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/operands.h"

namespace graft::kernels {

// One row of a depthwise convolution's outputs.
struct DepthwiseRow {
  const Filter& filter;
  const Word* const* inputs;  // The staged row under each row of the filter.
  int64_t width;              // Of the output.
  int64_t words;              // In a staged pixel: a whole number of vectors.
  const Word* weights;        // [vector of channels][tap][lane].
  Word* sums;
  int64_t sums_stride;
  bool integer;  // Whether to store the sums as int32.
  // Optional, together: the common epilogue, applied in registers.
  const float* bias = nullptr;
  const Activation* clamp = nullptr;
};

void Convolve(const DepthwiseRow& row);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_DEPTHWISE_ROW_H_
