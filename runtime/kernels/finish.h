// The last step of a kernel: from sums in the cache to the caller's output.

#ifndef GRAFT_RUNTIME_KERNELS_FINISH_H_
#define GRAFT_RUNTIME_KERNELS_FINISH_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {

// A block of results, each of which is sum * scale + bias.
struct Sums {
  const Word* data = nullptr;  // The block's first.
  int64_t stride = 0;
  bool integer = false;
  // For each column of the whole output.
  const float* scales = nullptr;
  const float* bias = nullptr;
};

// Applies `epilogue` to the block that has these rows and columns in it.
void Finish(const Sums& sums, Range rows, Range columns,
            const Epilogue& epilogue);

// True if none of them is an infinity or a NaN.
bool AreFinite(const float* values, int64_t count);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_FINISH_H_
